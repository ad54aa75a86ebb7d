"""tokenizer.json, the file of the tokenizers library."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Self

from tokmend.core.folders import TOKENIZER
from tokmend.core.patches import Change
from tokmend.jsonedit.edits import Edit, RenameKey, SetValue
from tokmend.jsonedit.pointers import is_id
from tokmend.processes.guard import StepError, guarded
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.byte_tokens import BYTE_PIECES, SYMBOLS
from tokmend.tokenizer.entries import TokenEntry, token_entry
from tokmend.tokenizer.formats.base import FolderFile
from tokmend.tokenizer.formats.comparing import (
    change,
    flag_changes,
    flags_by_token,
    merge_changes,
    value_changes,
)
from tokmend.tokenizer.merges import Merges, plain_pairs
from tokmend.tokenizer.pipeline import Pipeline, load_native, load_parts
from tokmend.tokenizer.shared_models import SharedModels, around
from tokmend.tokenizer.steps import SEQUENCE_KEYS, is_byte_level, model_type
from tokmend.tokenizer.vocabulary import Vocabulary, is_id_table

_VOCABULARY, _MERGES = ("model", "vocab"), ("model", "merges")
_STEPS = (*SEQUENCE_KEYS, "truncation", "padding")
_BPE_OPTIONS = (
    "dropout",
    "unk_token",
    "continuing_subword_prefix",
    "end_of_word_suffix",
    "fuse_unk",
    "byte_fallback",
    "ignore_merges",
)

_models = SharedModels()


class TokenizerJson(FolderFile):
    file_names = r"tokenizer\.json"
    standalone = True

    @classmethod
    def files(cls, bundle: Bundle) -> Iterable[str]:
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
                token_entry(item, TOKENIZER, ("added_tokens", index), item.get("id"))
                for index, item in enumerate(listed if isinstance(listed, list) else ())
                if isinstance(item, dict)
            )
            return [entry for entry in entries if entry]

        return self.bundle.fact(TOKENIZER, TokenizerJson.added_tokens, read)

    def load(self) -> Pipeline | StepError:
        return self.bundle.fact(TOKENIZER, _load, lambda: _load(self.bundle))

    def rename_edits(self, names: Mapping[str, str]) -> Iterator[Edit]:
        table = self.vocabulary()
        for old, new in names.items():
            if table.listed is None:
                yield RenameKey(TOKENIZER, table.path_of(old), new)
            else:
                yield SetValue(TOKENIZER, (*table.path_of(old), 0), new)

    def changes_from(self, old: Self) -> Iterator[Change]:
        if old.bundle.content_id(TOKENIZER) == self.bundle.content_id(TOKENIZER):
            return
        yield from value_changes(TOKENIZER, (), old.steps(), self.steps())
        yield from merge_changes(TOKENIZER, _MERGES, old.merges(), self.merges())
        yield from _score_changes(old.scores(), self.scores())
        before, after = flags_by_token(old.added_tokens()), flags_by_token(self.added_tokens())
        # An added token that enters or leaves the model's vocabulary changes `vocab_size`.
        was, now = old.vocabulary().ids, self.vocabulary().ids
        kept = [token for token in before if token and token in after]
        if moved := [token for token in kept if (token in was) != (token in now)]:
            first = moved[0]
            yield change(
                TOKENIZER, (*_VOCABULARY, first), was.get(first), now.get(first), len(moved)
            )
        yield from flag_changes(TOKENIZER, "added_tokens", before, after)

    def steps(self) -> dict[str, Any]:
        """Return the file without its tokens and merges, and with every default filled in."""
        steps = {key: self.bundle.tokenizer.get(key) for key in _STEPS}
        with suppress(StepError):
            saved = json.loads(load_parts(steps).native.to_str())
            steps = {key: saved.get(key) for key in _STEPS}
        model = self.bundle.tokenizer.get("model")
        options = {
            key: value
            for key, value in (model.items() if isinstance(model, dict) else ())
            if key not in ("vocab", "merges") and (value or is_id(value))
        }
        return steps | {"model": options | {"type": model_type(self.bundle)}}

    def scores(self) -> dict[str, float]:
        listed = self.bundle.tokenizer.get(*_VOCABULARY)
        pieces = listed if isinstance(listed, list) else ()
        return {piece: score for piece, score in pieces if isinstance(score, int | float)}


def _score_changes(old: dict[str, float], new: dict[str, float]) -> Iterator[Change]:
    # Saving a file can move a score's last digits.
    shared = filter(new.__contains__, old)
    if changed := [key for key in shared if not math.isclose(old[key], new[key], rel_tol=1e-9)]:
        piece = changed[0]
        yield change(TOKENIZER, _VOCABULARY, [piece, old[piece]], [piece, new[piece]], len(changed))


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
    name, content = bundle.content_id(TOKENIZER), bundle.content(TOKENIZER)
    try:
        with guarded(f"load:{name}"):
            native = _models.load(
                content, lambda: _from_parsed(bundle) or load_native(content, name)
            )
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


def _from_parsed(bundle: Bundle) -> Any:
    """Build a BPE from the parsed file, in little more than half the library's time to read it.

    Return None for anything unusual, so that the library reads the file and words the error.
    """
    from tokenizers.models import BPE

    if not bundle.tokenizer.flawless or bundle.tokenizer.get("model", "type") != "BPE":
        return None
    model = bundle.tokenizer.get("model")
    vocab, merges = model.get("vocab"), model.get("merges")
    if not (isinstance(merges, list) and is_id_table(vocab)):
        return None
    pairs = list(map(tuple, merges)) if set(map(type, merges)) == {list} else plain_pairs(merges)
    if not pairs:
        return None
    with suppress(StepError), guarded(f"load:{bundle.content_id(TOKENIZER)}"):
        emptied = {"model": model | {"vocab": {}, "merges": []}}
        empty = load_parts(emptied).native.model
        options = {key: value for key in _BPE_OPTIONS if (value := getattr(empty, key)) is not None}
        built = BPE(vocab, pairs, **options)
        return around(built, json.dumps(bundle.tokenizer.data | emptied).encode())
    return None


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
