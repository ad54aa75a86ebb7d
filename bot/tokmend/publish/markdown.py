"""Markdown for the Hub, in which a repo's text stays text."""

import re
from collections.abc import Sequence

from tokmend.core.text import markdown_code, markdown_text, printable, shorten

HOME_PATH = re.compile(
    r"(?i)(?:(?<![\w.])/(?:home|users|root)\b"
    r"|(?<![\w.:/-])[\w.:/-]*[\\/](?:home|users)(?=[\\/]))[\\/][^\"'`\n]*"
)
# The Hub may look for mentions, comments and maths in the raw text, code included.
LIVE_SYNTAX = re.compile(r"@(?=\w)|<(?=!--)|\$(?=\$)|(?<=\$)\$|(?<=\\)\(")
_CODE_LIKE = re.compile(
    r"""(`[^`"]+`|(?:"{3}|"(?:\\"|[^"])*"|<[^\s<>]+>|(?<![\w.])\w+(?:_|==?)[\w.=]*\w)+)"""
)
_LOOK_ALIKES = {"@": "＠", "<": "＜", "$": "＄", "(": "（"}


def inert(value: str, limit: int) -> str:
    """Return the value without home paths, and with look-alikes for what the Hub would act on."""
    value = HOME_PATH.sub("(a local path)", printable(shorten(value, limit)))
    return LIVE_SYNTAX.sub(lambda match: _LOOK_ALIKES[match[0]], value)


def text(value: str) -> str:
    """Return prose in which quoted tokens and the names of keys are set as code."""
    parts = _CODE_LIKE.split(inert(value, 800))
    # The split puts what looks like code at the odd places.
    return "".join(
        markdown_code(part.strip("`")) if place % 2 else markdown_text(part)
        for place, part in enumerate(parts)
    )


def code(value: str) -> str:
    return markdown_code(inert(value, 200))


def cell(value: str) -> str:
    return markdown_code(inert(value, 200), in_table=True)


def table(header: Sequence[str], rows: Sequence[Sequence[str]], limit: int = 12) -> str:
    shown = [header, ["---"] * len(header), *rows[:limit]]
    if len(rows) > limit:
        shown.append([f"and {len(rows) - limit:,} more", *[""] * (len(header) - 1)])
    return "\n".join(f"| {' | '.join(row)} |" for row in shown)
