"""A GGUF's tokenizer as the built-in loader runs it, which is as llama.cpp does."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from tokmend.processes.guard import StepError, guarded
from tokmend.tokenizer.byte_tokens import from_symbols, to_symbols
from tokmend.tokenizer.formats.gguf.models import MODELS, SPACE, Model
from tokmend.tokenizer.formats.gguf.vocab import NFKC, PREPEND_SCHEME, TokenType, Vocab
from tokmend.tokenizer.pipeline import Pipeline

_BYTE_TOKEN = re.compile(r"<0x([0-9A-Fa-f]{2})>")


def can_encode(vocab: Vocab) -> bool:
    """Whether tokmend follows the file's model type, normalizer and pre-tokenizer."""
    if vocab.get(NFKC) or vocab.get(PREPEND_SCHEME, "never") != "never":
        return False
    if vocab.model in ("gpt2", "gemma4"):
        return bool(vocab.pre and vocab.pre.patterns)
    return vocab.model in MODELS


class Encoding(NamedTuple):
    """The fields of `tokenizers.Encoding` that llama.cpp has too."""

    ids: list[int]
    tokens: list[str]
    special_tokens_mask: list[int]


class Encoder(Pipeline):
    """Special tokens in a text are always matched, as in a rendered chat."""

    def __init__(self, vocab: Vocab, name: str) -> None:
        super().__init__(None, name)
        self.vocab = vocab

    @cached_property
    def _model(self) -> Model:
        return MODELS[self.vocab.model](self.vocab)

    @cached_property
    def _longest_first(self) -> list[str]:
        return sorted(self.vocab.matched, key=lambda token: -len(token.encode()))

    def encoding(self, text: str, pair: str | None = None, *, special: bool = True) -> Encoding:
        if pair is not None:
            raise StepError("llama.cpp does not encode pairs")
        own: list[int] = []
        with guarded(f"encode:{self.name}", text):
            for part in self._partition(text):
                own += self._model(part) if isinstance(part, str) else [part]
        before, after = self.vocab.framing if special else ((), ())
        ids = [*before, *own, *after]
        added = [1] * len(before) + [0] * len(own) + [1] * len(after)
        return Encoding(ids, [self.vocab.tokens[token_id] for token_id in ids], added)

    def _partition(self, text: str) -> list[str | int]:
        """The ids of the special tokens, and the texts between them."""
        parts: list[str | int] = [text]
        for token in filter(text.__contains__, self._longest_first):
            strips = self.vocab.strips_after(token)
            whole, parts = parts, []
            for part in whole:
                if isinstance(part, int):
                    parts.append(part)
                    continue
                first, *others = part.split(token)
                parts.append(first)
                for other in others:
                    parts += [
                        self.vocab.matched[token],
                        other.lstrip(" \t\n\v\f\r" if strips else ""),
                    ]
        return [part for part in parts if part != ""]

    def decode(self, ids: Sequence[int], *, skip_special: bool = False) -> str:
        """The pieces joined, as a server streams them, without the space that encoding adds."""
        pieces = b"".join(self._piece(token_id, skip_special) for token_id in ids)
        adds_space = self.vocab.adds_space_prefix or self.vocab.model == "bert"
        return pieces.decode(errors="replace").removeprefix(" " if adds_space else "")

    def _piece(self, token_id: int, skip_special: bool) -> bytes:
        vocab, token = self.vocab, self.token_of(token_id)
        if token is None or (kind := vocab.types[token_id]) == TokenType.UNUSED:
            return b""
        if token in vocab.matched:
            return b"" if skip_special and kind != TokenType.USER_DEFINED else token.encode()
        if kind == TokenType.BYTE and (byte := _BYTE_TOKEN.fullmatch(token)):
            return bytes.fromhex(byte[1])
        if vocab.pre and vocab.pre.byte_level:
            return from_symbols(token)
        return token.replace(SPACE, " ").encode()

    def sizes(self) -> tuple[int, int]:
        return len(self.vocab.tokens), len(self.vocab.tokens)

    def normalize(self, text: str) -> str:
        return text

    def pieces(self, text: str) -> list[str]:
        pre = self.vocab.pre
        return list(map(to_symbols, pre.splitter()(text))) if pre and pre.byte_level else [text]

    def id_of(self, token: str) -> int | None:
        return self.vocab.ids.get(token)

    def token_of(self, token_id: int) -> str | None:
        return self.vocab.tokens[token_id] if 0 <= token_id < len(self.vocab.tokens) else None
