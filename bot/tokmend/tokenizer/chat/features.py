"""What a chat template supports, going by what it renders and not by what its text says."""

from collections.abc import Callable
from dataclasses import replace

from tokmend.core.findings import Evidence
from tokmend.core.text import quote, shared_length
from tokmend.tokenizer.chat.cases import Case, claimed_cases, mishandles_null, printed_values
from tokmend.tokenizer.chat.conversations import (
    ANSWERED,
    ASKED,
    CALL,
    DIRECTED,
    ILLUSTRATED,
    INSTRUCTED,
    INSTRUCTION,
    PARALLEL,
    QUESTION,
    REASONED,
    REASONED_CALL,
    REMINDED,
    REMINDER,
    RETURNED,
    THOUGHT,
    TOOL_NAME,
    TYPED,
    Feature,
    Turns,
)
from tokmend.tokenizer.chat.history import rewritings
from tokmend.tokenizer.chat.masks import INSIDE, TurnFinder, describe_mismatch, first_mismatch
from tokmend.tokenizer.chat.sandbox import Failure, program

FEATURES = tuple(feature for feature in Feature if feature is not Feature.TEXT)
_SHOWN = 160


class Survey:
    """Tries one template on each feature. A gap is a chat, what it gives and what it should."""

    def __init__(self, finder: TurnFinder, *, with_tools: bool = False) -> None:
        """`with_tools` is for a template that only gets chats with tools."""
        self._finder = replace(finder, strict=False)
        self._renderer = finder.renderer
        self._with_tools = with_tools

    def gap(self, feature: Feature) -> Evidence | None:
        """Return one chat that shows the feature to be missing; None if the template has it."""
        tests: dict[Feature, Callable[[], Evidence | None]] = {
            Feature.SYSTEM: lambda: _missing(
                self._case("a system prompt", INSTRUCTED), INSTRUCTION
            ),
            Feature.LATE_SYSTEM: lambda: _missing(
                self._case("a late system message", REMINDED), REMINDER
            ),
            Feature.DEVELOPER: lambda: _missing(
                self._case("a developer message", DIRECTED), INSTRUCTION
            ),
            Feature.TYPED_CONTENT: self._typed_content,
            Feature.IMAGES: self._images,
            Feature.TOOLS: lambda: _missing(self._case("tools", ASKED, tools=True), TOOL_NAME),
            Feature.CALLS: lambda: _missing(self._case("a tool call", RETURNED), CALL.habitat),
            Feature.PARALLEL_CALLS: lambda: _missing(
                self._case("parallel tool calls", PARALLEL), *PARALLEL[1].texts
            ),
            Feature.NULL_CONTENT: self._null_content,
            Feature.REASONING: self._reasoning,
            Feature.ASSISTANT_MASK: self._assistant_mask,
            Feature.PREFIX_PRESERVING: self._prefix_preserving,
        }
        return tests[feature]()

    def _case(self, name: str, turns: Turns, *, tools: bool = False) -> Case:
        case = Case(self._renderer, name, turns, prompt=turns[-1].role != "assistant")
        if case.has_calls:
            return replace(case, tools=True, form=self._renderer.call_form)
        return replace(case, tools=tools or self._with_tools)

    def _typed_content(self) -> Evidence | None:
        gap = _not_as_text(self._case("typed content", TYPED))
        if gap or self.gap(Feature.SYSTEM):
            return gap
        system = INSTRUCTED[0]._replace(parts=("text",))
        return _not_as_text(self._case("a typed system prompt", (system, *TYPED)))

    def _images(self) -> Evidence | None:
        case = self._case("an image", ILLUSTRATED[:1])
        without = replace(case, turns=TYPED[:1])
        if gap := _not_as_text(case):
            return gap
        is_dropped = case.text.split() == without.text.split()
        return _evidence(case, "a placeholder for the image") if is_dropped else None

    def _null_content(self) -> Evidence | None:
        case = self._case("a tool call", RETURNED).with_form(content=None)
        if mishandles_null(case) or not case.text:
            return _evidence(case, "the same as with empty content")
        return None

    def _reasoning(self) -> Evidence | None:
        cases = self._case("reasoning", REASONED), self._case("reasoning", REASONED_CALL)
        switched = (
            replace(case, renderer=variant) for variant in self._renderer.variants for case in cases
        )
        return (
            _missing(cases[0], THOUGHT)
            if all(_missing(case, THOUGHT) for case in switched)
            else None
        )

    def _assistant_mask(self) -> Evidence | None:
        answered = self._case("an answer", ANSWERED)
        if not answered.text and replace(answered, tools=True).text:
            answered = replace(answered, tools=True)
        if INSIDE not in (self._finder.marks(answered) or ""):
            return _evidence(answered, "a chat with this answer")
        for case in (answered, *claimed_cases(self._renderer)):
            masked = program(self._renderer.text).render_masked(case.variables)
            if isinstance(masked, Failure) or not (marks := self._finder.marks(case)):
                continue
            if (offset := first_mismatch(marks, masked, ignore_whitespace=True)) is not None:
                verb, text = describe_mismatch(marks, masked, offset)
                return Evidence(
                    str(case), f"a mask that {verb} {quote(text)}", "what the model writes"
                )
        return None

    def _prefix_preserving(self) -> Evidence | None:
        cases = [case for case in claimed_cases(self._renderer) if case.text]
        if not cases:
            return _evidence(self._case("an answer", ANSWERED), "a rendered chat")
        for found in (found for case in cases for found in rewritings(case)):
            start = max(0, shared_length(found.text, found.earlier) - _SHOWN // 4)
            shown = slice(start, start + _SHOWN)
            return Evidence(str(found.case), found.text[shown], quote(found.earlier[shown], _SHOWN))
        return None


def _missing(case: Case, *parts: str) -> Evidence | None:
    is_dumped = "a message" in printed_values(case.text)
    absent = [part for part in parts if is_dumped or part.lower() not in case.text.lower()]
    return _evidence(case, f"a chat with {quote(absent[0])}") if absent else None


def _not_as_text(case: Case) -> Evidence | None:
    """Show typed content that is lost, or written out as a list."""
    if printed_values(case.text) or '"type": "text"' in case.text.replace('":"', '": "'):
        return _evidence(case, "the text of each part")
    return _missing(case, *(turn.text for turn in case.turns))


def _evidence(case: Case, wanted: str) -> Evidence:
    if isinstance(case.rendered, Failure):
        return Evidence(str(case), f"fails: {case.rendered.reason[:_SHOWN]}", wanted)
    start = max(0, case.text.find(QUESTION) - _SHOWN // 3)
    return Evidence(str(case), case.text[start : start + _SHOWN], wanted)
