"""Keep a stranger's text as text, wherever it is shown."""

import re
import unicodedata
from collections.abc import Sequence

_MARKDOWN_SYNTAX = re.compile(r"([\\`*_\[\]<>|&~#!@$])")
_AUTOLINK = re.compile(r"(?i)(?<=\w):(?=//)|(?<=www)\.")


def printable(text: str) -> str:
    """Spell out control, format, surrogate and line-break characters, as in `\\x1b`."""
    if text.isprintable():
        return text
    return "".join(map(_spell, text))


def _spell(char: str) -> str:
    if char.isprintable() or unicodedata.category(char) == "Cn":
        return char
    return char.encode("unicode_escape").decode("ascii")


def shorten(text: str, limit: int = 60) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """Count the shared beginning, so that what is shown can start where the two part."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def quote(text: object, limit: int = 60) -> str:
    """Quote a token or other text of a repo for a message."""
    return f'"{printable(shorten(str(text), limit))}"'


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Write a number with its noun: `1 token`, `1,607 tokens`."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], shown: int = 3) -> str:
    """Join names as in `a, b, c and 12 more`."""
    if len(names) > shown + 1:
        return f"{', '.join(names[:shown])} and {len(names) - shown:,} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def show_value(value: tuple[int, ...] | str, limit: int = 24) -> str:
    """Show one side of a piece of evidence: ids as a list, anything else in quotes."""
    if isinstance(value, str):
        return quote(value, 160)
    shown = ", ".join(map(str, value[:limit]))
    return f"[{shown}]" if len(value) <= limit else f"[{shown}, … {len(value):,} ids]"


def markdown_text(text: str) -> str:
    """Text that Markdown renders as typed: no markup, links, mentions or table breaks."""
    escaped = _MARKDOWN_SYNTAX.sub(r"\\\1", printable(text))
    return _AUTOLINK.sub(r"\\\g<0>", escaped)


def markdown_code(text: str, *, in_table: bool = False) -> str:
    """Wrap a text in an inline code span that it cannot close."""
    text = printable(text)
    if in_table:
        text = text.replace("|", "\\|")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if not text or text[0] in "` " or text[-1] in "` " else ""
    return f"{fence}{padding}{text}{padding}{fence}"
