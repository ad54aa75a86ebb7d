"""A tokenizer that tokmend cannot read is neither clean nor invalid JSON."""

import pytest

import tokmend
from tests.rules.cases import BASES
from tests.support import read_tree, write_tree

CODES = b"t h 120\nth e 80\n"
SOUND = (BASES / "bert/tokenizer.json").read_bytes()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.model", (BASES / "llama/tokenizer.model").read_bytes()),
        ("words.txt", b"[PAD]\n[UNK]\n"),
        ("encoder.json", b'{"!": 0, "\\"": 1}'),
        ("tokens.json", b'["a", "b"]'),
        ("mistral.json", b'{"config": {"pattern": "a"}, "vocab": []}'),
        ("tokenizer.pkl", b"\x80\x04}."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_named_file_is_not_checked(tmp_path, name, content):
    result = tokmend.check(write_tree(tmp_path, {name: content}) / name)
    assert (result.status, result.findings) == ("error", ())
    assert result.reason == f"{name} is in a format that tokmend does not read"


@pytest.mark.parametrize(
    ("name", "content"),
    [("bpe", SOUND[:200]), ("bpe.txt", SOUND.decode().encode("utf-16")), ("bpe.json", b"")],
    ids=["cut", "utf-16", "empty"],
)
def test_a_broken_tokenizer_json_of_any_name_is_still_reported(tmp_path, name, content):
    result = tokmend.check(write_tree(tmp_path, {name: content}) / name)
    assert [each.rule for each in result.findings] == ["invalid-json"]


def test_a_folder_or_repo_with_nothing_else_is_not_checked(tmp_path, hub):
    files = {"sub/bpe.codes": CODES}
    hub.add_repo("acme/model", files)
    for target in (write_tree(tmp_path, files), "acme/model"):
        result = tokmend.check(target)
        assert result.status == "error"
        assert result.reason.startswith("sub/bpe.codes is in a format")


def test_beside_a_config_the_skipped_rules_name_the_file(tmp_path):
    config = '{"tokenizer_class": "QWenTokenizer", "auto_map": ["a.B", null]}'
    write_tree(tmp_path, {"bpe.codes": CODES, "tokenizer_config.json": config})
    result = tokmend.check(tmp_path)
    assert result.status == "checked"
    assert any(each.reason.startswith("bpe.codes is in") for each in result.skipped)


def test_a_defect_in_a_file_that_the_class_never_opens_is_a_note(tmp_path):
    write_tree(tmp_path, read_tree(BASES / "bert") | {"vocab.json": "{", "spiece.model": b""})
    findings = tokmend.check(tmp_path).findings
    assert {(each.file, each.severity) for each in findings} == {
        ("vocab.json", "note"),
        ("spiece.model", "note"),
    }
