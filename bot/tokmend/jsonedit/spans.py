"""Find the bytes of a value in a valid JSON document."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from tokmend.jsonedit.pointers import JsonPath

_SPACE = re.compile(r"[ \t\r\n]*")
_KEY = re.compile(r'("(?:[^"\\]++|\\.)*+")[ \t\r\n]*:[ \t\r\n]*')
_SEPARATOR = re.compile(r"[ \t\r\n]*,?[ \t\r\n]*")
# Numbers stay text: only their extent matters, and Python refuses very long integers.
_scan_value = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode
_split_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


@dataclass(slots=True)
class Member:
    """An entry of an object or array. For an array item, the first three offsets are equal."""

    key: str | int
    start: int
    key_end: int
    value_start: int


class JsonSpans:
    def __init__(self, content: bytes) -> None:
        # In Latin-1 each byte is a character, so offsets in the text are offsets in the file.
        self.text, self._content = content.decode("latin-1"), memoryview(content)
        start = self._skip(_SPACE, 0)
        self.root = Member("", start, start, start)
        self._ends: dict[int, int] = {}
        self._members: dict[int, list[Member]] = {}
        self._by_key: dict[int, dict[str | int, Member]] = {}

    def end(self, member: Member) -> int:
        if member.value_start not in self._ends:
            self._ends[member.value_start] = _scan_value(self.text, member.value_start)[1]
        return self._ends[member.value_start]

    def members(self, container: Member) -> list[Member]:
        if container.value_start not in self._members:
            self._members[container.value_start] = list(self._walk(container))
        return self._members[container.value_start]

    def find(self, path: JsonPath) -> Member | None:
        """The member at `path`; of a repeated key the last, which is the one loaders use."""
        member = self.root
        for step in path:
            if member.value_start not in self._by_key:
                self._by_key[member.value_start] = {
                    child.key: child for child in self.members(member)
                }
            if (found := self._by_key[member.value_start].get(step)) is None:
                return None
            member = found
        return member

    def nearest(self, path: JsonPath) -> Member:
        """The member at `path` or its closest ancestor, reading no further than it has to."""
        member = self.root
        for step in path:
            if (found := next((m for m in self._walk(member) if m.key == step), None)) is None:
                break
            member = found
        return member

    def _walk(self, container: Member) -> Iterator[Member]:
        text, opening = self.text, self.text[container.value_start]
        if opening not in "[{":
            return
        position, index = self._skip(_SPACE, container.value_start + 1), 0
        values: dict[str, msgspec.Raw] | None = None
        while text[position] not in "]}":
            if opening == "[":
                member = Member(index, position, position, position)
            else:
                key = _KEY.match(text, position)
                assert key, "the document was parsed before"
                member = Member(_decode_key(key[1]), position, key.end(1), key.end())
                if text[member.value_start] in "[{":
                    values = self._raw_values(container) if values is None else values
                    self._note_end(member, values.get(str(member.key)))
            yield member
            position, index = self._skip(_SEPARATOR, self.end(member)), index + 1
        self._ends[container.value_start] = position + 1

    def _raw_values(self, container: Member) -> dict[str, msgspec.Raw]:
        """Find an object's values without parsing them, which is far quicker for a vocabulary."""
        end = len(self.text) if container is self.root else self._ends.get(container.value_start, 0)
        with suppress(ValueError, RecursionError):
            return _split_object(self._content[container.value_start : end])
        return {}

    def _note_end(self, member: Member, value: msgspec.Raw | None) -> None:
        # Of a repeated key, the value may be another member's.
        if value and self.text.startswith(str(value, "latin-1"), member.value_start):
            self._ends[member.value_start] = member.value_start + len(value)

    def _skip(self, pattern: re.Pattern[str], position: int) -> int:
        match = pattern.match(self.text, position)
        return match.end() if match else position


def _decode_key(quoted: str) -> str:
    text = quoted.encode("latin-1").decode()
    return str(json.loads(text)) if "\\" in text else text[1:-1]


def line_and_column(content: bytes, offset: int) -> tuple[int, int]:
    """Both count from 1, the column in characters."""
    line_start = content.rfind(b"\n", 0, offset) + 1
    column = len(content[line_start:offset].decode(errors="replace")) + 1
    return content.count(b"\n", 0, offset) + 1, column
