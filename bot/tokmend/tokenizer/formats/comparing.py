"""Describe how two values differ, for the formats' comparisons."""

import json
from collections.abc import Iterator
from typing import Any

from tokmend.core.patches import Change
from tokmend.core.text import printable, shared_length, shorten
from tokmend.jsonedit.pointers import JsonPath, to_pointer
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.merges import Merges

_LONGEST_VALUE = 200
_FLAGS = ("special", "normalized", "lstrip", "rstrip", "single_word")


def change(file: str, path: JsonPath, old: Any, new: Any, count: int = 1) -> Change:
    """Describe one difference. A long value is shown from just before the two part."""
    texts = [json.dumps(value, ensure_ascii=False) for value in (old, new)]
    if max(map(len, texts)) > _LONGEST_VALUE and (start := shared_length(*texts) - 40) > 0:
        texts = [f"…{text[start:]}" for text in texts]
    before, after = (
        None if value is None else printable(shorten(text, _LONGEST_VALUE))
        for value, text in zip((old, new), texts, strict=True)
    )
    return Change(file, printable(to_pointer(path)), before, after, count)


def value_changes(file: str, path: JsonPath, old: Any, new: Any) -> Iterator[Change]:
    """Yield the innermost places at which two JSON values differ."""
    if old == new:
        return
    are_objects = isinstance(old, dict) and isinstance(new, dict)
    # Steps of different types share no keys, so each is shown whole.
    if are_objects and (not path or old.get("type") == new.get("type")):
        for key in {**old, **new}:
            yield from value_changes(file, (*path, key), old.get(key), new.get(key))
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, items in enumerate(zip(old, new, strict=True)):
            yield from value_changes(file, (*path, index), *items)
    else:
        yield change(file, path, old, new)


def flags_by_token(entries: list[TokenEntry]) -> dict[str, list[str]]:
    return {entry.content: list(filter(entry.flag, _FLAGS)) for entry in entries}


def flag_changes(
    file: str, key: str, old: dict[str, list[str]], new: dict[str, list[str]]
) -> Iterator[Change]:
    """Yield the first added token whose flags differ, with the count of all such tokens."""
    if changed := [token for token in {**old, **new} if old.get(token) != new.get(token)]:
        first = changed[0]
        before, after = ({first: flags[first]} if first in flags else None for flags in (old, new))
        yield change(file, (key,), before, after, len(changed))


def merge_changes(
    file: str, path: JsonPath, old: Merges | None, new: Merges | None
) -> Iterator[Change]:
    """Yield the first removed, the first added and the first moved merge, each with its count."""
    before, after = (list(merges.pairs()) if merges else [] for merges in (old, new))
    had, has = set(before), set(after)
    if removed := [merge for merge in before if merge not in has]:
        yield change(file, path, removed[0], None, len(removed))
    if added := [merge for merge in after if merge not in had]:
        yield change(file, path, None, added[0], len(added))
    kept = zip(filter(has.__contains__, before), filter(had.__contains__, after), strict=False)
    if moved := [pair for pair in kept if pair[0] != pair[1]]:
        yield change(file, path, *moved[0], len(moved))
