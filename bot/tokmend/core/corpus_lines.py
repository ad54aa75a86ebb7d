"""Read a corpus as a stream: one text a line, or JSON Lines with `text` or `messages`.

Only `loaders.corpus` may take texts from here, and it lets none of them out.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tokmend.core.encodings import is_utf16
from tokmend.core.errors import TokmendError
from tokmend.core.text import listed, quote

MAX_LINE_CHARACTERS = 2_000_000
ACCEPTED = 'A corpus has one text a line, or is JSON Lines with "text" or "messages".'


class Chat(NamedTuple):
    messages: list[dict[str, Any]]
    tools: Any = None


def read_lines(path: Path, shown: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its number. `shown` names the file in errors."""
    number = 0
    try:
        with path.open("rb") as start:
            encoding = "utf-16" if is_utf16(start.read(4)) else "utf-8-sig"
        with path.open(encoding=encoding, errors="surrogateescape") as stream:
            while line := stream.readline(MAX_LINE_CHARACTERS + 2):
                number += 1
                if len(line := line.removesuffix("\n")) > MAX_LINE_CHARACTERS:
                    limit = f"the limit of {MAX_LINE_CHARACTERS:,} characters"
                    raise TokmendError(f"{shown}, line {number}: it is longer than {limit}")
                # A byte that is not UTF-8 has become half a surrogate pair, which fails here.
                line.encode()
                if line.strip():
                    yield number, line
    except UnicodeError:
        raise TokmendError(f"{shown}, line {number}: not UTF-8. Save the file as UTF-8.") from None
    except OSError as error:
        raise TokmendError(f"cannot read {shown}: {error.strerror}") from None


def read_records(path: Path, shown: str, *, is_json_lines: bool) -> Iterator[str | Chat]:
    """Yield each text or chat. Raises TokmendError with the line that is neither."""
    for number, line in read_lines(path, shown):
        try:
            record = _parse_record(line) if is_json_lines else line
        except ValueError as error:
            raise TokmendError(f"{shown}, line {number}: {error}. {ACCEPTED}") from None
        if record:
            yield record


def parse_line(line: str) -> Any:
    """Return the JSON value of a line. Raises ValueError, which quotes nothing of it."""
    try:
        # Files that were joined keep their byte order marks.
        return json.loads(line.removeprefix("\ufeff"))
    except json.JSONDecodeError as error:
        raise ValueError(f"not JSON ({error.msg}: column {error.colno})") from None
    except RecursionError:
        raise ValueError("its JSON is nested too deeply") from None


def _parse_record(line: str) -> str | Chat:
    value = parse_line(line)
    if not isinstance(value, dict):
        raise ValueError("not a JSON object")
    text, messages = value.get("text"), value.get("messages")
    if messages:
        return Chat(_checked_messages(messages), value.get("tools"))
    if isinstance(text, str):
        try:
            text.encode()
        except UnicodeEncodeError:
            raise ValueError('its "text" holds half a surrogate pair') from None
        return text
    if text is not None:
        raise ValueError('its "text" is not a string')
    if "text" in value or "messages" in value:
        # A table's empty cell is exported as null, and counts as a blank line.
        return ""
    keys = listed([quote(key, 30) for key in value], 6)
    raise ValueError('it has neither "text" nor "messages"' + (f", but {keys}" if keys else ""))


def _checked_messages(messages: Any) -> list[dict[str, Any]]:
    if not isinstance(messages, list):
        raise ValueError('its "messages" are not a list')
    for number, message in enumerate(messages, 1):
        if not (isinstance(message, dict) and isinstance(message.get("role"), str)):
            raise ValueError(f'message {number} is not an object with a "role"')
    return messages
