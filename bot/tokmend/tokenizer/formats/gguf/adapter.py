"""The tokenizer in a GGUF file as a format. A path is a key, and then an index in its array."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, Self

from tokmend.core.errors import RefusedError
from tokmend.core.folders import blob_id
from tokmend.core.patches import Change
from tokmend.jsonedit.edits import Edit, RemoveValue, SetValue, by_key
from tokmend.jsonedit.pointers import JsonPath
from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.byte_tokens import SYMBOLS
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.formats.base import Format
from tokmend.tokenizer.formats.comparing import change, merge_changes
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.encoder import Encoder, can_encode
from tokmend.tokenizer.formats.gguf.extract import FAULT
from tokmend.tokenizer.formats.gguf.header import HeaderError, Value, parse_header, write_header
from tokmend.tokenizer.formats.gguf.models import SPACE
from tokmend.tokenizer.formats.gguf.recipe import gguf_recipe
from tokmend.tokenizer.formats.gguf.vocab import TokenType, Vocab
from tokmend.tokenizer.formats.recipe import Recipe
from tokmend.tokenizer.merges import Merges
from tokmend.tokenizer.vocabulary import Vocabulary

CONTAINER = "GGUF"
# The roles that transformers has too.
_SHARED_ROLES = ("bos", "eos", "unk", "sep", "pad", "mask")


def gguf_vocab(bundle: Bundle) -> Vocab:
    """Return the tokenizer of a GGUF's bundle, or raise UnreadableError."""
    parsed = parsed_vocab(bundle)
    if isinstance(parsed, str):
        raise UnreadableError("the GGUF is damaged")
    if not parsed.tokens:
        raise UnreadableError("the GGUF has no tokens")
    return parsed


def parsed_vocab(bundle: Bundle) -> Vocab | str:
    """Return the tokenizer of a GGUF's bundle, or a clause that says how the file is damaged."""
    (file,) = bundle.names()

    def parse() -> Vocab | str:
        try:
            vocab = Vocab(parse_header(bundle.content(file)).values, file=file)
        except HeaderError as error:
            return str(error)
        return vocab.get(FAULT) or vocab

    return bundle.fact(file, parsed_vocab, parse)


class Gguf(Format):
    standalone = is_export = True
    library, encoder_name = "llama.cpp", "tokmend's GGUF encoder"

    @classmethod
    def files(cls, bundle: Bundle) -> Iterable[str]:
        return bundle.names() if bundle.container == CONTAINER else ()

    @property
    def label(self) -> str:
        return "the GGUF"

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
            return Vocabulary(self.file, (keys.TOKENS,), listed)

        return self.bundle.fact(self.file, Vocabulary, read)

    def is_filler(self, token: str, token_id: int) -> bool:
        return token == keys.placeholder(token_id)

    def merges(self) -> Merges | None:
        listed = self.vocab.get(keys.MERGES) if self.vocab.model in keys.BPE_MODELS else None
        return None if listed is None else Merges(self.file, (keys.MERGES,), listed)

    def byte_tokens(self) -> tuple[str, ...] | None:
        return SYMBOLS if self.load() and self.vocab.pre and self.vocab.pre.byte_level else None

    def added_tokens(self) -> list[TokenEntry]:
        def entry(token: str, token_id: int) -> TokenEntry:
            flags = {"special": self.vocab.types[token_id] != TokenType.USER_DEFINED}
            return TokenEntry(token, self.file, (keys.TOKENS, token_id), token_id, flags)

        matched = self.vocab.matched.items()
        return self.bundle.fact(self.file, TokenEntry, lambda: [entry(*item) for item in matched])

    def load(self) -> Encoder | StepError | None:
        def load() -> Encoder | StepError | None:
            try:
                refusal = next(self.vocab.refusals(), None)
            except UnreadableError as error:
                refusal = str(error)
            if refusal:
                return StepError(refusal)
            name = self.bundle.content_id(self.file)
            return Encoder(self.vocab, name) if can_encode(self.vocab) else None

        return self.bundle.fact(self.file, Encoder, load)

    def roles(self) -> dict[str, TokenEntry]:
        """A default id that stands in for a missing one names no token."""
        vocab = self.vocab
        role_id = vocab.declared_id if vocab.model in keys.BPE_MODELS else vocab.role_id
        return {
            f"{role}_token": TokenEntry(
                vocab.tokens[found], self.file, (keys.ROLE_KEYS[role],), found
            )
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
        for key, group in by_key(items, lambda edit: edit.path[0]).items():
            values[key] = values[key].with_items({edit.path[1]: edit.value for edit in group})
        return write_header(dict(sorted(values.items())))

    def stop_edit(self, token_id: int) -> Edit:
        if free_keys := self.vocab.stopping_also_at([token_id]):
            return SetValue(self.file, tuple(free_keys), token_id)
        return super().stop_edit(token_id)

    def workaround(self, edits: Sequence[Edit]) -> str:
        flags = []
        for edit in edits:
            match edit:
                case SetValue(path=(key,), value=bool(value)):
                    flags.append(f"--override-kv {key}=bool:{str(value).lower()}")
                case SetValue(path=(key,), value=int(value)):
                    flags.append(f"--override-kv {key}=int:{value}")
                case SetValue(path=(key,), value=str(value)) if key == keys.PRE:
                    flags.append(f"--override-kv {key}=str:{value}")
                case _:
                    return ""
        advice = f"Or leave the file as it is, and give llama.cpp `{' '.join(flags)}`."
        return advice if flags else ""

    def lacks_split_pattern(self) -> bool:
        """The file only names its pattern, and the name may be missing or unknown."""
        return self.vocab.model == "gpt2"

    def recipe(self) -> Recipe:
        pattern = self.bundle.options.split_pattern
        return gguf_recipe(self.vocab, self.vocabulary().ids, self.merges(), pattern)

    def changes_from(self, old: Self) -> Iterator[Change]:
        file, before, after = self.bundle.folder.path_of(self.file), old.vocab, self.vocab
        for key in {**before.values, **after.values}:
            is_same = before.values.get(key) == after.values.get(key)
            if not is_same and key not in (keys.TOKENS, keys.MERGES):
                yield from _key_changes(file, key, before, after)
        yield from merge_changes(file, (keys.MERGES,), old.merges(), self.merges())


def _key_changes(file: str, key: str, old: Vocab, new: Vocab) -> Iterator[Change]:
    was, now = old.stored(key), new.stored(key)
    if was == now:
        yield change(file, (key,), old.values[key].type_name, new.values[key].type_name)
    elif isinstance(was, list) and isinstance(now, list):
        unequal = [
            (at, pair) for at, pair in enumerate(zip_longest(was, now)) if pair[0] != pair[1]
        ]
        for index, (before, after) in unequal[:1]:
            yield change(file, (key, index), before, after, len(unequal))
    else:
        before, after = (
            f"content {blob_id(value)[:12]}" if isinstance(value, bytes) else value
            for value in (was, now)
        )
        yield change(file, (key,), before, after)
