"""Work out which characters of a rendered chat the model writes, from renders alone.

An assistant's turn begins where the prompt that it answered ends, and ends with its stop token.
The result has one mark for each character of the chat.
"""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from tokmend.core.text import shared_length
from tokmend.tokenizer.chat.cases import Case
from tokmend.tokenizer.chat.conversations import (
    ANSWER,
    ANSWERED,
    ASKED,
    CONTINUED,
    FOLLOW_UP,
    PARALLEL,
    QUESTION,
    Turn,
    Turns,
)
from tokmend.tokenizer.chat.rendering import Renderer
from tokmend.tokenizer.chat.sandbox import Masked

INSIDE, OUTSIDE, EITHER = "1", "0", "?"

MARKER = re.compile(r"<[^<>\s]{1,40}>|\[/?[|A-Z][^\[\]\s]{1,40}\]")
_WORD = re.compile(rf"{MARKER.pattern}|\w+|\S")
_Span = tuple[int, int]


@dataclass(frozen=True)
class TurnFinder:
    """Finds the assistant's turns in the chats that one template renders."""

    renderer: Renderer
    # The tokens on which the repo's configs stop generation.
    stops: frozenset[str] = frozenset()
    # If not, a mask may leave out the next turn's header when the model stops on that, and the
    # turn's own header when no generation prompt has it.
    strict: bool = True
    # The tokenizer's offsets leave out a token's leading space. transformers 4 drops the rest of
    # the mask when a block begins on one.
    trims_offsets: bool = False

    def marks(self, case: Case) -> str | None:
        """Return the marks of a chat; None if it fails, or drops a whole turn of the assistant."""
        text = case.text
        places = [_places(text, turn) for turn in case.turns]
        marks = [OUTSIDE] * len(text)
        for number, turn in enumerate(case.turns):
            if turn.role != "assistant":
                continue
            if not (spans := self._turn_marks(case, number, places)):
                return None
            for (start, end), mark in spans:
                marks[start:end] = mark * (end - start)
        return "".join(marks) or None

    def _turn_marks(
        self, case: Case, number: int, places: list[list[_Span]]
    ) -> list[tuple[_Span, str]]:
        text, own = case.text, places[number]
        others = sorted(
            span for index, spans in enumerate(places) if index != number for span in spans
        )
        if not own or not others or others[0] > own[0]:
            return []
        first, last = own[0][0], own[-1][1]
        previous = max(span for span in others if span[0] < first)
        following = min((start for start, _ in others if start > last), default=len(text))
        if inside := [span for span in others if first < span[0] < last]:
            # The template moves a part of the turn behind another message.
            certain = [*((span, INSIDE) for span in own), *((span, OUTSIDE) for span in inside)]
            return [((previous[1], following), EITHER), *certain]
        may_start, start = self._start(
            case, number, text[slice(*previous)], text[previous[1] : first]
        )
        end, may_end = self._end(case, number, text[slice(*own[-1])], text[last:following])
        if following == len(text) and number + 1 < len(case.turns):
            end = 0  # What follows is dropped, so the chat's ending may not be this turn's.
        return [
            ((previous[1] + may_start, last + may_end), EITHER),
            ((previous[1] + start, last + end), INSIDE),
        ]

    def _start(self, case: Case, number: int, anchor: str, gap: str) -> _Span:
        """Return the earliest and latest offset in `gap` at which the turn may begin."""
        prompted, plain = (
            case.up_to(number, prompt=asked).text.rpartition(anchor)[2] for asked in (True, False)
        )
        header_start = _shared_end(prompted, plain)[0]
        matched, start = _shared_end(prompted, gap)
        if matched < header_start:
            # The last message of a prompt is written in another way than an earlier one.
            header = _WORD.search(prompted, header_start)
            if not header or (found := gap.find(header[0], start)) < 0:
                return start, len(gap)
            matched, start = _shared_end(prompted[header.start() :], gap[found:])
            matched, start = matched + header.start(), start + found
        markers = list(MARKER.finditer(gap, 0, start))
        reasoning = case.turns[number].reasoning
        if reasoning and reasoning in case.text and prompted[matched:].strip() and markers:
            # The prompt turns reasoning off, and the turn has some all the same.
            return markers[-1].start(), start
        if prompted == plain and not self.strict and not case.turns[number].calls:
            return start, len(gap)
        if gap.startswith(self._usual_prompt, start):
            start += len(self._usual_prompt)  # It is a header, although this prompt lacks it.
        if self.trims_offsets:
            start += len(gap[start:]) - len(gap[start:].lstrip(" "))
        return start, start

    def _end(self, case: Case, number: int, anchor: str, gap: str) -> _Span:
        """Return the earliest and latest offset in `gap` at which the turn may end."""
        turn, is_last = case.turns[number], number == len(case.turns) - 1
        if is_last:
            results = (Turn("tool", FOLLOW_UP, answers=call) for call in turn.calls)
            other = replace(
                case, turns=(*case.turns, *(tuple(results) or CONTINUED[-1:])), prompt=False
            )
        else:
            other = case.up_to(number + 1, prompt=False)
        shared = _shared_end(gap, other.text.rpartition(anchor)[2])[0] if other.text else 0
        closing = gap[:shared].rstrip()
        for header in self._headers:
            closing = closing.removesuffix(header).rstrip()
        stops = [(gap.index(stop), stop) for stop in (*self.stops, *self._closers) if stop in gap]
        if stops:
            offset, stop = min(stops)
            is_header = stop not in self._closers and offset >= len(closing)
            is_optional = is_header and not self.strict
            return (len(closing) if is_optional else offset + len(stop)), offset + len(stop)
        if is_last and not other.text:
            return 0, len(gap)
        return len(closing), shared

    @cached_property
    def _usual_prompt(self) -> str:
        """What `add_generation_prompt` adds after a question."""
        prompted, plain = (self.renderer.text_of(ASKED, prompt=asked) for asked in (True, False))
        return prompted.removeprefix(plain) if plain and prompted.startswith(plain) else ""

    @cached_property
    def _openers(self) -> set[str]:
        """The markers with which a chat and a user's turn begin."""
        tokens = self.renderer.tokens
        markers = MARKER.findall(self._plain(ASKED).partition(QUESTION)[0])
        markers = [marker for marker in markers if marker != tokens.get("bos_token")]
        return {*markers[:1], *markers[-1:]} - {tokens.get("eos_token", "")}

    @cached_property
    def _headers(self) -> list[str]:
        """The markers that open a user's turn or a tool's result, and so close nothing."""
        last_call, first_result = PARALLEL[1].calls[-1], PARALLEL[2].text
        results = self.renderer.text_of(PARALLEL, tools=True).rpartition(last_call.habitat)[2]
        lead, is_shown, _ = results.partition(first_result)
        markers = MARKER.findall(lead) if is_shown else []
        repeated = [m for m in markers if (lead.count(m), results.count(m)) == (1, 2)]
        return sorted({*self._openers, *repeated[-1:]} - self._closers)

    @cached_property
    def _closers(self) -> set[str]:
        """The markers that end an answer, at the end of a chat and within it."""
        final, midway = (
            self._plain(turns).rpartition(ANSWER)[2].partition(FOLLOW_UP)[0]
            for turns in (ANSWERED, CONTINUED)
        )
        shared = MARKER.findall(final[: _shared_end(final, midway)[0]])
        while shared and shared[-1] in self._openers:
            shared.pop()
        if shared:
            return {next((marker for marker in shared if marker in self.stops), shared[-1])}
        firsts = (MARKER.match(tail.lstrip()) for tail in (final, midway))
        return {first[0] for first in firsts if first} - self._openers

    def _plain(self, turns: Turns) -> str:
        """Render a chat without tools, unless the template needs some."""
        return self.renderer.text_of(turns) or self.renderer.text_of(turns, tools=True)


