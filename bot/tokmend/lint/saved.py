"""Results on disk, by name. Losing one only costs time, so no failure here is an error."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from tokmend.core.folders import FileRef, Folder, blob_id
from tokmend.core.options import LintOptions
from tokmend.lint.selection import fingerprint

_CHECKSUM_BYTES = 32


def content_name(folder: Folder, options: LintOptions) -> str | None:
    """Return a name that is equal for the same files under the same rules, wherever they lie."""

    def by_content(name: str, file: FileRef) -> FileRef:
        return FileRef("", file.size, file.content_id or blob_id(Path(file.path).read_bytes()))

    try:
        files = msgspec.msgpack.encode(folder.map_files(by_content))
    except (OSError, UnicodeEncodeError):
        return None  # The job says what is wrong.
    return blob_id(fingerprint(options).encode() + files)


class SavedResult:
    def __init__(self, directory: str | Path, name: str) -> None:
        self._name, self._path = name, Path(directory, name[:2], name)

    def read(self, kind: Any) -> Any:
        """None if it is absent or damaged."""
        with suppress(OSError, msgspec.DecodeError):
            saved = self._path.read_bytes()
            if saved[:_CHECKSUM_BYTES] == self._checksum(content := saved[_CHECKSUM_BYTES:]):
                self.touch()
                return msgspec.msgpack.decode(content, type=kind)
        return None

    def touch(self) -> bool:
        """Note a use, since the cache evicts what was used longest ago. False if it is gone."""
        with suppress(OSError):
            os.utime(self._path)
            return True
        return False

    def write(self, value: object) -> None:
        with suppress(OSError, OverflowError, UnicodeEncodeError):
            content = msgspec.msgpack.encode(value)
            self._path.parent.mkdir(parents=True, exist_ok=True)
            descriptor, temporary = tempfile.mkstemp(".tmp", dir=self._path.parent)
            with os.fdopen(descriptor, "wb") as stream:
                stream.write(self._checksum(content) + content)
            Path(temporary).replace(self._path)

    def _checksum(self, content: bytes) -> bytes:
        """A damaged file may still decode, and would then give a finding that no rule made."""
        return hashlib.sha256(self._name.encode() + content).digest()
