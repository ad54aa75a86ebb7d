from collections.abc import Iterator
from functools import partial

from tokmend.core.text import shared_length
from tokmend.rules import ANY_FORMAT, Bundle, Evidence, Problem, Severity, rule
from tokmend.rules.templates._usable import judged_chats, renders_of, under_switches
from tokmend.tokenizer.chat.cases import Case
from tokmend.tokenizer.chat.history import rewritings
from tokmend.tokenizer.chat.rendering import Chat
from tokmend.tokenizer.model_kind import may_write_text

_CONTEXT = 40


@rule(Severity.NOTE, formats=ANY_FORMAT)
def template_rewrites_history(bundle: Bundle) -> Iterator[Problem]:
    """A longer chat does not begin with the prompt of the shorter one.

    ## What it finds
    A template that renders earlier turns differently once the chat goes on. Many reasoning models
    do so on purpose, so it is a note.

    ## Who is hurt
    Servers cannot reuse their cache of the prompt, and trainers that mask the prompt by its length
    cut in the wrong place.

    ## Example
    The prompt ends with `<think>`, which the template leaves out of a finished turn.

    ## Fix
    None, since the model may have been trained this way. `edit --support prefix-preserving` changes
    it on request.
    """
    for problem in under_switches(judged_chats(bundle), partial(_problem, bundle)):
        if may_write_text(bundle):
            yield problem


def _problem(bundle: Bundle, chat: Chat) -> Problem | None:
    cases = (Case.of(chat.renderer, conversation) for conversation, _ in renders_of(bundle, chat))
    for found in (found for case in cases for found in rewritings(case)):
        if found.is_contradiction and chat.renderer.setting:
            continue
        start = max(0, shared_length(found.text, found.earlier) - _CONTEXT)
        shown, subject = slice(start, start + 3 * _CONTEXT), f"a chat with {found.case.name}"
        earlier = (
            "the prompt that the assistant answered"
            if found.is_prompt
            else "an earlier answer as it was written"
        )
        return Problem(
            chat.template.file,
            chat.template.path,
            f"{subject} does not begin with {earlier}",
            evidence=[Evidence(subject, found.text[shown], found.earlier[shown])],
            advice="If that is not meant, try `tokmend edit --support prefix-preserving --diff`.",
            severity=Severity.NOTE,
        )
    return None
