"""How two tokenizers' pipelines and settings differ."""

import json
import math
from collections.abc import Callable, Iterator
from itertools import zip_longest
from typing import Any

from msgspec.structs import replace

from tokmend.compare import definition
from tokmend.core import folders
from tokmend.core.folders import GGUF, TOKENIZER, blob_id
from tokmend.core.patches import Change
from tokmend.core.text import printable, shared_length, shorten
from tokmend.jsonedit.pointers import JsonPath, to_pointer
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.formats.gguf.adapter import gguf_vocab
from tokmend.tokenizer.formats.gguf.vocab import MERGES, TOKENS, Vocab
from tokmend.tokenizer.formats.tokenizer_json import tokenizer_vocabulary
from tokmend.tokenizer.tokens import assigned_ids, pipeline_added_tokens

_LONGEST_VALUE = 200
_SLOW_FILES = (folders.VOCAB_JSON, folders.VOCAB_TXT, folders.MERGES_TXT, folders.TEKKEN)


def pipeline_changes(old: Bundle, new: Bundle) -> Iterator[Change]:
    if old.has(TOKENIZER) != new.has(TOKENIZER):
        sides = ("present" if each.has(TOKENIZER) else None for each in (old, new))
        yield Change(TOKENIZER, "", next(sides), next(sides))
    elif old.has(TOKENIZER) and old.content_id(TOKENIZER) != new.content_id(TOKENIZER):
        yield from _changes(TOKENIZER, (), *map(definition.pipeline_of, (old, new)))
        yield from _merge_changes(*map(definition.merges_of, (old, new)))
        yield from _score_changes(*map(definition.scores_of, (old, new)))
        yield from _membership_changes(old, new)
        flags = (definition.added_token_flags(pipeline_added_tokens(each)) for each in (old, new))
        yield from _flag_changes(TOKENIZER, "added_tokens", *flags)


def folder_changes(old: Bundle, new: Bundle) -> Iterator[Change]:
    """In the files beside tokenizer.json."""

    def compare(file: str, read: Callable[[Bundle], Any]) -> list[Change]:
        return list(_changes(file, (), read(old), read(new)))

    yield from compare(folders.TOKENIZER_CONFIG, definition.settings_of)
    in_pipeline = [definition.added_token_flags(pipeline_added_tokens(b)) for b in (old, new)]
    if (flags := [definition.flags_of(each) for each in (old, new)]) != in_pipeline:
        yield from _flag_changes(folders.TOKENIZER_CONFIG, "added_tokens_decoder", *flags)
    # A tokenizer that is saved without its model says nothing about the model's ids.
    if old.config.exists and new.config.exists:
        yield from compare(folders.MODEL_CONFIG, definition.model_ids_of)
    sides = (old, new)
    if any(each.generation_config.exists for each in sides) and all(
        each.generation_config.exists or each.config.exists for each in sides
    ):
        yield from compare(folders.GENERATION_CONFIG, definition.generation_ids_of)
    for name in filter(new.has, old.names()):
        if (name in _SLOW_FILES or folders.is_sentencepiece(name)) and not _same(old, new, name):
            before, after = (f"content {each.content_id(name)[:12]}" for each in sides)
            yield Change(name, "", before, after)


def gguf_changes(old: Bundle, new: Bundle) -> Iterator[Change]:
    """Between two GGUF files by their keys, and else in what another format has too."""
    both = old.has(GGUF) and new.has(GGUF)
    file = (new if new.has(GGUF) else old).folder.path_of(GGUF)
    if both:
        was, now = gguf_vocab(old), gguf_vocab(new)
        for key in {**was.values, **now.values}:
            if was.values.get(key) != now.values.get(key) and key not in (TOKENS, MERGES):
                yield from _key_changes(file, key, was, now)
    elif not (new if old.has(GGUF) else old).is_lone_file:
        yield from _changes(file, (), *definition.shared_settings(old, new))
    if both or (main_format(old).merges() and main_format(new).merges()):
        for change in _merge_changes(*map(definition.merges_of, (old, new))):
            yield replace(change, file=file, pointer=f"/{MERGES}")


