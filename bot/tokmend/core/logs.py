"""Show the standard library's log records on standard error, for people or as JSON lines."""

import io
import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from datetime import UTC, datetime
from typing import Any, TextIO

from tokmend.core.text import printable


def event(name: str, **fields: object) -> dict[str, Any]:
    """Build the `extra` of a log record, which only JSON lines show."""
    return {"event": name, "fields": fields}


@contextmanager
def stderr_logs() -> Iterator[None]:
    """Send logs to standard error. Only the command line does so."""
    logger, handler = logging.getLogger("tokmend"), _Handler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(logging.NOTSET)


@contextmanager
def json_logs() -> Iterator[None]:
    """Turn the logs into JSON, and whatever else is written to standard error too."""
    with _JsonLines(sys.stderr) as lines, redirect_stderr(lines):
        yield


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level, message = record.levelname.lower(), record.getMessage()
        if isinstance(sys.stderr, _JsonLines):
            extra = event("output") | vars(record)
            sys.stderr.emit(level, extra["event"], message, extra["fields"])
        else:
            prefix = "" if level == "info" else f"{level}: "
            print(prefix + printable(message), file=sys.stderr, flush=True)


class _JsonLines(io.StringIO):
    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream
        self._unfinished = ""

    def emit(self, level: str, event: str, message: str, fields: dict[str, object]) -> None:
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
