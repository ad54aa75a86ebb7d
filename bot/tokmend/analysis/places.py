"""Find the line, column and excerpt of findings."""

from typing import NamedTuple

from tokmend.core.text import printable
from tokmend.jsonedit.spans import JsonSpans, line_and_column
from tokmend.lint.results import RecordedProblem
from tokmend.tokenizer.bundle import Bundle

_BYTES_BEFORE = 30
_BYTES_MARKED = 64
_BYTES_AFTER = 16


class Place(NamedTuple):
    """The fields of a `Finding` that have these names."""

    line: int | None = None
    column: int | None = None
    excerpt: tuple[str, int, int] | None = None


class Places:
    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._spans: dict[str, JsonSpans] = {}

    def of(self, problem: RecordedProblem) -> Place:
        if not self._bundle.has(problem.file) or (span := self._span(problem)) is None:
            return Place()
        content = self._bundle.content(problem.file)
        is_shown = span[1] > span[0] and not (problem.offer and problem.offer.conceal)
        excerpt = _excerpt(content, *span) if is_shown else None
        return Place(*line_and_column(content, span[0]), excerpt)

    def _span(self, problem: RecordedProblem) -> tuple[int, int] | None:
        name = problem.file
        content = self._bundle.content(name)
        if problem.offset is not None:
            return problem.offset, problem.offset + 1
        if problem.line is not None:
            return len(content) - len(content.split(b"\n", problem.line - 1)[-1]), len(content)
        if not (problem.path and name.endswith(".json") and self._bundle.json(name).readable):
            return None
        if name not in self._spans:
            self._spans[name] = JsonSpans(content)
        spans = self._spans[name]
        member = spans.nearest(problem.path)
        if member is spans.root:
            return member.start, member.start
        # Finding the end of a large container would mean parsing it again.
        is_container = spans.text[member.value_start] in "[{"
        return member.start, member.value_start + 1 if is_container else spans.end(member)


def _excerpt(content: bytes, start: int, end: int) -> tuple[str, int, int] | None:
    def show(piece: bytes) -> str:
        return printable(piece.decode(errors="ignore").replace("\t", " "))

    before = content[max(0, start - _BYTES_BEFORE) : start].rpartition(b"\n")[2].lstrip()
    rest = content[start : start + _BYTES_MARKED + _BYTES_AFTER].partition(b"\n")[0].rstrip()
    length = min(end - start, _BYTES_MARKED)
    lead, marked = show(before), show(rest[:length])
    text = lead + marked + show(rest[length : length + _BYTES_AFTER])
    return (text, len(lead), len(lead) + max(1, len(marked))) if text else None
