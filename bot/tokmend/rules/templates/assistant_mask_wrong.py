from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tokmend.rules import ANY_FORMAT, Bundle, Evidence, FixLevel, Problem, Severity, quote, rule
from tokmend.rules.templates._editing import template_fix
from tokmend.rules.templates._usable import judged_chats, under_switches
from tokmend.tokenizer.chat.cases import Case, claimed_cases
from tokmend.tokenizer.chat.editing.masking import add_assistant_mask
from tokmend.tokenizer.chat.masks import INSIDE, MARKER, TurnFinder, covered_marks
from tokmend.tokenizer.chat.rendering import Chat
from tokmend.tokenizer.chat.replies import turn_finder
from tokmend.tokenizer.chat.sandbox import GENERATION_TAG, Failure, Masked, program


@rule(Severity.WARNING, FixLevel.RECOMMENDED, formats=ANY_FORMAT)
def assistant_mask_wrong(bundle: Bundle) -> Iterator[Problem]:
    """The template's `generation` tags leave out what the model must learn, or cover other turns.

    ## What it finds
    A template with `{% generation %}` tags whose mask leaves out an answer, a tool call or the stop
    token after one, or covers the text of someone else's message. A mask that also covers the
    turn's header is left alone.

    ## Who is hurt
    Whoever trains on the assistant's tokens alone. A stop token that is never trained gives a
    model that never stops, and nothing fails until then.

    ## Example
    ```jinja
    {% generation %}{{ message.content }}{% endgeneration %}<|im_end|>
    ```

    ## Fix
    Recommended: moves the tags, as `edit --support assistant-mask` places them. No rendered byte
    changes.
    """
    tagged = (chat for chat in judged_chats(bundle) if GENERATION_TAG.search(chat.template.text))
    yield from under_switches(tagged, partial(_problem, bundle))


def _problem(bundle: Bundle, chat: Chat) -> Problem | None:
    finder = replace(turn_finder(bundle, chat.renderer), strict=False)
    for case in sorted(claimed_cases(chat.renderer), key=lambda case: len(case.text)):
        masked = program(chat.template.text).render_masked(case.variables)
        if isinstance(masked, Failure) or not (fault := _fault(finder, case, masked)):
            continue
        actual = "".join(masked.text[start:end] for start, end in masked.spans)
        marks = zip(masked.text, finder.marks(case) or "", strict=True)
        wanted = "".join(character for character, mark in marks if mark == INSIDE)
        return Problem(
            chat.template.file,
            chat.template.path,
            f"the chat template's assistant mask {fault}",
            evidence=[Evidence(str(case), actual, wanted)],
            fix=template_fix(
                bundle,
                chat,
                [lambda renderer: add_assistant_mask(turn_finder(bundle, renderer))],
                title="Correct the chat template's assistant mask",
                summary="Put the generation tags around what the model writes and its stop token.",
            ),
        )
    return None


def _fault(finder: TurnFinder, case: Case, masked: Masked) -> str | None:
    if not (marks := finder.marks(case)):
        return None
    covered = covered_marks(masked)
    for turn in case.turns:
        for start in (case.text.find(part) for part in turn.texts if part in case.text):
            if turn.role == "assistant" and covered[start] != INSIDE:
                return "leaves out a tool call" if turn.calls else "leaves out an answer"
            if turn.role != "assistant" and covered[start] == INSIDE:
                return f"covers a {turn.role} message"
    for marker in MARKER.finditer(case.text):
        ends_turn = marks[marker.end() - 1] == INSIDE and marks[marker.end() :][:1] != INSIDE
        if ends_turn and covered[marker.start()] != INSIDE:
            return f"leaves out {quote(marker[0])}, which ends the turn"
    return None
