"""Open the corpus that a user names: tell its layout, and check all of it before any work."""

import atexit
import hashlib
import re
import shutil
import tempfile
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tokmend.core.corpus import Corpus
from tokmend.core.corpus_lines import ACCEPTED, Chat, parse_line, read_lines, read_records
from tokmend.core.encodings import is_utf16
from tokmend.core.errors import TokmendError
from tokmend.core.folders import FileRef

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_TABLE_SUFFIXES = (".csv", ".tsv")
_BINARY_FORMATS = {
    b"PAR1": "a Parquet file",
    b"ARROW1": "an Arrow file",
    b"\xff\xff\xff\xff": "an Arrow file",
    b"\x1f\x8b": "compressed with gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"PK\x03\x04": "a zip archive or an office document",
    b"%PDF-": "a PDF",
    b"version https://git-lfs": "a Git LFS pointer",
}
# A list of records, or one record that is spread over several lines.
_JSON_DOCUMENT = re.compile(r'\s*(\[\s*\{\s*"|\{\s*\n\s*"(text|messages)"\s*:)')
_LINES_SNIFFED = 20


def open_corpus(path: Path) -> Corpus:
    """Read the file through once. Raises TokmendError, with the cause, for anything unsound."""
    shown = str(path)
    try:
        path = _rereadable(path.expanduser())
        with path.open("rb") as stream:
            _require_text(stream.read(4096), shown)
            stream.seek(0)
            content_id = hashlib.file_digest(stream, "sha256").hexdigest()
        file = FileRef(str(path.absolute()), path.stat().st_size, content_id, stamp_of(path))
    except OSError as error:
        raise TokmendError(f"cannot read {shown}: {error.strerror}") from None
    is_json_lines = _is_json_lines(path, shown)
    texts = chats = 0
    for record in read_records(path, shown, is_json_lines=is_json_lines):
        texts += 1
        chats += isinstance(record, Chat)
    if not texts:
        raise TokmendError(f"{shown} holds no text. {ACCEPTED}")
    return Corpus(file=file, is_json_lines=is_json_lines, texts=texts, chats=chats)


def stamp_of(path: Path) -> str:
    """Return a text that differs once the file has been saved again."""
    seen = path.stat()
    return f"{seen.st_size} {seen.st_mtime_ns}"


def _rereadable(path: Path) -> Path:
    """Copy a pipe to a private file until the exit, since workers read a corpus several times."""
    if path.is_file() and (real := path.resolve()).is_file():
        return real
    with (
        path.open("rb") as pipe,
        tempfile.NamedTemporaryFile(prefix="tokmend-", delete=False) as copy,
    ):
        atexit.register(Path(copy.name).unlink, missing_ok=True)
        shutil.copyfileobj(pipe, copy)
    return Path(copy.name)


def _require_text(start: bytes, shown: str) -> None:
    kind = next((name for magic, name in _BINARY_FORMATS.items() if start.startswith(magic)), None)
    if Path(shown).suffix.lower() in _TABLE_SUFFIXES:
        kind = "a table"
    if kind:
        raise TokmendError(f"{shown} is {kind}. {ACCEPTED}")
    if not is_utf16(start) and start.count(0) > max(3, len(start) / 10):
        raise TokmendError(f"{shown} is binary, or not UTF-8. Save the file as UTF-8.")


def _is_json_lines(path: Path, shown: str) -> bool:
    """Go by the suffix, or else by the first lines: source code may start with a brace too."""
    lines = [line for _, line in islice(read_lines(path, shown), _LINES_SNIFFED)]
    if _JSON_DOCUMENT.match("\n".join(line[:200] for line in lines)):
        raise TokmendError(f"{shown} is one JSON document, not one record a line. {ACCEPTED}")
    if Path(shown).suffix.lower() in _JSON_SUFFIXES:
        return True
    keys = [_keys_of(line) for line in lines]
    records = sum(not found.isdisjoint(("text", "messages")) for found in keys)
    return all(keys) or 2 * records >= len(lines)


def _keys_of(line: str) -> set[str]:
    with suppress(ValueError):
        if isinstance(value := parse_line(line), dict):
            return set(value)
    return set()
