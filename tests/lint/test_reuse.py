"""A reused result is always the one that running the rule again would give."""

import json
import random
from contextlib import contextmanager

import pytest

from tests.rules.cases import BASES, all_cases, folder_of
from tests.support import read_tree, write_tree
from tokmend.analysis.jobs import AnalysisRequest, analyse
from tokmend.core.options import LintOptions
from tokmend.lint import memo, runner
from tokmend.tokenizer import parse_cache

REQUEST = AnalysisRequest(options=LintOptions(), plan=False, identify=True)


@contextmanager
def new_process():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memo, "_recent", {})
        patch.setattr(parse_cache, "_entries", {})
        yield


@pytest.fixture
def rules_run(monkeypatch):
    names, real = [], runner.run_rule
    monkeypatch.setattr(
        runner, "run_rule", lambda r, *a, **k: names.append(r.name) or real(r, *a, **k)
    )
    return names


def fine_tune(directory, **config):
    files = read_tree(BASES / "chat")
    files["config.json"] = json.dumps(json.loads(files["config.json"]) | config)
    return folder_of(write_tree(directory, files))


@pytest.mark.slow
@pytest.mark.parametrize("most", [120, pytest.param(None, marks=pytest.mark.exhaustive)])
def test_results_are_the_same_whatever_was_analysed_before(most, tmp_path):
    cases = all_cases()
    random.Random(0).shuffle(cases)
    for number, case in enumerate(cases[:most]):
        folder = case.lay_out(tmp_path / str(number))
        warm = analyse(folder, REQUEST)
        with new_process():
            assert analyse(folder, REQUEST) == warm, case


def test_a_fine_tune_with_its_own_config_runs_no_rule_again(tmp_path, rules_run):
    request = AnalysisRequest(options=LintOptions(), memo_dir=str(tmp_path / "results"))
    with new_process():
        first = analyse(fine_tune(tmp_path / "a", id2label={"0": "cat"}), request)
    assert rules_run
    rules_run.clear()
    with new_process():
        assert analyse(fine_tune(tmp_path / "b", id2label={"0": "dog"}), request) == first
    assert rules_run == []


def test_a_changed_setting_runs_only_the_rules_that_read_it(tmp_path, rules_run):
    with new_process():
        analyse(fine_tune(tmp_path / "a"), REQUEST)
        rules_run.clear()
        changed = analyse(fine_tune(tmp_path / "b", vocab_size=100), REQUEST)
    assert "token-beyond-embeddings" in {finding.rule for finding in changed.findings}
    assert "encode-failure" not in rules_run


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved[:-40],
        lambda saved: saved.replace(b"embedding rows", b"embedding cows"),
        lambda saved: saved.replace(b"error", b"errOr"),
    ],
    ids=["cut", "message", "severity"],
)
def test_a_damaged_results_file_is_a_miss(tmp_path, damage):
    request = AnalysisRequest(options=LintOptions(), memo_dir=str(tmp_path / "results"))
    folder = fine_tune(tmp_path / "a", vocab_size=100)
    with new_process():
        first = analyse(folder, request)
    (saved,) = (path for path in (tmp_path / "results").rglob("*") if path.is_file())
    assert damage(saved.read_bytes()) != saved.read_bytes()
    saved.write_bytes(damage(saved.read_bytes()))
    with new_process():
        assert analyse(folder, request) == first
