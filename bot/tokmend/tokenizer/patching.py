"""Apply edits to a bundle, and describe them for people."""

import json
import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.core.patches import Change
from tokmend.core.text import counted, printable, shared_length, shorten
from tokmend.jsonedit.edits import (
    AppendItem,
    Edit,
    RemoveValue,
    RenameKey,
    SetValue,
    Splice,
    WriteFile,
    by_key,
)
from tokmend.jsonedit.pointers import follow, to_pointer
from tokmend.jsonedit.spans import line_and_column
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats import format_of

_ABSENT = object()
_LONGEST_RUN_SHOWN = 4
_CONTEXT, _LONGEST_PASSAGE, _MOST_PASSAGES, _LONGEST_COMPARED = 40, 700, 16, 50_000


def apply_edits(bundle: Bundle, edits: Iterable[Edit]) -> Bundle:
    """Return a new bundle with the edits made. Nothing is written to disk."""
    grouped = by_key(edits, lambda edit: edit.file)
    return bundle.with_files(
        {name: _edited(bundle, name, group) for name, group in grouped.items()}
    )


def _edited(bundle: Bundle, name: str, edits: list[Edit]) -> bytes:
    if not bundle.owns(name):
        raise RefusedError(f"{name} would have to change too, and it is another folder's")
    if isinstance(edits[0], WriteFile) and len(edits) == 1:
        return edits[0].content
    if any(isinstance(edit, WriteFile) for edit in edits):
        raise RefusedError(f"two edits overlap in {name}")
    return format_of(bundle, name).edited(edits)


def describe_edits(bundle: Bundle, edits: Iterable[Edit]) -> Iterator[Change]:
    """Describe edits that `bundle` does not have yet. Many similar ones become one change."""
    for run in by_key(edits, _run_key).values():
        if isinstance(run[0], WriteFile) and run[0].changes:
            yield from run[0].changes
        elif passages := list(_passages_set(bundle, run)):
            yield from passages
        elif len(run) > _LONGEST_RUN_SHOWN:
            yield _describe(bundle, run[0], len(run))
        else:
            yield from (_describe(bundle, edit, 1) for edit in run)


def changed_passages(file: str, pointer: str, before: str, after: str) -> Iterator[Change]:
    """Describe a change within a long text, such as a template, by the lines that differ."""
    old, new = before.splitlines(), after.splitlines()
    for kind, start, end, first, last in SequenceMatcher(
        None, old, new, autojunk=False
    ).get_opcodes():
        if kind == "equal":
            continue
        removed, added = "\n".join(old[start:end]), "\n".join(new[first:last])
        # Many templates are one long line.
        head = max(shared_length(removed, added) - _CONTEXT, 0)
        tail = max(shared_length(removed[head:][::-1], added[head:][::-1]) - _CONTEXT, 0)
        sides = (
            re.sub(r"\n\s+", "\n", text[head : len(text) - tail]).strip()
            for text in (removed, added)
        )
        was, now = (printable(shorten(side, _LONGEST_PASSAGE)) or None for side in sides)
        yield Change(file, f"{pointer} line {start + 1}".lstrip(), was, now)


def _passages_set(bundle: Bundle, run: list[Edit]) -> Iterator[Change]:
    """Describe the run by passages, if it only changes a few lines of templates."""
    passages: list[Change] = []
    for edit in run:
        if (
            not isinstance(edit, SetValue)
            or not isinstance(edit.value, str)
            or "{%" not in edit.value
        ):
            return
        before = follow(format_of(bundle, edit.file).values(), edit.path, _ABSENT)
        if not isinstance(before, str) or max(len(before), len(edit.value)) > _LONGEST_COMPARED:
            return
        place = bundle.folder.path_of(edit.file), printable(to_pointer(edit.path))
        passages += changed_passages(*place, before, edit.value)
    yield from passages if len(passages) <= _MOST_PASSAGES else ()


def _run_key(edit: Edit) -> object:
    if isinstance(edit, Splice | WriteFile):
        return edit.file
    path = tuple(step for step in edit.path[:-1] if not str(step).isdigit())
    # Keys at the top of a config are unlike each other, however many there are.
    return edit.file, type(edit), path or edit.path


def _describe(bundle: Bundle, edit: Edit, count: int) -> Change:
    file = bundle.folder.path_of(edit.file)
    if isinstance(edit, WriteFile):
        old = counted(len(bundle.content(edit.file)), "byte") if bundle.has(edit.file) else None
        return Change(file, "", old, f"a file of {counted(len(edit.content), 'byte')}", count)
    if isinstance(edit, Splice):
        content = bundle.content(edit.file)
        place = f"line {line_and_column(content, edit.start)[0]}"
        return Change(
            file, place, _text(content[edit.start : edit.end]), _text(edit.content), count
        )
    before = follow(format_of(bundle, edit.file).values(), edit.path, _ABSENT)
    pointer = printable(to_pointer(edit.path))
    match edit:
        case SetValue():
            return Change(file, pointer, _value(before), _value(edit.value), count)
        case RemoveValue():
            return Change(file, pointer, _value(before), None, count)
        case AppendItem():
            return Change(file, f"{pointer}/{len(before)}", None, _value(edit.value), count)
        case RenameKey():
            names = _value(edit.path[-1]), _value(edit.new_key)
            return Change(file, pointer, *names, count, renamed=True)


def _value(value: Any) -> str | None:
    if value is _ABSENT:
        return None
    if isinstance(value, bytes):
        return counted(len(value), "byte")
    return printable(shorten(json.dumps(value, ensure_ascii=False), 400))


def _text(content: bytes) -> str | None:
    return printable(shorten(content[:800].decode(errors="replace"), 200)) or None
