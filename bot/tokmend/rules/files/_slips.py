"""Slips of the hand in a JSON file that can be read in only one way."""

import re

from tokmend.jsonedit.edits import splice
from tokmend.jsonedit.parsing import Replacement, parse_json

_STRING = rb'"(?:[^"\\]++|\\.)*+"'
# The end of a value. Strings are matched whole, so that nothing inside one is taken for a slip.
_VALUE_END = re.compile(_STRING + rb"?|[\]}]|[\w.]++", re.S)
_KEY_ON_NEXT_LINE = re.compile(rb"[ \t\r]*+\n\s*+" + _STRING + rb"\s*+:")
_PYTHON_WORDS = {b"True": b"true", b"False": b"false", b"None": b"null"}
# People edit configs by hand, and not vocabularies.
_LARGEST = 2**20


def slip_repair(content: bytes) -> tuple[Replacement, ...]:
    """Empty unless it makes the file valid."""
    repair: list[Replacement] = []
    for value in _VALUE_END.finditer(content if len(content) <= _LARGEST else b""):
        right = _PYTHON_WORDS.get(value[0], value[0])
        if _KEY_ON_NEXT_LINE.match(content, value.end()):
            right += b","
        if right != value[0]:
            repair.append((*value.span(), right))
    if not repair or parse_json(splice("", content, repair)).flaw:
        return ()
    return tuple(repair)
