"""A corpus as people save it gives the same texts, or a message that names the cause."""

import gzip
import json
import os
import random
import threading

import pytest

from tokmend.core.corpus_files import open_corpus
from tokmend.core.corpus_lines import MAX_LINE_CHARACTERS, Chat, read_records
from tokmend.core.errors import TokmendError

TEXTS = ["one", " two ₽ ", "th\u2028ree"]
LINES = "\n".join(TEXTS)
RECORDS = "\n".join(json.dumps({"id": 1, "text": text}, ensure_ascii=False) for text in TEXTS)


def records(path):
    corpus = open_corpus(path)
    kept = type(path)(corpus.file.path)
    found = list(read_records(kept, "", is_json_lines=corpus.is_json_lines))
    assert len(found) == corpus.texts
    return found


def saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / name


@pytest.mark.parametrize(
    ("name", "clean"), [("a.txt", LINES), ("a.jsonl", RECORDS), ("a", RECORDS)]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r", "\n \n"])
def test_ways_of_saving(tmp_path, name, clean, encoding, ending):
    content = f"{clean}\n".replace("\n", ending).encode(encoding)
    assert records(saved(tmp_path, name, content)) == TEXTS


def test_source_code_is_text_although_it_starts_with_braces(tmp_path):
    lines = ["{", "  run();", '{"a": 1}', "}"]
    assert records(saved(tmp_path, "code.txt", "\n".join(lines))) == lines


def test_empty_records_count_as_blank_lines(tmp_path):
    empty = '{"text": null}\n{"text": ""}\n{"messages": []}\n'
    assert records(saved(tmp_path, "a.jsonl", empty + RECORDS)) == TEXTS


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[RECORDS]).start()
    assert records(pipe) == TEXTS


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", '{"prompt": "a"}\n{"prompt": "b"}', 'line 1: it has neither .*"prompt"'),
        ("a.jsonl", '{"text": "a"}\n{"text": "b', "line 2: not JSON"),
        ("a.jsonl", '{"text": "a"}\n\n{"text": 5}', 'line 3: its "text" is not a string'),
        ("a.jsonl", '{"text": "\\ud83d"}', "half a surrogate pair"),
        (
            "a.jsonl",
            '{"messages": [{"from": "human"}]}',
            'message 1 is not an object with a "role"',
        ),
        ("a.jsonl", '["a"]', "not a JSON object"),
        ("a.jsonl", "[" * 100_000, "nested too deeply"),
        ("a.txt", '[\n  {\n    "text": "a"\n  }\n]', "one JSON document"),
        ("a.txt", b"fine\ncaf\xe9", "line 2: not UTF-8"),
        ("a.txt", "some words".encode("utf-16-le"), "not UTF-8"),
        ("a.gz", gzip.compress(b"a"), "compressed with gzip"),
        ("a.parquet", b"PAR1\x15", "a Parquet file"),
        ("a.csv", "text,label\na,1", "is a table"),
        ("a.txt", "\n \n", "holds no text"),
        ("a.txt", "a" * (MAX_LINE_CHARACTERS + 1), "line 1: it is longer than the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_anything_else_names_its_cause(tmp_path, name, content, cause):
    with pytest.raises(TokmendError, match=cause):
        open_corpus(saved(tmp_path, name, content))


@pytest.mark.parametrize("seed", range(10))
def test_any_json_lines_are_read_back_or_refused_with_a_message(tmp_path, seed):
    chance = random.Random(seed)
    texts = ["".join(chance.choices('a {}"\\\n\r\x00\x85₽😀', k=20)) for _ in range(20)]
    given = [t if chance.random() < 0.5 else Chat([{"role": "user", "content": t}]) for t in texts]
    values = ({"text": g} if isinstance(g, str) else {"messages": g.messages} for g in given)
    content = bytearray("\n".join(json.dumps(v, ensure_ascii=seed < 5) for v in values).encode())
    assert records(saved(tmp_path, "a.jsonl", bytes(content))) == given
    content[chance.randrange(len(content))] = chance.randrange(256)
    try:
        assert len(records(saved(tmp_path, "a.jsonl", bytes(content)))) == len(given)
    except TokmendError as error:
        assert ", line " in str(error)
