"""Causes that no rule knows are placed by experiment, on real loaders."""

import json

import pytest

import tokmend
from tests.loaders.fixtures import V4, V5, bundle_of, findings_in, part, repo
from tests.rules.cases import all_cases, folder_of
from tokmend.analysis.diagnose import diagnose
from tokmend.analysis.jobs import AnalysisRequest, analyse
from tokmend.core.options import LintOptions
from tokmend.lint import runner
from tokmend.loaders import search
from tokmend.tokenizer.classes import GENERIC

pytestmark = pytest.mark.slow

SEARCHING = ("runtime-load-failure", "runtime-disagreement")
CONFIG = "tokenizer_config.json"
STEPS = [{"type": "Digits", "individual_digits": True}, part("byte-bpe", "pre_tokenizer")]
DIGITS_FIRST = {"pre_tokenizer": {"type": "Sequence", "pretokenizers": STEPS}}


@pytest.fixture
def flagged(real_runtimes):
    def run(directory, **options):
        bundle = bundle_of(directory, real_runtimes[V4], real_runtimes[V5], **options)
        diagnosis = diagnose(bundle)
        assert not diagnosis.runner.failed
        return [finding for finding in findings_in(diagnosis) if finding.severity != "note"]

    return run


@pytest.mark.parametrize(
    ("base", "settings", "pointer", "cure"),
    [
        ("bert", {"model_max_length": "2048"}, "/model_max_length", "to 2048"),
        ("bert", {"do_lower_case": "true"}, "/do_lower_case", "to true"),
        ("bert", {"sep_token": ["[SEP]"]}, "/sep_token", 'to "[SEP]"'),
        ("llama", {"eos_token": 2}, "/eos_token", 'to "</s>"'),
        ("llama", {"additional_special_tokens": "<s>"}, "/additional_special_tokens", '["<s>"]'),
        ("bert", {"padding_side": ["left"]}, "/padding_side", 'to "left"'),
        ("bert", {"add_special_tokens": True}, "/add_special_tokens", "Remove"),
        (
            "llama",
            {"added_tokens_decoder": {"1": {"content": "<s>", "special": "true"}}},
            "/added_tokens_decoder/1/special",
            "to true",
        ),
        (
            "llama",
            {"added_tokens_decoder": {"1": {"content": "<s>"}, "two": {"content": "</s>"}}},
            "/added_tokens_decoder/two",
            "Remove",
        ),
        ("chat", {"eos_token": {"content": "<|im_end|>"}}, "/eos_token", "AddedToken"),
    ],
)
def test_what_stops_every_loader_is_one_error(tmp_path, flagged, base, settings, pointer, cure):
    (found,) = flagged(repo(tmp_path, base, tokenizer_config=settings), select=SEARCHING)
    assert (found.severity, found.file, found.pointer) == ("error", CONFIG, pointer)
    assert found.runtimes == (V4, V5) and cure in found.help
    assert found.evidence[0].observed and found.evidence[0].actual[:40] in found.message


def test_each_loader_gets_its_own_cause(tmp_path, flagged):
    edits = {"tokenizer_config": {"tokenizer_file": "tokenizer.json"}}
    repo(tmp_path, "bert", config={"hidden_size": "wide"}, **edits)
    assert {(e.severity, e.file, e.pointer, *e.runtimes, e.fix) for e in flagged(tmp_path)} == {
        ("error", CONFIG, "/tokenizer_file", V4, "unsafe"),
        ("error", "config.json", "/hidden_size", V5, None),
    }


def test_it_is_an_error_when_the_reference_fails(tmp_path, flagged):
    edits = {"tokenizer_config": {"tokenizer_file": "tokenizer.json", "extra_special_tokens": {}}}
    repo(tmp_path, "bert", config={"transformers_version": "4.50.0"}, **edits)
    assert [each.severity for each in flagged(tmp_path)] == ["error"]
    assert [each.severity for each in flagged(tmp_path, reference=V5)] == ["warning"]


def test_two_faults_are_both_named_and_mended(tmp_path, installed_runtimes):
    repo(tmp_path, "bert", tokenizer_config={"auto_map": None, "model_input_names": None})
    result = tokmend.fix(tmp_path, unsafe=True, runtimes=[V4, V5])
    assert "auto_map" in result.applied[0].summary
    assert (
        not {"auto_map", "model_input_names"} & json.loads((tmp_path / CONFIG).read_text()).keys()
    )


def test_a_setting_that_changes_ids_is_placed(tmp_path, flagged):
    repo(tmp_path, "llama", tokenizer_config={"add_eos_token": "false"})
    (found,) = (each for each in flagged(tmp_path, reference=V5) if V4 in each.runtimes)
    assert found.pointer == "/add_eos_token" and "to false" in found.help
    # A model that was trained under transformers 4 has learned the mistake.
    (found,) = (each for each in flagged(tmp_path, reference=V4) if V4 in each.runtimes)
    assert found.pointer == "/add_eos_token" and not found.fix


