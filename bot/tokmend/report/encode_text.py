"""One text's encodings for a terminal. Loaders that agree share a column."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest

from rich.cells import cell_len
from typer import style

from tokmend.compare.encodings import EncodeResult, Encoding, Token
from tokmend.core.containers import is_model_file
from tokmend.core.findings import Status
from tokmend.core.text import counted, printable, quote
from tokmend.report.check_text import status_line
from tokmend.report.corpus_text import figures_lines

_HEADINGS = ("id", "token", "span", "text")
_MOST_REMARKS = 8


def encode_text(result: EncodeResult) -> str:
    lines = [*_text_lines(result), *_corpus_lines(result)]
    if result.status is not Status.CHECKED:
        lines += ["", status_line(result.target, result.status, result.reason)]
    return "\n".join(lines).lstrip("\n")


def _text_lines(result: EncodeResult) -> Iterator[str]:
    if result.encodings:
        yield f"text {quote(result.text, 200)} ({counted(len(result.text), 'character')})"
    for folder, encodings in groupby(result.encodings, lambda encoding: encoding.folder):
        yield from (*_heading(folder), *_folder_lines(result.text, list(encodings)))


def _corpus_lines(result: EncodeResult) -> Iterator[str]:
    if first := next((figures for figures in result.corpus if figures.works), None):
        chats = f", of which {first.chats:,} are chats" if first.chats else ""
        yield f"corpus of {counted(first.texts, 'text')}{chats}"
    for folder, measured in groupby(result.corpus, lambda figures: figures.folder):
        yield from (*_heading(folder), *figures_lines(list(measured)))


def _heading(folder: str) -> list[str]:
    name = printable(folder) if is_model_file(folder) else f"{printable(folder)}/"
    return ["", style(name, bold=True)] if folder else []


def _folder_lines(text: str, encodings: Sequence[Encoding]) -> Iterator[str]:
    groups: dict[object, list[Encoding]] = defaultdict(list)
    for encoding in encodings:
        if encoding.works:
            groups[encoding.ids, tuple(token.token for token in encoding.tokens)].append(encoding)
    labels = [f"({n})" if len(groups) > 1 else "" for n in range(1, len(groups) + 1)]
    for label, group in zip(labels, groups.values(), strict=True):
        names = ", ".join(printable(encoding.loader) for encoding in group)
        yield from ("", style(f"{label} {names}".strip(), bold=True), f"  {list(group[0].ids)}")
        yield from (f"  {remark}" for remark in _remarks(text, group[0]))
    if any(group[0].ids for group in groups.values()):
        yield ""
        yield from _table(text, labels, [group[0] for group in groups.values()])
    if idle := [encoding for encoding in encodings if not encoding.works]:
        yield ""
    for encoding in idle:
        verdict = style("fails", fg="red", bold=True) if encoding.error else "does not apply"
        reason = printable(encoding.error or encoding.skipped or "")
        yield f"{printable(encoding.loader)} {verdict}: {reason}"


def _remarks(text: str, encoding: Encoding) -> Iterator[str]:
    unknown = dict.fromkeys(
        (token.id, token.token, text[slice(*token.span)] if token.span else None)
        for token in encoding.tokens
        if token.unknown
    )
    remarks = [
        f"unknown: id {token_id} is {quote(token)}, standing for "
        + ("text that the vocabulary lacks" if source is None else _named(source))
        for token_id, token, source in unknown
    ]
    remarks += [f"lost: {_named(char)} leaves no trace in the ids" for char in encoding.lost]
    yield from (style(remark, fg="yellow") for remark in remarks[:_MOST_REMARKS])
    if len(remarks) > _MOST_REMARKS:
        yield f"and {len(remarks) - _MOST_REMARKS:,} more; --format json has them all"


def _named(source: str) -> str:
    if len(source) != 1:
        return quote(source)
    name = unicodedata.name(source, "")
    point = f"U+{ord(source):04X}"
    return f"{quote(source)} ({point if not name or point[2:] in name else f'{point} {name}'})"


def _table(text: str, labels: Sequence[str], encodings: Sequence[Encoding]) -> Iterator[str]:
    columns = [
        _column(label, [_cells(text, token) for token in tokens])
        for label, tokens in zip(labels, _aligned(encodings), strict=True)
    ]
    return (" | ".join(row).rstrip() for row in zip(*columns, strict=True))


def _aligned(encodings: Sequence[Encoding]) -> list[Sequence[Token | None]]:
    """Tokens that start at one place in the text share a row."""
    if not all(token.added or token.span for encoding in encodings for token in encoding.tokens):
        rows = zip_longest(*(encoding.tokens for encoding in encodings))
        return list(zip(*rows, strict=True))
    placed = [_by_place(encoding.tokens) for encoding in encodings]
    places = sorted({place for tokens in placed for place in tokens})
    return [[tokens.get(place) for place in places] for tokens in placed]


def _by_place(tokens: Sequence[Token]) -> dict[tuple[float, int], Token]:
    placed, start = {}, -1.0
    seen: Counter[float] = Counter()
    for token in tokens:
        if token.span:
            start = max(start, token.span[0])
        elif start >= 0:
            start = float("inf")
        seen[start] += 1
        placed[start, seen[start]] = token
    return placed


def _cells(text: str, token: Token | None) -> tuple[str, ...]:
    if token is None:
        return ("",) * len(_HEADINGS)
    span = "{}-{}".format(*token.span) if token.span else ""
    unplaced = "(added)" if token.added else ""
    source = quote(text[slice(*token.span)], 24) if token.span else unplaced
    return (
        str(token.id),
        quote(token.token, 24),
        span,
        f"{source} unknown".strip() if token.unknown else source,
    )


def _column(label: str, rows: Sequence[tuple[str, ...]]) -> list[str]:
    rows = [(f"{label} {_HEADINGS[0]}".strip(), *_HEADINGS[1:]), *rows]
    first, *widths = (max(map(cell_len, cells)) for cells in zip(*rows, strict=True))
    return [
        "  ".join(
            [
                number.rjust(first),
                *(c + " " * (w - cell_len(c)) for c, w in zip(rest, widths, strict=True)),
            ]
        )
        for number, *rest in rows
    ]
