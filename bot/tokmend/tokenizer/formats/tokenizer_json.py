"""tokenizer.json, the file of the tokenizers library."""

from collections.abc import Iterable
from contextlib import suppress

from tokmend.core.folders import TOKENIZER
from tokmend.processes.guard import StepError, guarded
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.byte_tokens import BYTE_PIECES, SYMBOLS
from tokmend.tokenizer.entries import TokenEntry, token_entry
from tokmend.tokenizer.formats.base import Format
from tokmend.tokenizer.merges import Merges
from tokmend.tokenizer.pipeline import Pipeline, load_native
from tokmend.tokenizer.steps import is_byte_level, model_type
from tokmend.tokenizer.vocabulary import Vocabulary, is_id_table

_VOCABULARY, _MERGES = ("model", "vocab"), ("model", "merges")


class TokenizerJson(Format):
    standalone = True

    @staticmethod
    def files(bundle: Bundle) -> Iterable[str]:
        return filter(bundle.has, [TOKENIZER])

    def vocabulary(self) -> Vocabulary:
        return tokenizer_vocabulary(self.bundle)

    def merges(self) -> Merges | None:
        if model_type(self.bundle) != "BPE":
            return None
        read = self.bundle.tokenizer.get
        affixes = (
            read("model", key) for key in ("continuing_subword_prefix", "end_of_word_suffix")
        )
        prefix, suffix = (affix if isinstance(affix, str) else "" for affix in affixes)
        return Merges(TOKENIZER, _MERGES, read(*_MERGES), prefix, suffix)

    def byte_tokens(self) -> tuple[str, ...] | None:
        if is_byte_level(self.bundle):
            return None if model_type(self.bundle) == "WordLevel" else SYMBOLS
        return BYTE_PIECES if self.bundle.tokenizer.get("model", "byte_fallback") is True else None

    def added_tokens(self) -> list[TokenEntry]:
        def read() -> list[TokenEntry]:
            listed = self.bundle.tokenizer.get("added_tokens")
            entries = (
                token_entry(each, TOKENIZER, ("added_tokens", index), each.get("id"))
                for index, each in enumerate(listed if isinstance(listed, list) else ())
                if isinstance(each, dict)
            )
            return [entry for entry in entries if entry]

        return self.bundle.fact(TOKENIZER, TokenizerJson.added_tokens, read)

    def load(self) -> Pipeline | StepError:
        return self.bundle.fact(TOKENIZER, _load, lambda: _load(self.bundle))


def tokenizer_vocabulary(bundle: Bundle) -> Vocabulary:
    """`model.vocab` of tokenizer.json, which must exist."""

    def read() -> Vocabulary:
        if is_id_table(table := bundle.tokenizer.get(*_VOCABULARY)):
            return Vocabulary(TOKENIZER, _VOCABULARY, mapped=table)
        with suppress(TypeError, ValueError):
            pieces = [piece for piece, _ in table]
            if isinstance(table, list) and set(map(type, pieces)) <= {str}:
                return Vocabulary(TOKENIZER, _VOCABULARY, pieces)
        raise UnreadableError(f"the vocabulary in {TOKENIZER} is malformed")

    return bundle.fact(TOKENIZER, tokenizer_vocabulary, read)


def _load(bundle: Bundle) -> Pipeline | StepError:
    name = bundle.content_id(TOKENIZER)
    try:
        native = load_native(bundle.content(TOKENIZER), name)
    except StepError as error:
        return error.with_traceback(None)
    loaded = Pipeline(native, name)
    if getattr(native.model, "dropout", None):
        native.model.dropout = None
    if native.truncation or native.padding:
        loaded.saved_settings_failure = _try_saved_settings(loaded, name)
        native.no_truncation()
        native.no_padding()
    return loaded


def _try_saved_settings(loaded: Pipeline, name: str) -> StepError | None:
    truncation = loaded.native.truncation or {}
    # A stride only comes into play on a text that is long enough to be cut.
    words = min(truncation["max_length"], 10_000) + 2 if truncation.get("stride") else 2
    try:
        with guarded(f"encode as saved:{name}", "a " * words):
            loaded.native.encode("a " * words)
    except StepError as error:
        return error.with_traceback(None)
    return None