def test_a_step_that_the_class_drops_is_placed_at_the_class(tmp_path, flagged):
    repo(
        tmp_path,
        "byte-bpe",
        tokenizer=DIGITS_FIRST,
        tokenizer_config={"tokenizer_class": "GPT2Tokenizer"},
    )
    (found,) = flagged(tmp_path, select=SEARCHING)
    assert (found.pointer, found.runtimes) == ("/tokenizer_class", (V5,))


def test_the_search_is_bounded(tmp_path, flagged, monkeypatch):
    opened, real = [], search.open_loader
    monkeypatch.setattr(search, "open_loader", lambda *a: opened.append(a) or real(*a))
    settings = {f"key_{number}": number for number in range(500)}
    repo(tmp_path, "bert", tokenizer={"model": {"type": "Unheard"}}, tokenizer_config=settings)
    (tmp_path / "vocab.txt").unlink()
    (found,) = flagged(tmp_path, select=SEARCHING[:1])
    assert (found.file, found.pointer) == ("tokenizer.json", "")
    assert len(opened) <= 60


@pytest.mark.parametrize("named", ["PreTrainedTokenizerFast", "GPT2Tokenizer"])
def test_a_fine_tune_reuses_what_was_found(tmp_path, real_runtimes, monkeypatch, named):
    def analysed(number):
        edits = {"tokenizer_config": {"tokenizer_class": named}, "config": {"dropout": number / 10}}
        directory = repo(tmp_path / str(number), "byte-bpe", tokenizer=DIGITS_FIRST, **edits)
        return analyse(folder_of(directory), AnalysisRequest(options=options))

    options = LintOptions(runtimes=(real_runtimes[V4], real_runtimes[V5]), select=SEARCHING)
    first = analysed(1)
    monkeypatch.setattr(
        runner, "run_rule", lambda rule, *_, **__: pytest.fail(f"{rule.name} ran again")
    )
    assert analysed(2) == first


def test_the_generic_class_is_told_what_the_old_one_assumed(tmp_path, real_runtimes):
    repo(tmp_path, "byte-bpe", tokenizer=DIGITS_FIRST)
    (tmp_path / CONFIG).write_text('{"tokenizer_class": "GPT2Tokenizer"}')
    bundle = bundle_of(tmp_path, real_runtimes[V4], real_runtimes[V5], select=SEARCHING)
    diagnosis = diagnose(bundle)
    fix = diagnosis.runner.fix_of(diagnosis.causes[0].problem)
    written = {edit.path[0]: edit.value for edit in fix.list_edits()}
    assert (written["tokenizer_class"], written["eos_token"]) == (GENERIC, "<|endoftext|>")


def test_numbers_of_the_wrong_type_are_respelt_and_not_removed(tmp_path, real_runtimes):
    numbers = {"layer_norm_eps": 1, "initializer_range": 2}
    repo(tmp_path, "bert", config=numbers)
    diagnosis = diagnose(bundle_of(tmp_path, real_runtimes[V5], select=SEARCHING))
    fix = diagnosis.runner.fix_of(diagnosis.causes[0].problem)
    written = {edit.path[0]: repr(edit.value) for edit in fix.list_edits()}
    assert (written, fix.level) == ({"layer_norm_eps": "1.0", "initializer_range": "2.0"}, "safe")


def test_a_pattern_that_lacks_a_character_is_blamed(tmp_path, flagged):
    (case,) = (case for case in all_cases(loaders=True) if case.path.name == "pattern-differs")
    case.lay_out(tmp_path)
    (found,) = flagged(tmp_path, select=SEARCHING)
    assert found.pointer == "/pre_tokenizer/pretokenizers/0/pattern/Regex"
    assert "null" not in found.help


def test_a_step_is_blamed_but_its_removal_is_never_advised(tmp_path, flagged):
    split = {"type": "Split", "pattern": {"Regex": "("}, "behavior": "Isolated", "invert": False}
    repo(tmp_path, "byte-bpe", tokenizer={"pre_tokenizer": split})
    (found,) = flagged(tmp_path, select=SEARCHING[:1])
    assert (found.pointer, found.fix) == ("/pre_tokenizer/pattern", None)
    assert found.help.startswith("Correct what the error names")


def test_a_class_swap_that_loses_methods_says_so_and_is_unsafe(tmp_path, flagged):
    # The class of transformers 5 drops the spaces at the end of a text, and the file keeps them.
    settings = {"tokenizer_class": "T5Tokenizer", "extra_ids": 0}
    repo(tmp_path, "unigram", tokenizer_config=settings)
    (found,) = (finding for finding in flagged(tmp_path) if finding.rule in SEARCHING)
    assert found.fix == "unsafe" and "get_sentinel_token_ids" in found.help