def _key_changes(file: str, key: str, old: Vocab, new: Vocab) -> Iterator[Change]:
    was, now = old.stored(key), new.stored(key)
    if was == now:
        yield _change(file, (key,), old.values[key].type_name, new.values[key].type_name)
    elif isinstance(was, list) and isinstance(now, list):
        apart = [(i, a, b) for i, (a, b) in enumerate(zip_longest(was, now)) if a != b]
        yield from (_change(file, (key, i), a, b, len(apart)) for i, a, b in apart[:1])
    else:
        sides = (f"content {blob_id(e)[:12]}" if isinstance(e, bytes) else e for e in (was, now))
        yield _change(file, (key,), next(sides), next(sides))


def _same(old: Bundle, new: Bundle, name: str) -> bool:
    def essence(bundle: Bundle) -> object:
        if name.endswith(".json"):
            return bundle.json(name).parsed.data
        if not name.endswith(".txt"):
            return bundle.content(name)
        lines = bundle.content(name).replace(b"\r\n", b"\n").removesuffix(b"\n").split(b"\n")
        return lines[1:] if lines[0].startswith(b"#version") else lines

    return old.content(name) == new.content(name) or essence(old) == essence(new)


def _changes(file: str, path: JsonPath, old: Any, new: Any) -> Iterator[Change]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict) and _is_one_kind(path, old, new):
        for key in {**old, **new}:
            yield from _changes(file, (*path, key), old.get(key), new.get(key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, sides in enumerate(zip(old, new, strict=True)):
            yield from _changes(file, (*path, index), *sides)
    else:
        yield _change(file, path, old, new)


def _is_one_kind(path: JsonPath, old: dict[str, Any], new: dict[str, Any]) -> bool:
    return not path or old.get("type") == new.get("type")


def _change(file: str, path: JsonPath, old: Any, new: Any, count: int = 1) -> Change:
    texts = [json.dumps(each, ensure_ascii=False) for each in (old, new)]
    # Long values are shown from just before the place where they part.
    start = max(0, shared_length(*texts) - 40) if max(map(len, texts)) > _LONGEST_VALUE else 0
    before, after = (
        None if value is None else printable(shorten("…" * bool(start) + t[start:], _LONGEST_VALUE))
        for value, t in zip((old, new), texts, strict=True)
    )
    return Change(file, printable(to_pointer(path)), before, after, count)


def _flag_changes(
    file: str, key: str, old: dict[str, list[str]], new: dict[str, list[str]]
) -> Iterator[Change]:

    if changed := [token for token in {**old, **new} if old.get(token) != new.get(token)]:
        sides = (
            {changed[0]: each[changed[0]]} if changed[0] in each else None for each in (old, new)
        )
        yield _change(file, (key,), next(sides), next(sides), len(changed))


def _membership_changes(old: Bundle, new: Bundle) -> Iterator[Change]:
    """An added token that enters or leaves the model's vocabulary changes `vocab_size`."""
    was, now = tokenizer_vocabulary(old).ids, tokenizer_vocabulary(new).ids
    kept = filter(assigned_ids(new).__contains__, assigned_ids(old))
    if moved := [token for token in kept if (token in was) != (token in now)]:
        path = ("model", "vocab", moved[0])
        yield _change(TOKENIZER, path, was.get(moved[0]), now.get(moved[0]), len(moved))


def _merge_changes(old: list[tuple[str, ...]], new: list[tuple[str, ...]]) -> Iterator[Change]:
    path, had, has = ("model", "merges"), set(old), set(new)
    if removed := [merge for merge in old if merge not in has]:
        yield _change(TOKENIZER, path, removed[0], None, len(removed))
    if added := [merge for merge in new if merge not in had]:
        yield _change(TOKENIZER, path, None, added[0], len(added))
    kept = zip(filter(has.__contains__, old), filter(had.__contains__, new), strict=False)
    if moved := [sides for sides in kept if sides[0] != sides[1]]:
        yield _change(TOKENIZER, path, *moved[0], len(moved))


def _score_changes(old: dict[str, float], new: dict[str, float]) -> Iterator[Change]:
    # Saving a file can move a score's last digits.
    changed = [p for p in old if p in new and not math.isclose(old[p], new[p], rel_tol=1e-9)]
    if changed:
        piece = changed[0]
        sides = [piece, old[piece]], [piece, new[piece]]
        yield _change(TOKENIZER, ("model", "vocab"), *sides, len(changed))
