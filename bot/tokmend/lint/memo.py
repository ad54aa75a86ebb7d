"""Reuse a rule's result wherever everything that the rule read is the same."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from cachetools import LRUCache

from tokmend.core import folders
from tokmend.lint.saved import SavedResult
from tokmend.lint.selection import fingerprint
from tokmend.tokenizer.bundle import Bundle, Read, derived
from tokmend.tokenizer.layout import defines_tokenizer

T = TypeVar("T")

_MOST_VARIANTS = 12
_ANCHORS = (folders.TOKENIZER, folders.VOCAB_JSON, folders.VOCAB_TXT)


class _Variant(msgspec.Struct, frozen=True, array_like=True):
    answers: dict[Read, str]
    result: bytes


_Table = dict[str, list[_Variant]]
_recent = LRUCache[str, _Table](256)


class Memo:
    """The results known for one vocabulary file, in this process and optionally on disk."""

    def __init__(self, bundle: Bundle, directory: str | None = None) -> None:
        self._bundle = bundle
        name = _table_name(bundle)
        self._saved = SavedResult(directory, name) if directory else None
        known = _recent.get(name) or (self._saved and self._saved.read(_Table))
        self._table: _Table = known or {}
        _recent[name] = self._table
        self._changed = False
        self.is_new = not self._table

    def get(
        self,
        key: str,
        kind: Any,
        work_out: Callable[[], T],
        keep: Callable[[T], bool] = lambda result: True,
    ) -> T:
        """The result of `work_out`, which is of type `kind` and reads only through the bundle."""
        variants = self._table.setdefault(key, [])
        for variant in variants:
            if self._bundle.agrees(variant.answers):
                return msgspec.msgpack.decode(variant.result, type=kind)  # type: ignore[no-any-return]
        with self._bundle.recording() as reads:
            result = work_out()
        if keep(result):
            answers = {read: self._bundle.answer(read) for read in reads}
            with suppress(OverflowError, UnicodeEncodeError):
                variants.insert(0, _Variant(answers, msgspec.msgpack.encode(result)))
                del variants[_MOST_VARIANTS:]
                self._changed = True
        return result

    def save(self) -> None:
        if self._saved and (self._changed or not self._saved.touch()):
            self._saved.write(self._table)
            self._changed = False


@derived
def memo_of(bundle: Bundle, directory: str | None) -> Memo:
    with bundle.unrecorded():
        return Memo(bundle, directory)


def _table_name(bundle: Bundle) -> str:
    names = bundle.names()
    candidates = [name for name in _ANCHORS if name in names]
    candidates += names if bundle.container else filter(defines_tokenizer, names)
    anchor = bundle.content_id(candidates[0]) if candidates else ""
    return hashlib.sha256(f"{anchor} {fingerprint(bundle.options)}".encode()).hexdigest()[:40]
