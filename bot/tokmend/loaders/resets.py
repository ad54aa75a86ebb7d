"""What the search for a cause may take away from a tokenizer, or put another way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from msgspec.structs import replace

from tokmend.core import folders
from tokmend.jsonedit.edits import Edit, RemoveValue, SetValue
from tokmend.jsonedit.pointers import JsonPath
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import GENERIC, class_name, class_place
from tokmend.tokenizer.config_values import retyped, unwrapped
from tokmend.tokenizer.declaring import generic_edits
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.steps import SEQUENCE_KEYS, steps

_CONFIGS = (
    folders.TOKENIZER_CONFIG,
    folders.SPECIAL_TOKENS_MAP,
    folders.ADDED_TOKENS,
    folders.MODEL_CONFIG,
)
# Without these, transformers picks another class or none.
_CLASS_KEYS = ("tokenizer_class", "model_type", "auto_map")
_DEEPEST = 4
_MOST_VALUES = 50_000
_REMOVED: Any = object()


@dataclass(frozen=True)
class Reset:
    """A value that is removed or replaced. With an empty path, the whole file is removed."""

    file: str
    path: JsonPath = ()
    value: Any = field(default=_REMOVED)

    @property
    def removes(self) -> bool:
        return self.value is _REMOVED

    @property
    def edit(self) -> Edit:
        return (
            RemoveValue(self.file, self.path)
            if self.removes
            else SetValue(self.file, self.path, self.value)
        )


def edits_of(bundle: Bundle, resets: Sequence[Reset]) -> list[Edit]:
    """The generic class is also told the tokens and settings that the old one assumed."""
    own = [each for each in resets if each.value != GENERIC]
    places = {(each.file, each.path) for each in own}
    told = generic_edits(bundle) if len(own) < len(resets) else []
    return [*(e.edit for e in own), *(e for e in told if (e.file, e.path) not in places)]


def with_resets(bundle: Bundle, resets: Sequence[Reset]) -> Bundle:
    """Raises RefusedError if they overlap."""
    gone = {each.file for each in resets if not each.path}
    edited = apply_edits(bundle, edits_of(bundle, [e for e in resets if e.file not in gone]))
    if not gone:
        return edited
    files = {name: ref for name, ref in bundle.folder.files.items() if name not in gone}
    changed = {name: content for name, content in edited.changed.items() if name not in gone}
    return Bundle(replace(bundle.folder, files=files), bundle.options, changed)


def suspects(bundle: Bundle, read: Sequence[str], error: str) -> Iterator[list[Reset]]:
    """Sets that may hold the cause, the likeliest and the mildest first.

    `read` are the files that the loader reads, and `error` is its message, if it failed.
    """
    configs = [name for name in _CONFIGS if name in read and bundle.json(name).readable]
    if not error:
        # A config.json that loads only picks the class, and each fine-tune has its own.
        configs = [name for name in configs if name != folders.MODEL_CONFIG]
    keys = [list(_keys(bundle, name)) for name in configs]
    every_key = [each for group in keys for each in group]
    yield [each for name in configs for each in _retypings(bundle, name)]
    yield [each for each in every_key if len(str(each.path[0])) > 3 and str(each.path[0]) in error]
    yield every_key
    # Taking all away can do harm of its own.
    yield from keys
    named = list(_classes(bundle)) if set(read) & set(_CONFIGS) else []
    yield from ([each] for each in named)
    own_steps = list(_steps(bundle)) if folders.TOKENIZER in read else []
    yield own_steps
    yield from ([Reset(name)] for name in read if name != folders.TOKENIZER)
    yield [*named[:1], *every_key, *own_steps]
    yield from ([each] for each in every_key)


def parts_of(bundle: Bundle, reset: Reset) -> list[Reset]:
    """Removals of each member of what is removed."""
    is_table = reset.path or (reset.file in _CONFIGS and bundle.json(reset.file).readable)
    if not (reset.removes and is_table) or len(reset.path) >= _DEEPEST:
        return []
    members = _members(bundle.json(reset.file).get(*reset.path))
    return [Reset(reset.file, (*reset.path, key)) for key, _ in members]


def milder(bundle: Bundle, reset: Reset) -> Reset | None:
    """In place of a removal, the item of a list that should not have been one."""
    item = reset.removes and reset.path and unwrapped(bundle.json(reset.file).get(*reset.path))
    return Reset(reset.file, reset.path, item[0]) if item else None


def _members(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list) else []


def _keys(bundle: Bundle, name: str) -> Iterator[Reset]:
    """Tables come last: without one, a loader may read another file and hide the cause."""
    items = sorted(bundle.json(name).data.items(), key=lambda item: len(_members(item[1])) > 1)
    return (Reset(name, (key,)) for key, value in items if not (value and key in _CLASS_KEYS))


def _retypings(bundle: Bundle, name: str) -> Iterator[Reset]:
    def within(path: JsonPath, value: Any) -> Iterator[Reset | None]:
        if path and (meant := retyped(bundle, name, path, value)):
            yield Reset(name, path, meant[0])
        elif len(path) < _DEEPEST:
            yield None
            for key, member in _members(value):
                yield from within((*path, key), member)

    return filter(None, islice(within((), bundle.json(name).data), _MOST_VALUES))


def _classes(bundle: Bundle) -> Iterator[Reset]:
    key = ("tokenizer_class",)
    config, model = bundle.tokenizer_config, bundle.config
    if bundle.has(folders.TOKENIZER) and (config.readable or not config.exists):
        place = class_place(bundle) if class_name(bundle) else (config.name, key)
        yield Reset(*place, GENERIC)
    for file in (config, model):
        held = (each for each in _CLASS_KEYS if file.readable and file.has(each))
        yield from (Reset(file.name, (each,)) for each in held)


def _steps(bundle: Bundle) -> Iterator[Reset]:
    if not bundle.tokenizer.readable:
        return
    for component in SEQUENCE_KEYS:
        for path, _ in steps(bundle, component):
            whole = len(path) == 1
            yield Reset(folders.TOKENIZER, path, None if whole else _REMOVED)
    saved = (key for key in ("truncation", "padding") if bundle.tokenizer.get(key))
    yield from (Reset(folders.TOKENIZER, (key,), None) for key in saved)
