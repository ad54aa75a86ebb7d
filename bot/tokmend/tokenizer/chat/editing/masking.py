"""Add `generation` tags, so that transformers can return the mask of the assistant's tokens."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from tokmend.core.errors import RefusedError
from tokmend.core.text import counted, quote
from tokmend.tokenizer.chat.cases import Case
from tokmend.tokenizer.chat.conversations import ANSWERED
from tokmend.tokenizer.chat.editing.layout import Tag, with_tags
from tokmend.tokenizer.chat.editing.proof import Goal, Revision, unchanged_sentence
from tokmend.tokenizer.chat.editing.search import parsed
from tokmend.tokenizer.chat.editing.source import Source
from tokmend.tokenizer.chat.editing.tracing import Tracer
from tokmend.tokenizer.chat.editing.wrapping import Sample, Wrapper
from tokmend.tokenizer.chat.masks import INSIDE, TurnFinder, describe_mismatch, first_mismatch
from tokmend.tokenizer.chat.sandbox import GENERATION_TAG, Failure, Program

_OPENING, _CLOSING = Tag("generation"), Tag("endgeneration")
_TAG_ON_A_LINE = re.compile(rf"^[ \t]*{GENERATION_TAG.pattern}[ \t]*\n", re.MULTILINE)
_HEADER_NOTE = (
    "generation also stops on the header of a later turn, which the mask leaves out as that turn's"
)


class _SideEffectError(RefusedError):
    """The tags would change how a chat renders."""


def add_assistant_mask(finder: TurnFinder) -> Revision:
    """Return the template with tags around what the model writes. Tags that it has are moved."""
    try:
        return _masked(finder)
    except RefusedError:
        if not finder.stops:
            raise
    return replace(_masked(replace(finder, strict=False)), notes=[_HEADER_NOTE])


def _masked(finder: TurnFinder) -> Revision:
    parsed(finder.renderer.text)
    goal = Goal(finder.renderer, ())
    marked = [(case, marks) for case in goal.others if (marks := finder.marks(case))]
    if not any(INSIDE in marks for _, marks in marked):
        outcome = finder.renderer.chat(ANSWERED)
        reason = f"fails: {outcome.reason}" if isinstance(outcome, Failure) else "does not show it"
        raise RefusedError(f"there is no turn to mask, since a chat with an answer {reason}")
    source = Source(_untagged(goal))
    try:
        text = _tagged(source, Tracer(source), goal, marked)
    except _SideEffectError:
        # `'a' + content` fails on a null, which `content` in a tag of its own would print.
        text = _tagged(source, Tracer(source, splits_tags=False), goal, marked)
    answered = min(
        (case for case, marks in marked if INSIDE in marks), key=lambda case: len(case.text)
    )
    masked = Program(text).render_masked(answered.variables)
    assert not isinstance(masked, Failure)
    covered = "".join(masked.text[start:end] for start, end in masked.spans)
    proof = [
        f"In {counted(len(marked), 'test chat')}, the mask covers just what the model writes, "
        f"such as {quote(covered, 120)}.",
        unchanged_sentence(finder.renderer, sum(bool(case.text) for case in goal.others)),
    ]
    return Revision(text, proof)


def _tagged(source: Source, tracer: Tracer, goal: Goal, marked: Sequence[tuple[Case, str]]) -> str:
    wrapper = Wrapper(source, tracer, list(_samples(tracer, marked)), _OPENING, _CLOSING)
    if not (plan := wrapper.plan(source.body)):
        raise RefusedError(
            f"no tags can enclose just the assistant's turns in {_hardest_case(wrapper, marked)}"
        )
    text = with_tags(source, plan)
    # mistral.rs deletes the tags, and with them their control of whitespace.
    program, untagged = Program(text), Program(GENERATION_TAG.sub("", text))
    if objection := goal.side_effect(program) or goal.side_effect(untagged):
        raise _SideEffectError(objection)
    if objection := _wrong_mask(program, marked):
        raise RefusedError(objection)
    return text


def _untagged(goal: Goal) -> str:
    """Return the template without its `generation` tags, rendering as it did."""
    text = parsed(goal.renderer.text).text
    if not GENERATION_TAG.search(text):
        return text
    candidates = (
        _replaced(GENERATION_TAG, _replaced(_TAG_ON_A_LINE, text)),
        _replaced(GENERATION_TAG, text),
        # A comment strips whitespace as a block tag does.
        _replaced(GENERATION_TAG, text, lambda tag: re.sub(r"\w+", "", tag).replace("%", "#")),
    )
    for candidate in candidates:
        if not (objection := goal.side_effect(Program(candidate))):
            return candidate
    raise RefusedError(f"without its generation tags, {objection}")


def _replaced(
    tags: re.Pattern[str], text: str, substitute: Callable[[str], str] = lambda tag: ""
) -> str:
    """Replace the tags, but leave the comments that mention one as their author wrote them."""
    comment_or_tag = re.compile(rf"(?P<comment>\{{#(?s:.*?)#\}})|{tags.pattern}", tags.flags)
    return comment_or_tag.sub(lambda found: found["comment"] or substitute(found[0]), text)


def _samples(tracer: Tracer, marked: Sequence[tuple[Case, str]]) -> Iterator[Sample]:
    for case, marks in marked:
        if trace := tracer.trace(case.variables, case.text):
            yield Sample(case.text, marks, case.renderer.setting, trace, case.turns[-1].role)


def _hardest_case(wrapper: Wrapper, marked: Sequence[tuple[Case, str]]) -> Case:
    """Return the first chat with which no plan is left."""

    def has_no_plan(count: int) -> bool:
        return (
            replace(wrapper, samples=wrapper.samples[: count + 1]).plan(wrapper.source.body) is None
        )

    last = bisect_left(range(len(wrapper.samples) - 1), True, key=has_no_plan)
    texts = [sample.text for sample in wrapper.samples[last : last + 1]]
    return next((case for case, _ in marked if case.text in texts), marked[0][0])


def _wrong_mask(program: Program, marked: Sequence[tuple[Case, str]]) -> str | None:
    for case, marks in marked:
        masked = program.render_masked(case.variables)
        assert not isinstance(masked, Failure)
        if (offset := first_mismatch(marks, masked)) is not None:
            verb, text = describe_mismatch(marks, masked, offset)
            return f"in {case}, the best mask {verb} {quote(text)}"
    return None
