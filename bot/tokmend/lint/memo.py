"""Reuse a rule's result wherever everything that the rule read is the same."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from cachetools import LRUCache

from tokmend.core import folders
from tokmend.lint.selection import fingerprint
from tokmend.tokenizer.bundle import Bundle, Read

T = TypeVar("T")

_MOST_VARIANTS = 12
_CHECKSUM_BYTES = 32
_ANCHORS = (folders.TOKENIZER, folders.VOCAB_JSON, folders.VOCAB_TXT, folders.GGUF)


class _Variant(msgspec.Struct, frozen=True, array_like=True):
    answers: tuple[tuple[Read, str], ...]
    result: bytes


_Table = dict[str, list[_Variant]]
_recent = LRUCache[str, _Table](256)


class Memo:
    """The results known for one vocabulary file, in this process and optionally on disk."""

    def __init__(self, bundle: Bundle, directory: str | None = None) -> None:
        self._bundle = bundle
        name = self._name = _table_name(bundle)
        self._path = Path(directory, name[:2], name) if directory else None
        self._table = _recent[name] = _recent.get(name) or self._read()
        self._changed = False

    def get(
        self,
        key: str,
        kind: Any,
        work_out: Callable[[], T],
        keep: Callable[[T], bool] = lambda result: True,
    ) -> T:
        """The result of `work_out`, which is of type `kind` and reads only through the bundle."""
        answer = self._bundle.answer
        variants = self._table.setdefault(key, [])
        for variant in variants:
            if all(answer(read) == known for read, known in variant.answers):
                with self._bundle.recording() as reads:  # A result that builds on this one.
                    reads.update(read for read, _ in variant.answers)
                return msgspec.msgpack.decode(variant.result, type=kind)  # type: ignore[no-any-return]
        with self._bundle.recording() as reads:
            result = work_out()
        if keep(result):
            answers = tuple((read, answer(read)) for read in reads)
            with suppress(OverflowError, UnicodeEncodeError):
                variants.insert(0, _Variant(answers, msgspec.msgpack.encode(result)))
                del variants[_MOST_VARIANTS:]
                self._changed = True
        return result

    def save(self) -> None:
        """Losing this file only costs time, so no failure here is an error."""
        if not self._path:
            return
        if not self._changed:
            with suppress(OSError):
                os.utime(self._path)  # The cache evicts what was used longest ago.
                return
        temporary = self._path.with_suffix(f".{os.getpid()}.tmp")
        with suppress(OSError, OverflowError, UnicodeEncodeError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            content = msgspec.msgpack.encode(self._table)
            temporary.write_bytes(self._checksum(content) + content)
            temporary.replace(self._path)

    def _read(self) -> _Table:
        if self._path:
            with suppress(OSError, msgspec.DecodeError):
                saved = self._path.read_bytes()
                if saved[:_CHECKSUM_BYTES] == self._checksum(content := saved[_CHECKSUM_BYTES:]):
                    return msgspec.msgpack.decode(content, type=_Table)
        return {}

    def _checksum(self, content: bytes) -> bytes:
        """A damaged file may still decode, and would then give a finding that no rule made."""
        return hashlib.sha256(self._name.encode() + content).digest()


def _table_name(bundle: Bundle) -> str:
    names = bundle.names()
    candidates = [name for name in _ANCHORS if name in names]
    candidates += filter(folders.defines_tokenizer, names)
    anchor = bundle.content_id(candidates[0]) if candidates else ""
    return hashlib.sha256(f"{anchor} {fingerprint(bundle.options)}".encode()).hexdigest()[:40]
