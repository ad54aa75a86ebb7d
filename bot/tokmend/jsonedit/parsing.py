"""Parse JSON as strictly as the loaders do, and say what is wrong when it does not parse."""

import codecs
import gc
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from tokmend.core.encodings import is_utf16, recoded_from_utf16
from tokmend.jsonedit.pointers import JsonPath
from tokmend.jsonedit.spans import JsonSpans, Member

_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = re.compile(_STRING + rb"|(//[^\r\n]*|/\*.*?(?:\*/|\Z))", re.S)
_TRAILING_COMMA = re.compile(_STRING + rb"|[\[{:,]\s*+,|(,)(?=\s*+[\]}])", re.S)
_CONSTANT = re.compile(_STRING + rb"|(NaN|-?Infinity)", re.S)
_LONE_SURROGATE = re.compile(
    rb"\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)|\\.", re.S | re.IGNORECASE
)
_ESCAPED_COLON = re.compile(rb"\\u003[aA]")

Replacement = tuple[int, int, bytes]


@dataclass(frozen=True)
class JsonFlaw:
    # Completes "tokenizer.json ...".
    description: str
    offset: int
    # Python's json module, and so transformers, reads the file all the same.
    python_accepts: bool = False
    # What makes the file valid without touching any value, if anything does.
    repair: tuple[Replacement, ...] = ()


@dataclass(frozen=True)
class RepeatedKey:
    path: JsonPath
    offset: int


@dataclass(frozen=True)
class ParsedJson:
    data: Any = None
    flaw: JsonFlaw | None = None
    repeated: tuple[RepeatedKey, ...] = ()


def parse_json(content: bytes) -> ParsedJson:
    collecting = gc.isenabled()
    gc.disable()  # Parsing makes no cycles, and collections would take a third of the time.
    try:
        return _parse(content)
    except RecursionError:
        return ParsedJson(flaw=JsonFlaw("is nested too deeply", 0))
    finally:
        if collecting:
            gc.enable()


def _parse(content: bytes) -> ParsedJson:
    try:
        data = msgspec.json.decode(content)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return _diagnose(content)
    # A repeated key takes its colon with it when it is dropped; this is far quicker than a hook.
    colons = content.count(b":") + len(_ESCAPED_COLON.findall(content))
    if colons == msgspec.json.encode(data).count(b":"):
        return ParsedJson(data)
    return ParsedJson(data, repeated=_repeated_keys(content))


def _repeated_keys(content: bytes) -> tuple[RepeatedKey, ...]:
    spans = JsonSpans(content)

    def visit(container: Member, path: JsonPath) -> Iterator[RepeatedKey]:
        seen = set()
        for member in spans.members(container):
            if member.key in seen:
                yield RepeatedKey((*path, member.key), member.start)
            seen.add(member.key)
            value = member.value_start
            if spans.text[value] in "[{" and spans.text.find("{", value, spans.end(member)) >= 0:
                yield from visit(member, (*path, member.key))

    return tuple(visit(spans.root, ()))


def _diagnose(content: bytes) -> ParsedJson:
    if not content.strip():
        return ParsedJson(flaw=JsonFlaw("is empty", 0))
    if is_utf16(content):
        return ParsedJson(flaw=_utf16_flaw(content))
    try:
        data = json.loads(content.decode())
    except UnicodeDecodeError as error:
        byte = content[error.start]
        return ParsedJson(flaw=JsonFlaw(f"is not UTF-8 (byte 0x{byte:02X})", error.start))
    except json.JSONDecodeError:
        return ParsedJson(flaw=_syntax_flaw(content))
    except ValueError:
        return ParsedJson(flaw=JsonFlaw("holds a number that is too long to read", 0))
    return ParsedJson(data, _python_only_flaw(content), _repeated_keys(content))


def _python_only_flaw(content: bytes) -> JsonFlaw:
    for start, end in _matches(_CONSTANT, content):
        return JsonFlaw(f"holds {content[start:end].decode()}, which JSON lacks", start, True)
    for start, end in _matches(_LONE_SURROGATE, content):
        return JsonFlaw(f"holds half a surrogate pair, {content[start:end].decode()}", start, True)
    return JsonFlaw("holds a number that is out of range", 0, True)


def _utf16_flaw(content: bytes) -> JsonFlaw:
    recoded = recoded_from_utf16(content)
    repair = ((0, len(content), recoded),) if recoded and _parse(recoded).data is not None else ()
    return JsonFlaw("is UTF-16, not UTF-8", 0, repair=repair)


def _syntax_flaw(content: bytes) -> JsonFlaw:
    """Blank out what editors add and JSON forbids; if the rest parses, that is the repair."""
    blanked, extras = bytearray(content), []

    def blank(spans: list[tuple[int, int]], description: str) -> None:
        for start, end in spans:
            blanked[start:end] = b" " * (end - start)
            extras.append((start, end, description))

    if content.startswith(codecs.BOM_UTF8):
        blank([(0, len(codecs.BOM_UTF8))], "starts with a byte order mark")
    comments = _matches(_COMMENT, content)
    # An unclosed comment may have swallowed data, so it is left to fail below.
    closed = [
        (a, b) for a, b in comments if content[a + 1] == ord("/") or content[b - 2 : b] == b"*/"
    ]
    blank(closed, "holds a comment")
    blank(list(_matches(_TRAILING_COMMA, bytes(blanked))), "holds a trailing comma")
    text = blanked.decode()
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return _unrepairable(text, error)
    except ValueError:
        return JsonFlaw("holds a number that is too long to read", 0)
    extras.sort()
    repair = tuple((start, end, b"") for start, end, _ in extras)
    return JsonFlaw(extras[0][2], extras[0][0], repair=repair)


def _unrepairable(text: str, error: json.JSONDecodeError) -> JsonFlaw:
    if error.msg.startswith("Unterminated string") or not text[error.pos :].strip():
        description = "is cut short"
    elif error.msg == "Extra data":
        description = "goes on after the document's end"
    else:
        reason = error.msg.removesuffix(" at")
        description = f"is not valid JSON: {reason[0].lower()}{reason[1:]}"
    return JsonFlaw(description, len(text[: error.pos].encode()))


def _matches(pattern: re.Pattern[bytes], content: bytes) -> Iterator[tuple[int, int]]:
    """The spans of the pattern's group; its other branches only step over text."""
    return (match.span(1) for match in pattern.finditer(content) if match[1])
