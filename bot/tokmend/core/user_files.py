"""Read the text files that users type: settings, repo lists and corpora."""

from pathlib import Path

from tokmend.core.encodings import is_utf16
from tokmend.core.errors import TokmendError
from tokmend.core.limits import MB

MAX_USER_FILE_BYTES = 64 * MB


def decode_typed(content: bytes, origin: str) -> str:
    """Decode as editors and Windows shells save: UTF-8 or, after its BOM, UTF-16."""
    try:
        text = content.decode("utf-16" if is_utf16(content) else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise TokmendError(f"{origin}, line {line}: not UTF-8. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_typed(path: Path) -> str:
    try:
        with path.expanduser().open("rb") as stream:
            content = stream.read(MAX_USER_FILE_BYTES + 1)
    except OSError as error:
        raise TokmendError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_USER_FILE_BYTES:
        raise TokmendError(f"{path} is larger than the limit of {MAX_USER_FILE_BYTES // MB} MB")
    return decode_typed(content, str(path))
