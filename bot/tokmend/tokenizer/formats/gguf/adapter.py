"""A GGUF file behind the interface of a format. Its paths are a key, and an index in an array."""

from collections.abc import Iterable, Sequence
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.core.folders import GGUF
from tokmend.jsonedit.edits import Edit, RemoveValue, SetValue, by_key
from tokmend.jsonedit.pointers import JsonPath
from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.byte_tokens import SYMBOLS
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.formats.base import Format
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.encoder import Encoder, can_encode
from tokmend.tokenizer.formats.gguf.extract import FAULT
from tokmend.tokenizer.formats.gguf.header import HeaderError, Value, parse_header, write_header
from tokmend.tokenizer.formats.gguf.models import SPACE
from tokmend.tokenizer.formats.gguf.vocab import TokenType, Vocab
from tokmend.tokenizer.merges import Merges
from tokmend.tokenizer.vocabulary import Vocabulary

# The roles that transformers has too.
_SHARED_ROLES = ("bos", "eos", "unk", "sep", "pad", "mask")
# Of the rules about vocabularies, the others compare tables of which a GGUF has only one.
_SHARED_RULES = (
    "duplicate-token",
    "incomplete-byte-alphabet",
    "added-token-garbled",
    "lfs-pointer",
)


def gguf_vocab(bundle: Bundle) -> Vocab:
    """The tokenizer of a GGUF's bundle."""
    parsed = parsed_vocab(bundle)
    if isinstance(parsed, str):
        raise UnreadableError("the GGUF's header is damaged")
    if not parsed.tokens:
        raise UnreadableError("the GGUF has no tokens")
    return parsed


def parsed_vocab(bundle: Bundle) -> Vocab | str:
    """The tokenizer, or why the file's header cannot be parsed."""

    def parse() -> Vocab | str:
        try:
            vocab = Vocab(parse_header(bundle.content(GGUF)).values)
        except HeaderError as error:
            return str(error)
        return vocab.get(FAULT) or vocab

    return bundle.fact(GGUF, parsed_vocab, parse)


class Gguf(Format):
    standalone = True

    @staticmethod
    def files(bundle: Bundle) -> Iterable[str]:
        return filter(bundle.has, [GGUF])

    def is_checked_by(self, topic: str, rule: str) -> bool:
        """The other rules are about files and classes that llama.cpp never sees."""
        return topic in ("gguf", "templates", "loaders") or rule in _SHARED_RULES

    @property
    def vocab(self) -> Vocab:
        return gguf_vocab(self.bundle)

    def vocabulary(self) -> Vocabulary:
        """WordPiece tokens are spelt as in the other formats, with `##` and without `▁`."""

        def respelt(token: str) -> str:
            is_marker = token in self.vocab.matched or (token[0], token[-1]) == ("[", "]")
            return token[1:] if token[0] == SPACE else token if is_marker else f"##{token}"

        def read() -> Vocabulary:
            tokens = self.vocab.tokens
            listed = list(map(respelt, tokens)) if self.vocab.model == "bert" else tokens
            return Vocabulary(GGUF, (keys.TOKENS,), listed)

        return self.bundle.fact(GGUF, Vocabulary, read)

    def merges(self) -> Merges | None:
        listed = self.vocab.get(keys.MERGES) if self.vocab.model in keys.BPE_MODELS else None
        return None if listed is None else Merges(GGUF, (keys.MERGES,), listed)

    def byte_tokens(self) -> tuple[str, ...] | None:
        return SYMBOLS if self.load() and self.vocab.pre and self.vocab.pre.byte_level else None

    def added_tokens(self) -> list[TokenEntry]:
        def entry(token: str, token_id: int) -> TokenEntry:
            flags = {"special": self.vocab.types[token_id] != TokenType.USER_DEFINED}
            return TokenEntry(token, GGUF, (keys.TOKENS, token_id), token_id, flags)

        matched = self.vocab.matched.items()
        return self.bundle.fact(GGUF, TokenEntry, lambda: [entry(*each) for each in matched])

    def load(self) -> Encoder | StepError | None:
        def load() -> Encoder | StepError | None:
            try:
                refusal = next(self.vocab.refusals(), None)
            except UnreadableError as error:
                refusal = str(error)
            if refusal:
                return StepError(refusal)
            name = self.bundle.content_id(GGUF)
            return Encoder(self.vocab, name) if can_encode(self.vocab) else None

        return self.bundle.fact(GGUF, Encoder, load)

    def roles(self) -> dict[str, TokenEntry]:
        """A default id that stands in for a missing one names no token."""
        vocab = self.vocab
        role_id = vocab.declared_id if vocab.model in keys.BPE_MODELS else vocab.role_id
        return {
            f"{role}_token": TokenEntry(vocab.tokens[found], GGUF, (keys.ROLE_KEYS[role],), found)
            for role in _SHARED_ROLES
            if (found := role_id(role)) is not None
        }

    def templates(self) -> dict[str, tuple[str, JsonPath]]:
        return {
            key.removeprefix(keys.CHAT_TEMPLATE)[1:] or "default": (text, (key,))
            for key, text in self.vocab.templates.items()
        }

    def stop_list(self) -> tuple[JsonPath, list[int]]:
        return (keys.ROLE_KEYS["eos"],), list(self.vocab.stop_ids)

    def values(self) -> dict[str, Any]:
        return {key: self.vocab.stored(key) for key in self.vocab.values}

    def edited(self, edits: Sequence[Edit]) -> bytes:
        values = dict(self.vocab.values)
        items = []
        for edit in edits:
            match edit:
                case SetValue(path=(str(key),)):
                    values[key] = Value.of(edit.value)
                case SetValue(path=(str(key), int())) if key in values:
                    items.append(edit)
                case RemoveValue(path=(str(key),)):
                    del values[key]
                case _:
                    raise RefusedError("a GGUF file cannot take this edit")
        for key, each in by_key(items, lambda edit: edit.path[0]).items():
            values[key] = values[key].with_items({edit.path[1]: edit.value for edit in each})
        return write_header(dict(sorted(values.items())))