def first_mismatch(marks: str, masked: Masked, *, ignore_whitespace: bool = False) -> int | None:
    """Return the first offset at which a mask goes against the marks."""
    actual = covered_marks(masked)
    for offset, (wanted, given) in enumerate(zip(marks, actual, strict=True)):
        if wanted not in (given, EITHER) and not (
            ignore_whitespace and masked.text[offset].isspace()
        ):
            return offset
    return None


def describe_mismatch(marks: str, masked: Masked, offset: int) -> tuple[str, str]:
    """Return "covers" or "leaves out", and the text of which that is said."""
    actual, end = covered_marks(masked), offset
    while end < len(marks) and (marks[end], actual[end]) == (marks[offset], actual[offset]):
        end += 1
    return "leaves out" if marks[offset] == INSIDE else "covers", masked.text[offset:end]


def covered_marks(masked: Masked) -> list[str]:
    """Return the marks that a template's own tags give."""
    marks = [OUTSIDE] * len(masked.text)
    for start, end in masked.spans:
        marks[start:end] = INSIDE * len(marks[start:end])
    return marks


def _places(text: str, turn: Turn) -> list[_Span]:
    parts = filter(None, (turn.reasoning, *turn.texts))
    found = (re.search(re.escape(part), text, re.IGNORECASE) for part in parts)
    return sorted(match.span() for match in found if match)


def _shared_end(first: str, second: str) -> _Span:
    """Return where the words and markers with which both texts begin end, in each text."""
    ends = 0, 0
    for one, other in zip(_WORD.finditer(first), _WORD.finditer(second), strict=False):
        if one[0] != other[0]:
            break
        ends = one.end(), other.end()
    rests = first[ends[0] :], second[ends[1] :]
    spaces = shared_length(rests[0][: len(rests[0]) - len(rests[0].lstrip())], rests[1])
    return ends[0] + spaces, ends[1] + spaces
