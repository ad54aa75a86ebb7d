"""Logs on standard error, for people or as JSON lines."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from datetime import UTC, datetime
from typing import Literal, TextIO

from tokmend.core.text import printable

Level = Literal["info", "warning", "error"]


def log(level: Level, event: str, message: str, **fields: object) -> None:
    """`event` and `fields` show only inside `json_logs`."""
    if isinstance(sys.stderr, _JsonLines):
        sys.stderr.emit(level, event, message, fields)
    else:
        prefix = "" if level == "info" else f"{level}: "
        print(prefix + printable(message), file=sys.stderr, flush=True)


@contextmanager
def json_logs() -> Iterator[None]:
    """Whatever else is written to standard error, by a library too, becomes JSON as well."""
    with _JsonLines(sys.stderr) as lines, redirect_stderr(lines):
        yield


class _JsonLines(io.StringIO):
    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream
        self._unfinished = ""

    def emit(self, level: Level, event: str, message: str, fields: dict[str, object]) -> None:
        time = datetime.now(UTC).isoformat(timespec="milliseconds")
        record = {"time": time, "level": level, "event": event, "message": message, **fields}
        self._stream.write(json.dumps(record) + "\n")
        self._stream.flush()

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        for line in filter(str.strip, lines):
            self.emit("info", "output", line, {})
        return len(text)

    def close(self) -> None:
        self.write("\n")
