"""A real loader's answer replaces what a rule predicts, and decides how bad it is."""

import pytest

from tests.loaders.fixtures import V4, V5, bundle_of, findings_in, part, repo
from tokmend.analysis.diagnose import diagnose

pytestmark = pytest.mark.slow


@pytest.fixture
def finding(real_runtimes):
    def run(rule, directory, *specs):
        bundle = bundle_of(directory, *(real_runtimes[spec] for spec in specs))
        found = findings_in(diagnose(bundle))
        return next((each for each in found if each.rule == rule), None)

    return run


def test_a_contradicted_prediction_is_no_finding(tmp_path, finding):
    repo(
        tmp_path,
        "bert",
        tokenizer_config={"mask_token": 4},
        special_tokens_map={"mask_token": None},
    )
    assert finding("load-failure", tmp_path)
    assert not finding("load-failure", tmp_path, V4, V5)


def test_predicted_ids_give_way_to_observed_ones(tmp_path, finding):
    repo(tmp_path, "byte-bpe", tokenizer_config={"pad_token": "<nowhere>"})
    (predicted,) = finding("special-token-missing", tmp_path).evidence
    assert not predicted.observed
    found = finding("special-token-missing", tmp_path, V4, V5)
    shown = [(each.loader, each.actual, each.observed) for each in found.evidence[:2]]
    assert shown == [(V4, predicted.actual, True), (V5, predicted.actual, True)]


def test_a_predicted_round_trip_names_the_loader_that_does_it(tmp_path, finding):
    repo(tmp_path, "byte-bpe", tokenizer_config={"clean_up_tokenization_spaces": True})
    found = finding("lossy-space-cleanup", tmp_path, V4, V5)
    assert found.runtimes == (V4,) and [each.observed for each in found.evidence] == [True]


def test_dropout_names_the_loaders_that_keep_it(tmp_path, finding):
    repo(tmp_path, "byte-bpe", tokenizer={"model": part("byte-bpe", "model") | {"dropout": 0.1}})
    assert V4 in finding("bpe-dropout", tmp_path, V4, V5).runtimes


def test_other_ids_on_ordinary_text_make_a_note_a_warning(tmp_path, finding):
    step = part("byte-bpe", "pre_tokenizer") | {"add_prefix_space": True}
    edits = {"tokenizer": {"pre_tokenizer": step}, "tokenizer_config": {"add_prefix_space": False}}
    repo(tmp_path, "byte-bpe", **edits)
    assert finding("prefix-space-conflict", tmp_path).severity == "note"
    found = finding("prefix-space-conflict", tmp_path, V4, V5)
    assert found.severity == "warning" and V4 in found.runtimes and "reference" in found.help
