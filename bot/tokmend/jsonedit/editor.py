"""Turn edits of JSON values into byte replacements, in the file's own style."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.jsonedit.edits import AppendItem, JsonEdit, RemoveValue, RenameKey, SetValue
from tokmend.jsonedit.parsing import Replacement
from tokmend.jsonedit.pointers import JsonPath, to_pointer
from tokmend.jsonedit.spans import JsonSpans, Member

_SURROGATE = re.compile("[\ud800-\udfff]")
_NEWLINE_INDENT = re.compile(r"(\r?\n)([ \t]*)\Z")
# One fix can add a whole vocabulary, and `json.dumps` would make an encoder for each entry.
_encoder = lru_cache(16)(json.JSONEncoder)

Additions = list[tuple[str | None, Any]]


class JsonEditor:
    """Every path refers to the document as it is before any of the edits."""

    def __init__(self, content: bytes) -> None:
        self._spans = spans = JsonSpans(content)
        self._text = text = spans.text
        self._ascii = content.isascii() and b"\\u" in content
        first = next(iter(spans.members(spans.root)), None)
        layout = _NEWLINE_INDENT.search(self._space_before(first)) if first else None
        # An empty document has no style to follow, so it gets that of transformers.
        self._newline, self._indent = layout.groups() if layout else ("" if first else "\n", "  ")
        keyed = first and isinstance(first.key, str)
        self._colon = text[first.key_end : first.value_start] if first and keyed else ": "
        self._comma = ", " if self._colon.endswith(" ") else ","

    def replacements(self, edits: Iterable[JsonEdit]) -> Iterator[Replacement]:
        removed: dict[JsonPath, set[str | int]] = defaultdict(set)
        added: dict[JsonPath, Additions] = defaultdict(list)
        for edit in edits:
            match edit:
                case SetValue() if member := self._spans.find(edit.path):
                    value = self._render(edit.value, member, self._space_before(member))
                    yield member.value_start, self._spans.end(member), value.encode()
                case SetValue():
                    added[edit.path[:-1]].append((str(edit.path[-1]), edit.value))
                case AppendItem():
                    added[edit.path].append((None, edit.value))
                case RemoveValue() if self._existing(edit.path):
                    removed[edit.path[:-1]].add(edit.path[-1])
                case RenameKey():
                    member = self._existing(edit.path)
                    yield member.start, member.key_end, self._inline(edit.new_key).encode()
        for path in {**removed, **added}:
            yield from self._reshape(path, removed[path], added[path])

    def _existing(self, path: JsonPath) -> Member:
        if (member := self._spans.find(path)) is None:
            raise RefusedError(f"there is no {to_pointer(path)} to edit")
        return member

    def _reshape(
        self, path: JsonPath, removed: set[str | int], added: Additions
    ) -> Iterator[Replacement]:
        container = self._existing(path)
        opening = self._text[container.value_start]
        if any(opening != ("[" if key is None else "{") for key, _ in added):
            raise RefusedError(f"{to_pointer(path) or 'the document'} has the wrong type to add to")
        members = self._spans.members(container)
        kept = [index for index, member in enumerate(members) if member.key not in removed]
        if not kept:
            fresh = dict(added) if opening == "{" else [value for _, value in added]
            value = self._render(fresh, None, self._space_before(container), root=not path)
            yield container.value_start, self._spans.end(container), value.encode()
            return
        for index in range(kept[-1]):
            if members[index].key in removed:
                yield members[index].start, members[index + 1].start, b""
        tail = "".join(self._entry(members, key, value) for key, value in added)
        yield self._spans.end(members[kept[-1]]), self._spans.end(members[-1]), tail.encode()

    def _entry(self, siblings: list[Member], key: str | None, value: Any) -> str:
        last = siblings[-1]
        space = self._space_before(last)
        comma = f",{space}" if space or len(siblings) > 1 else self._comma
        colon = self._text[last.key_end : last.value_start]
        label = "" if key is None else self._inline(key) + colon
        return comma + label + self._render(value, last if key is None else None, space)

    def _render(self, value: Any, like: Member | None, space: str, root: bool = False) -> str:
        """`space` is what precedes the value's key; `like` is a value whose layout to copy."""
        layout = _NEWLINE_INDENT.search(space)
        if not (self._newline and (layout or root) and self._wants_lines(value, like)):
            return self._inline(value)
        lines = self._dump(value, indent=self._indent, separators=(",", self._colon))
        return lines.replace("\n", layout[0] if layout else self._newline)

    def _wants_lines(self, value: Any, like: Member | None) -> bool:
        if not isinstance(value, dict | list | tuple):
            return False
        if like and self._text[like.value_start] in "[{":
            old = self._text[like.value_start : self._spans.end(like)]
            if len(old) > 2:
                return "\n" in old
        return isinstance(value, dict) or len(value) > 2 or any(isinstance(v, dict) for v in value)

    def _inline(self, value: Any) -> str:
        return self._dump(value, separators=(self._comma, self._colon))

    def _dump(self, value: Any, **layout: Any) -> str:
        text = _encoder(ensure_ascii=self._ascii, **layout).encode(value)
        return _SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", text)

    def _space_before(self, member: Member) -> str:
        start = member.start
        while start and self._text[start - 1] in " \t\r\n":
            start -= 1
        return self._text[start : member.start]
