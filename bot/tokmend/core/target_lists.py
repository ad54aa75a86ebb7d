"""Lists of targets, in a file or on standard input."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

from tokmend.core.errors import TokmendError
from tokmend.core.limits import MB
from tokmend.core.targets import parse_hub_target
from tokmend.core.user_files import MAX_USER_FILE_BYTES, decode_typed, read_typed

STDIN = "-"

_COMMENT = re.compile(r"(^|\s)#.*")
# Joined files leave a BOM in the middle, and web pages a zero-width space.
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\x1a"))


def gather_targets(arguments: Iterable[str], files: Iterable[str], *, hub: bool) -> list[str]:
    """Collect a command's targets: its arguments, where `-` is a list, then those in files."""
    read = read_hub_targets if hub else read_targets
    targets = []
    for text in arguments:
        is_list = text == STDIN or (hub and text.lower().endswith(".txt") and Path(text).is_file())
        targets += read(text) if is_list else [text]
    return targets + [target for file in files for target in read(file)]


def read_targets(source: str | Path) -> list[str]:
    """Read targets from a file or, for `-`, from standard input: one a line, as typed."""
    return [target for _, target in _numbered(source)]


def read_hub_targets(source: str | Path) -> list[str]:
    """Read a list of targets in which each must be an owner or a repo."""
    numbered = _numbered(source)
    for number, target in numbered:
        try:
            parse_hub_target(target)
        except TokmendError as error:
            raise TokmendError(f"{_origin(source)}, line {number}: {error}") from None
    return [target for _, target in numbered]


def _numbered(source: str | Path) -> list[tuple[int, str]]:
    text = _read_stdin() if str(source) == STDIN else read_typed(Path(source))
    lines = enumerate(text.translate(_INVISIBLE).split("\n"), start=1)
    targets = [(number, target) for number, line in lines if (target := _target_on(line))]
    if not targets:
        raise TokmendError(f"{_origin(source)} names no targets")
    return targets


def _target_on(line: str) -> str:
    """Strip a line of the quotes and separators that a spreadsheet or pasted code leaves."""
    return _COMMENT.sub("", line).strip().rstrip(",;\t ").strip("\"'“”‘’`").strip()


def _read_stdin() -> str:
    content = sys.stdin.buffer.read(MAX_USER_FILE_BYTES + 1)
    if len(content) > MAX_USER_FILE_BYTES:
        raise TokmendError(f"standard input is over the limit of {MAX_USER_FILE_BYTES // MB} MB")
    return decode_typed(content, _origin(STDIN))


def _origin(source: str | Path) -> str:
    return "standard input" if str(source) == STDIN else str(source)
