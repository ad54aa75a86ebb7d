"""The changes that the search for a cause tries on a copy of a tokenizer."""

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
# Every library reads it, and no probe text holds it.
_IDLE_PATTERN = {"String": "\ue000"}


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
        if self.removes:
            return RemoveValue(self.file, self.path)
        return SetValue(self.file, self.path, self.value)


def edits_of(bundle: Bundle, resets: Sequence[Reset]) -> list[Edit]:
    """Turn resets into edits. The generic class also gets the settings that the old one assumed."""
    own = [reset for reset in resets if reset.value != GENERIC]
    places = {(reset.file, reset.path) for reset in own}
    assumed = generic_edits(bundle) if len(own) < len(resets) else []
    kept = [edit for edit in assumed if (edit.file, edit.path) not in places]
    return [*(reset.edit for reset in own), *kept]


def with_resets(bundle: Bundle, resets: Sequence[Reset]) -> Bundle:
    """Make the changes on a copy. Raises RefusedError if they overlap."""
    gone = {reset.file for reset in resets if not reset.path}
    in_files = [reset for reset in resets if reset.file not in gone]
    edited = apply_edits(bundle, edits_of(bundle, in_files))
    if not gone:
        return edited
    files = {name: ref for name, ref in bundle.folder.files.items() if name not in gone}
    changed = {name: content for name, content in edited.changed.items() if name not in gone}
    return Bundle(replace(bundle.folder, files=files), bundle.options, changed)


def suspects(bundle: Bundle, read: Sequence[str], error: str) -> Iterator[list[Reset]]:
    """Yield sets of changes that may remove the cause, the likeliest and the mildest first.

    `read` are the files that the loader reads, and `error` is its message, if it failed.
    """
    configs = _configs(bundle, read)
    if not error:
        # A config.json that loads only picks the class, and each fine-tune has its own.
        configs = [name for name in configs if name != folders.MODEL_CONFIG]
    keys_by_file = [list(_key_removals(bundle, name)) for name in configs]
    every_key = [reset for removals in keys_by_file for reset in removals]
    yield [reset for name in configs for reset in _retypings(bundle, name)]
    yield [reset for reset in every_key if _is_named(reset.path[0], error)]
    yield every_key
    # Taking all away can do harm of its own.
    yield from keys_by_file
    classes = list(_class_changes(bundle)) if set(read) & set(_CONFIGS) else []
    yield from ([reset] for reset in classes)
    step_removals = list(_step_removals(bundle)) if folders.TOKENIZER in read else []
    yield step_removals
    yield from ([Reset(name)] for name in read if name != folders.TOKENIZER)
    yield [*classes[:1], *every_key, *step_removals]
    yield from ([reset] for reset in every_key)


def renumberings(bundle: Bundle, read: Sequence[str], error: str) -> Iterator[Reset]:
    """Write each number that an error names in another type, such as `5.0` for `5`."""
    for name in _configs(bundle, read):
        for path, value in islice(_values(bundle.json(name).data), _MOST_VALUES):
            if _is_named(path[-1], error) and type(value) in (int, float) and abs(value) < 2**53:
                kinds = (kind for kind in (float, int, bool) if kind is not type(value))
                yield from (
                    Reset(name, path, kind(value)) for kind in kinds if kind(value) == value
                )


def member_removals(bundle: Bundle, reset: Reset) -> list[Reset]:
    """Split the removal of a table or a list in a config into the removals of its members."""
    if reset.file not in _CONFIGS or not (reset.removes and bundle.json(reset.file).readable):
        return []
    if len(reset.path) >= _DEEPEST:
        return []
    members = _members(bundle.json(reset.file).get(*reset.path))
    return [Reset(reset.file, (*reset.path, key)) for key, _ in members]


def milder(bundle: Bundle, reset: Reset) -> list[Reset]:
    """List smaller changes that may do what a removal does.

    A list of one item becomes that item. A step of tokenizer.json stays, with one value changed.
    """
    if not reset.path or not (reset.removes or reset.value is None):
        return []
    value = bundle.json(reset.file).get(*reset.path)
    if reset.file != folders.TOKENIZER:
        item = unwrapped(value)
        return [Reset(reset.file, reset.path, item[0])] if item else []
    options = _members(value) if isinstance(value, dict) else []
    return [
        Reset(reset.file, (*reset.path, key), _IDLE_PATTERN if key == "pattern" else not option)
        for key, option in options
        if key == "pattern" or isinstance(option, bool)
    ]


def _configs(bundle: Bundle, read: Sequence[str]) -> list[str]:
    return [name for name in _CONFIGS if name in read and bundle.json(name).readable]


def _is_named(key: str | int, error: str) -> bool:
    return len(str(key)) > 3 and str(key) in error


def _members(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list) else []


def _values(value: Any, path: JsonPath = ()) -> Iterator[tuple[JsonPath, Any]]:
    """Walk a config, each value before those inside it."""
    for key, member in _members(value) if len(path) < _DEEPEST else ():
        yield (*path, key), member
        yield from _values(member, (*path, key))


def _key_removals(bundle: Bundle, name: str) -> Iterator[Reset]:
    """Tables come last: without one, a loader may read another file and hide the cause."""
    items = sorted(bundle.json(name).data.items(), key=lambda item: len(_members(item[1])) > 1)
    return (Reset(name, (key,)) for key, value in items if not (value and key in _CLASS_KEYS))


def _retypings(bundle: Bundle, name: str) -> Iterator[Reset]:
    replaced: JsonPath | None = None
    for path, value in islice(_values(bundle.json(name).data), _MOST_VALUES):
        is_inside = replaced is not None and path[: len(replaced)] == replaced
        if not is_inside and (meant := retyped(bundle, name, path, value)):
            replaced = path
            yield Reset(name, path, meant[0])


def _class_changes(bundle: Bundle) -> Iterator[Reset]:
    config, model = bundle.tokenizer_config, bundle.config
    if bundle.has(folders.TOKENIZER) and (config.readable or not config.exists):
        place = class_place(bundle) if class_name(bundle) else (config.name, ("tokenizer_class",))
        yield Reset(*place, GENERIC)
    for file in (config, model):
        held = (key for key in _CLASS_KEYS if file.readable and file.has(key))
        yield from (Reset(file.name, (key,)) for key in held)


def _step_removals(bundle: Bundle) -> Iterator[Reset]:
    if not bundle.tokenizer.readable:
        return
    for component in SEQUENCE_KEYS:
        for path, _ in steps(bundle, component):
            is_only_step = len(path) == 1
            yield Reset(folders.TOKENIZER, path, None if is_only_step else _REMOVED)
    saved = (key for key in ("truncation", "padding") if bundle.tokenizer.get(key))
    yield from (Reset(folders.TOKENIZER, (key,), None) for key in saved)
