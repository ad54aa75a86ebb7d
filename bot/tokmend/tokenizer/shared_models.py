"""Load a tokenizer without building its model again, if this process has just built it.

The model is nearly all of the cost. An edit seldom touches it, and descendants of one base share
it. The library still reads everything else in each file. Probes import this module, so it uses
only tokenizers and the standard library.
"""

import hashlib
import json
import marshal
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

# Counted in file bytes. A model takes about ten times as much memory.
_MOST_KEPT = 16 * 2**20
# The library saves the model last.
_MODEL_KEY = re.compile(rb'"model"\s*:\s*(?=\{)')
_NO_MODEL = b'{"type": "WordLevel", "vocab": {}, "unk_token": ""}}'


class _Kept(NamedTuple):
    model: Any
    size: int
    # What came before the model in its first file, and what the library made of that.
    head: bytes = b""
    shape: str = ""


class SharedModels:
    def __init__(self) -> None:
        self._kept: dict[bytes, _Kept] = {}

    def load(self, content: bytes, load_whole: Callable[[], Any]) -> Any:
        """Return what `load_whole` would give for this file. Any error comes from that."""
        if not (key := _MODEL_KEY.search(content)):
            return load_whole()
        head, tail = content[: key.end()], memoryview(content)[key.end() :]
        if kept := self._find(digest := _digest(tail)):
            with suppress(Exception):
                # The parts must add up to what the library gave for the first file.
                first = around(kept.model, kept.head + _NO_MODEL)
                if _shape(first) == kept.shape:
                    return first if head == kept.head else around(kept.model, head + _NO_MODEL)
        self._make_room(len(tail))
        loaded = load_whole()
        # Callers switch dropout off, which a second load must still find on.
        if not getattr(loaded.model, "dropout", None):
            self._kept[digest] = _Kept(loaded.model, len(tail), head, _shape(loaded))
        return loaded

    def build(self, kind: Any, *arguments: Any, **options: Any) -> Any:
        """Return `kind(...)`, a model, or the one that was built from equal arguments."""
        # A string is the path of a file, whose content may differ.
        tables = *arguments, options.get("vocab"), options.get("merges")
        if options.get("dropout") or arguments[3:] or str in map(type, tables):
            return kind(*arguments, **options)
        try:
            # Later versions of the format write shared objects differently.
            spelt = marshal.dumps((kind.__name__, arguments, options), 2)
        except ValueError:
            return kind(*arguments, **options)
        if not (kept := self._find(digest := _digest(spelt))):
            self._make_room(len(spelt))
            kept = self._kept[digest] = _Kept(kind(*arguments, **options), len(spelt))
        return kept.model

    def _find(self, digest: bytes) -> _Kept | None:
        if kept := self._kept.pop(digest, None):
            self._kept[digest] = kept
        return kept

    def _make_room(self, size: int) -> None:
        while self._kept and size + sum(kept.size for kept in self._kept.values()) > _MOST_KEPT:
            del self._kept[next(iter(self._kept))]


def share_models_everywhere() -> None:
    """Make tokenizers itself share models, for every library that is imported from now on."""
    from tokenizers import Tokenizer, models

    shared, from_file = SharedModels(), Tokenizer.from_file

    def load(path: str) -> Any:
        if not (isinstance(path, str) and Path(path).is_file()):
            return from_file(path)
        return shared.load(Path(path).read_bytes(), lambda: from_file(path))

    class StandIn(type):
        """Passes for a class of the library, which cannot be given another constructor."""

        real: Any

        def __call__(cls, *arguments: Any, **options: Any) -> Any:
            return shared.build(cls.real, *arguments, **options)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, cls.real)

        def __getattr__(cls, name: str) -> Any:
            return getattr(cls.real, name)

    Tokenizer.from_file = staticmethod(load)
    for name in ("BPE", "Unigram"):
        setattr(models, name, StandIn(name, (), {"real": getattr(models, name)}))


def around(model: Any, content: bytes) -> Any:
    """Load a tokenizer.json with this model in place of its own, which should be empty."""
    from tokenizers import AddedToken, Tokenizer

    Tokenizer.from_buffer(content)  # It raises if the library refuses a part.
    document = json.loads(content)
    tokenizer = Tokenizer.from_str(json.dumps(document | {"added_tokens": []}))
    # Added tokens are numbered after the model's, so they come last.
    tokenizer.model = model
    added = document.get("added_tokens", [])
    for entry in added:
        del entry["id"]
    tokenizer.add_tokens([AddedToken(**entry) for entry in added])
    return tokenizer


def _digest(content: bytes | memoryview) -> bytes:
    return hashlib.sha1(content, usedforsecurity=False).digest()


def _shape(tokenizer: Any) -> str:
    """Return the JSON of a tokenizer, with an empty model in place of its own."""
    from tokenizers.models import WordLevel

    model, tokenizer.model = tokenizer.model, WordLevel({}, "")
    try:
        return str(tokenizer.to_str())
    finally:
        tokenizer.model = model
