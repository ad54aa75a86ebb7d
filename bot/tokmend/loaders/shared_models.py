"""Spare a probe the reading of a tokenizer.json that it has just read.

Most trials change only a config. The library loads each distinct file once, for real. A repeat gets
new steps and added tokens around the same model, which is nearly all of the cost.
"""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

# The file before an edit, and the file after it.
_MOST_KEPT = 2


def share_models() -> None:
    """Make `Tokenizer.from_file` reuse the model of a file that has the same bytes."""
    from tokenizers import Tokenizer

    Tokenizer.from_file = staticmethod(remembering(Tokenizer.from_file))


def remembering(from_file: Callable[[str], Any]) -> Callable[[str], Any]:
    kept: dict[bytes, tuple[Any, str]] = {}

    def load(path: str) -> Any:
        try:
            digest = hashlib.sha1(Path(path).read_bytes(), usedforsecurity=False).digest()
        except (OSError, TypeError, ValueError):
            return from_file(path)  # It raises the library's own error.
        if digest in kept and (again := _assembled(*kept[digest])):
            kept[digest] = kept.pop(digest)
            return again
        for oldest in list(kept)[: 1 - _MOST_KEPT]:
            del kept[oldest]
        loaded = from_file(path)
        # The probe switches dropout off, which a second load must still find on.
        if not getattr(loaded.model, "dropout", None):
            kept[digest] = loaded.model, _without_model(loaded)
        return loaded

    return load


def _without_model(tokenizer: Any) -> str:
    """Return the JSON of a tokenizer, with an empty model in place of its own."""
    from tokenizers.models import WordLevel

    model, tokenizer.model = tokenizer.model, WordLevel({}, "")
    try:
        return str(tokenizer.to_str())
    finally:
        tokenizer.model = model


def _assembled(model: Any, rest: str) -> Any:
    """Put a tokenizer together again. Return None unless it is the same in every detail."""
    from tokenizers import AddedToken, Tokenizer

    with suppress(Exception):
        document = json.loads(rest)
        tokenizer = Tokenizer.from_str(json.dumps(document | {"added_tokens": []}))
        # Added tokens are numbered after the model's, so they come last.
        tokenizer.model = model
        for entry in document["added_tokens"]:
            del entry["id"]
        tokenizer.add_tokens([AddedToken(**entry) for entry in document["added_tokens"]])
        if json.loads(_without_model(tokenizer)) == json.loads(rest):
            return tokenizer
    return None
