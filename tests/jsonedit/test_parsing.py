import json
import random

import pytest

from tokmend.jsonedit.edits import splice
from tokmend.jsonedit.parsing import parse_json
from tokmend.jsonedit.spans import line_and_column

DOCUMENT = {"a": ["x, ]", "// no", {"/* b */": '"'}], "é:": {"c": [1, 2.5, None]}, "d": "\\"}


@pytest.mark.parametrize("seed", range(40))
def test_what_editors_add_is_removed_without_changing_a_value(seed):
    chance = random.Random(seed)
    lines = json.dumps(DOCUMENT, indent=1, ensure_ascii=False).split("\n")
    for index, line in enumerate(lines[:-1]):
        comma = "," * (line[-1] not in ",[{" and chance.random() < 0.5)
        lines[index] += comma + chance.choice(["", " // it's \"so", ' /* a,\n"b" ] */'])
    content = ("\ufeff" + chance.choice(["\n", "\r\n"]).join(lines)).encode()
    assert json.loads(splice("f", content, parse_json(content).flaw.repair)) == DOCUMENT


@pytest.mark.parametrize("seed", range(10))
def test_damage_never_raises_and_never_passes_unseen(seed):
    chance = random.Random(seed)
    for _ in range(200):
        content = bytearray(json.dumps(DOCUMENT, ensure_ascii=False).encode())
        at = chance.randrange(len(content))
        content[at : at + chance.randrange(3)] = chance.choice(
            [b"", b",", b'"', b"/*", b"\xff", b"]"]
        )
        parsed = parse_json(bytes(content))
        try:
            assert parsed.data == json.loads(content.decode())
        except ValueError:
            assert parsed.flaw
            assert not parsed.flaw.python_accepts
            if parsed.flaw.repair:
                json.loads(splice("f", bytes(content), parsed.flaw.repair))


@pytest.mark.parametrize(
    ("content", "description", "place"),
    [
        (b"", "is empty", (1, 1)),
        ('{\r\n "é": 1 2}'.encode(), "is not valid JSON: expecting ',' delimiter", (2, 9)),
        (b'{"a": "caf\xe9"}', "is not UTF-8 (byte 0xE9)", (1, 11)),
        (b'{"a": 1} x', "goes on after the document's end", (1, 10)),
        (b'{"a": [1,', "is cut short", (1, 10)),
        (b'{"a": [,]}', "is not valid JSON: expecting value", (1, 8)),
        (b'{"a": 1} /* open', "goes on after the document's end", (1, 10)),
        (b"[" * 100_000, "is nested too deeply", (1, 1)),
        (b'{"a": "NaN", "b": NaN}', "holds NaN, which JSON lacks", (1, 19)),
        (rb'{"a": "\ud83d\ude00\ud800"}', r"holds half a surrogate pair, \ud800", (1, 20)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_flaws_without_a_repair(content, description, place):
    flaw = parse_json(content).flaw
    assert (flaw.description, line_and_column(content, flaw.offset)) == (description, place)
    assert not flaw.repair


@pytest.mark.parametrize(
    ("content", "paths"),
    [
        (rb'{"a:": ":", "b": "\u003a"}', []),
        (rb'{"a": "\\u003a"}', []),
        (b'{"a": 1, "a": 1}', [("a",)]),
        (rb'{"v": [{"\u0061": 1, "a": 2}], "c": "\u003a"}', [("v", 0, "a")]),
    ],
)
def test_repeated_keys(content, paths):
    assert [key.path for key in parse_json(content).repeated] == paths
