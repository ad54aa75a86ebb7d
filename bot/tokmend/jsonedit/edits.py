"""Edits as data, and their application. Bytes outside an edit are never rewritten."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.core.patches import Change
from tokmend.jsonedit.parsing import Replacement
from tokmend.jsonedit.pointers import JsonPath


@dataclass(frozen=True, slots=True)
class SetValue:
    """Replace a value, or add a key to an existing object. An absent file is created."""

    file: str
    path: JsonPath
    value: Any


@dataclass(frozen=True, slots=True)
class RemoveValue:
    file: str
    path: JsonPath


@dataclass(frozen=True, slots=True)
class AppendItem:
    """Add an item to the end of the array at `path`."""

    file: str
    path: JsonPath
    value: Any


@dataclass(frozen=True, slots=True)
class RenameKey:
    file: str
    path: JsonPath
    new_key: str


@dataclass(frozen=True, slots=True)
class Splice:
    """Replace a range of bytes, in any kind of file."""

    file: str
    start: int
    end: int
    content: bytes


@dataclass(frozen=True, slots=True)
class WriteFile:
    """Create a file, or replace one that has no layout to keep."""

    file: str
    content: bytes
    # What differs in the file, where its bytes say nothing to a reader.
    changes: tuple[Change, ...] = ()


JsonEdit = SetValue | RemoveValue | AppendItem | RenameKey
Edit = JsonEdit | Splice | WriteFile


def by_key(edits: Iterable[Any], key: Callable[[Any], Any]) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for edit in edits:
        groups[key(edit)].append(edit)
    return groups


def splice(name: str, content: bytes, replacements: Iterable[Replacement]) -> bytes:
    pieces, position = [], 0
    for start, end, replacement in sorted(replacements, key=lambda splice: splice[:2]):
        if start < position:
            raise RefusedError(f"two edits overlap in {name}")
        pieces += [content[position:start], replacement]
        position = end
    return b"".join([*pieces, content[position:]])
