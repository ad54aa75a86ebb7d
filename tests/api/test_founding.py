"""Each founding defect is found, and repaired to the ids that it should give."""

import json
import shutil

import pytest
from tokenizers import Tokenizer

import tokmend
from tests.support import FOUNDING, read_tree

EXPECTED = json.loads((FOUNDING / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_found_and_repaired(name, tmp_path):
    expected, repo = EXPECTED[name], shutil.copytree(FOUNDING / name, tmp_path / name)
    findings = tokmend.check(repo).findings
    own = [each for each in findings if each.rule == expected["rule"]]
    assert [each.fix for each in own] == ([expected["fix"]] if expected["rule"] else [])
    assert [each for each in findings if each.severity != "note" and each not in own] == []

    if expected.get("fix") != "safe":
        assert tokmend.fix(repo).written == ()
    result = tokmend.fix(repo, unsafe=True)

    if not expected.get("fix"):
        assert read_tree(repo) == read_tree(FOUNDING / name)
    else:
        assert expected["rule"] not in {each.rule for each in result.remaining}
    loaded = Tokenizer.from_file(str(repo / "tokenizer.json"))
    assert {text: loaded.encode(text).ids for text in expected.get("ids", ())} == expected.get(
        "ids", {}
    )
    if "missing_before" in expected:
        saved = json.loads((repo / "tokenizer.json").read_text())
        missing = {each["content"] for each in saved["added_tokens"]} - set(saved["model"]["vocab"])
        assert (own[0].count, len(missing)) == (
            expected["missing_before"],
            expected["missing_after"],
        )
