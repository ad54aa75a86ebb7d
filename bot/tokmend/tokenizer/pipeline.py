"""A tokenizer as the built-in loader runs it: whole, step by step, or with a step replaced."""

import json
from collections.abc import Sequence
from typing import Any

from tokmend.core.folders import blob_id
from tokmend.processes.guard import StepError, guarded


class Pipeline:
    """A loaded tokenizer without padding, truncation or dropout. Failures raise StepError."""

    def __init__(self, native: Any, name: str) -> None:
        # Shared between repos: read it, but never change it.
        self.native = native
        self.name = name
        # How encoding fails with the file's own padding and truncation, if it does.
        self.saved_settings_failure: StepError | None = None

    def encoding(self, text: str, pair: str | None = None, *, special: bool = True) -> Any:
        with guarded(f"encode:{self.name}", text):
            return self.native.encode(text, pair, add_special_tokens=special)

    def encode(self, text: str, *, special: bool = True) -> tuple[int, ...]:
        """`special` adds the post-processor's tokens."""
        return tuple(self.encoding(text, special=special).ids)

    def decode(self, ids: Sequence[int], *, skip_special: bool = False) -> str:
        with guarded(f"decode:{self.name}"):
            return str(self.native.decode(list(ids), skip_special_tokens=skip_special))

    def id_of(self, token: str) -> int | None:
        with guarded(f"look up:{self.name}", token):
            return self.native.token_to_id(token)  # type: ignore[no-any-return]

    def token_of(self, token_id: int) -> str | None:
        return self.native.id_to_token(token_id) if 0 <= token_id < 2**32 else None

    def sizes(self) -> tuple[int, int]:
        """The number of tokens without the added ones, and with them."""
        return self.native.get_vocab_size(with_added_tokens=False), self.native.get_vocab_size()

    def ids_or_error(self, text: str) -> tuple[int, ...] | str:
        """One side of a piece of evidence."""
        try:
            return self.encode(text, special=False)
        except StepError as error:
            return str(error)

    def normalize(self, text: str) -> str:
        normalizer = self.native.normalizer
        with guarded("normalize", text):
            return str(normalizer.normalize_str(text)) if normalizer else text

    def pieces(self, text: str) -> list[str]:
        """What the model is given for a text."""
        splitter, text = self.native.pre_tokenizer, self.normalize(text)
        with guarded("pre-tokenize", text):
            return [piece for piece, _ in splitter.pre_tokenize_str(text)] if splitter else [text]

    def decode_tokens(self, tokens: list[str]) -> str:
        """What the decoder makes of tokens, whether or not the vocabulary has them."""
        decoder = self.native.decoder
        with guarded("decode tokens"):
            return str(decoder.decode(tokens)) if decoder else " ".join(tokens)

    def with_component(self, component: str, step: Any) -> "Pipeline":
        """The same model with one component replaced, without added tokens or post-processor."""
        from tokenizers import Tokenizer

        alone = load_parts({component: step})
        replacement = getattr(alone.native, component)
        trial = Tokenizer(self.native.model)
        for key in ("normalizer", "pre_tokenizer", "decoder"):
            setattr(trial, key, replacement if key == component else getattr(self.native, key))
        return Pipeline(trial, alone.name)


def load_native(content: bytes, name: str) -> Any:
    """Load any tokenizer JSON; `name` tells this step from others."""
    from tokenizers import Tokenizer

    with guarded(f"load:{name}"):
        return Tokenizer.from_buffer(content)


def load_parts(parts: dict[str, Any]) -> Pipeline:
    """Load some top-level parts of a tokenizer.json by themselves; the model may be left out."""
    empty = {"version": "1.0", "model": {"type": "WordLevel", "vocab": {}, "unk_token": ""}}
    document = json.dumps(empty | parts).encode()
    name = f"parts {blob_id(document)}"
    return Pipeline(load_native(document, name), name)
