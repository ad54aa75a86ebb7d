"""The two runtime rules, and how other findings take over what they explain."""

import json

import pytest
from msgspec.structs import replace
from sentencepiece.sentencepiece_model_pb2 import ModelProto

import tokmend
from tests.loaders.fixtures import (
    NEW,
    OLD,
    SLOW,
    V4,
    V5,
    bundle_of,
    corpus_of,
    findings_in,
    part,
    repo,
)
from tests.rules.cases import BASES
from tests.support import FOUNDING
from tokmend.analysis.diagnose import diagnose
from tokmend.loaders import results
from tokmend.loaders.environments import built_in
from tokmend.loaders.probe_client import Probe
from tokmend.tokenizer.probes import probe_texts

RAW = replace(built_in("tokenizers"), spec="Raw")
PIECES = replace(built_in("sentencepiece"), spec="sentencepiece")
BOTH = ("runtime-load-failure", "runtime-disagreement")


def findings(directory, *runtimes, **options):
    diagnosis = diagnose(bundle_of(directory, *runtimes, **options))
    assert not diagnosis.runner.failed
    return {finding.rule: finding for finding in findings_in(diagnosis)}


def observed(directory, *runtimes, **options):
    found = findings(directory, *runtimes, **options).values()
    return {each.rule: (each.severity, *each.runtimes) for each in found if each.runtimes}


def edit_model(directory, edit):
    path = directory / "tokenizer.model"
    model = ModelProto.FromString(path.read_bytes())
    edit(model)
    path.write_bytes(model.SerializeToString())
    return directory


def test_without_runtimes_the_rules_do_nothing():
    diagnosis = diagnose(bundle_of(FOUNDING / "merges-with-spaces", select=BOTH))
    assert not diagnosis.causes and not diagnosis.skipped


@pytest.mark.parametrize("base", ["bert", "byte-bpe", "chat"])
def test_a_sound_tokenizer_is_clean(base):
    diagnosis = diagnose(bundle_of(BASES / base, RAW, PIECES, select=BOTH))
    assert not diagnosis.causes and not diagnosis.skipped


def test_an_unexplained_failure_lists_the_loader_and_its_error():
    (found,) = findings(FOUNDING / "merges-with-spaces", RAW, select=BOTH).values()
    assert (found.rule, found.runtimes) == ("runtime-load-failure", ("Raw",))
    assert found.evidence[0].loader == "Raw" and "Merges" in found.evidence[0].actual


@pytest.mark.parametrize("select", [None, ("merge-with-space",)])
def test_the_cause_carries_the_runtimes_instead(select):
    found = observed(FOUNDING / "merges-with-spaces", RAW, select=select)
    assert found == {"merge-with-space": ("error", "Raw")}


def test_an_ignored_cause_keeps_its_symptom_quiet():
    assert not observed(FOUNDING / "merges-with-spaces", RAW, ignore=("merge-with-space",))


def test_a_cause_takes_only_the_loaders_that_it_explains(tmp_path):
    repo(tmp_path, "llama", tokenizer={"normalizer": {"type": "Unheard"}})
    edit_model(tmp_path, lambda model: model.pieces.add(piece="<unk>"))
    assert observed(tmp_path, RAW, PIECES) == {
        "load-failure": ("error", "Raw"),
        "runtime-load-failure": ("warning", "sentencepiece"),
    }


def test_a_disagreement_is_shortened(tmp_path):
    normalizer = {"type": "Replace", "pattern": {"String": "ck"}, "content": "k"}
    repo(tmp_path, "llama", tokenizer={"normalizer": normalizer})
    found = findings(tmp_path, RAW, PIECES, select=BOTH)["runtime-disagreement"]
    assert (found.severity, found.runtimes) == ("warning", ("sentencepiece",))
    (evidence,) = found.evidence
    assert evidence.text == "ck" and evidence.actual != evidence.expected


def test_the_corpus_is_probed_too(tmp_path):
    normalizer = {"type": "Replace", "pattern": {"String": "zqx"}, "content": "z"}
    repo(tmp_path, "llama", tokenizer={"normalizer": normalizer})
    assert observed(tmp_path, PIECES, select=BOTH)["runtime-disagreement"][0] == "note"
    found = findings(
        tmp_path, PIECES, select=BOTH, corpus=corpus_of(tmp_path, "a product named zqx sells well")
    )
    assert found["runtime-disagreement"].evidence[0].text == "zqx"


def test_shifted_ids_and_special_tokens_are_no_fault_of_sentencepiece(tmp_path):
    model = part("llama", "model")
    count = len(model["vocab"])
    moved = {token: i if i < 3 else count + 2 - i for token, i in model["vocab"].items()}
    repo(tmp_path, "llama", tokenizer={"model": model | {"vocab": moved}})
    found = findings(tmp_path, PIECES, select=BOTH)["runtime-disagreement"]
    # Only a leading space differs, as it does for every converted model of this kind.
    assert found.severity == "note" and found.evidence[0].text.startswith(" ")


def test_lost_byte_fallback_explains_sentencepiece():
    found = observed(FOUNDING / "byte-fallback-lost-bpe", RAW, PIECES)
    assert found == {"byte-fallback-lost": ("warning", "sentencepiece")}


def test_rules_that_no_loader_could_serve_are_recorded_as_skipped():
    diagnosis = diagnose(bundle_of(FOUNDING / "bert-vocab-only", RAW, select=BOTH))
    assert {each.rule for each in diagnosis.skipped} == set(BOTH)
    assert diagnosis.skipped[0].reason == "not checked on Raw: there is no tokenizer.json"


def test_probe_texts_hold_added_tokens_and_chats():
    texts = probe_texts(bundle_of(BASES / "chat"))
    assert "a<|im_end|>b" in texts
    assert any(text.startswith("<|im_start|>user\n") for text in texts)


@pytest.mark.slow
class TestOnRealLoaders:
    @pytest.fixture
    def four(self, real_runtimes):
        return [real_runtimes[spec] for spec in (OLD, NEW, V4, V5)]

    def test_pair_merges_fail_on_the_old_loader_alone(self, installed_runtimes, four):
        result = tokmend.check(BASES / "chat", runtimes=[OLD, "mainstream"])
        assert [(each.rule, each.runtimes) for each in result.findings] == [("pair-merges", (OLD,))]
        chosen = {"select": ("pair-merges",), "oldest_tokenizers": (0, 19, 1)}
        assert observed(BASES / "chat", *four, **chosen) == {"pair-merges": ("warning", OLD)}

    def test_a_sound_bert_has_no_warning(self, real_runtimes, tmp_path):
        found = observed(
            BASES / "bert",
            *real_runtimes.values(),
            corpus=corpus_of(tmp_path, "a\u061db\u166dc\u2e43d"),
        )
        assert found == {"runtime-disagreement": ("note", NEW, SLOW)}

    def test_a_rebuilt_pipeline_shows_on_transformers_5_alone(self, tmp_path, four):
        steps = [{"type": "Punctuation"}, {"type": "Digits", "individual_digits": True}]
        steps = [*steps, {"type": "WhitespaceSplit"}, part("byte-bpe", "pre_tokenizer")]
        pre_tokenizer = {"type": "Sequence", "pretokenizers": steps}
        named = {"tokenizer_class": "GPT2Tokenizer"}
        repo(
            tmp_path, "byte-bpe", tokenizer={"pre_tokenizer": pre_tokenizer}, tokenizer_config=named
        )
        assert observed(tmp_path, *four[1:]) == {"class-rebuilds-pipeline": ("warning", V5)}
        alone = observed(tmp_path, *four[1:], select=BOTH)
        assert alone == {"runtime-disagreement": ("warning", V5)}

    def test_saved_truncation_is_no_disagreement(self, tmp_path, four):
        saved = {"max_length": 4, "strategy": "LongestFirst", "stride": 0, "direction": "Right"}
        repo(tmp_path, "bert", tokenizer={"truncation": saved})
        assert not observed(tmp_path, *four, select=BOTH)

    def test_without_tokenizer_json_the_oldest_transformers_is_the_reference(
        self, tmp_path, real_runtimes
    ):
        repo(tmp_path, "bert", tokenizer=None, tokenizer_config={"do_lower_case": False})
        runtimes = [real_runtimes[spec] for spec in (V5, SLOW, V4)]
        found = results.loader_results(bundle_of(tmp_path, *runtimes))
        assert [result.baseline for result in found] == [V4, V4, None]

    def test_a_missing_slow_class_or_file_is_no_failure(self, tmp_path, real_runtimes):
        (repo(tmp_path / "a", "bert") / "vocab.txt").unlink()
        (repo(tmp_path / "b", "llama") / "tokenizer.model").unlink()
        repo(tmp_path / "c", "chat", tokenizer_config={"tokenizer_class": "GPTNeoXTokenizer"})
        for directory in (*tmp_path.iterdir(), BASES / "chat"):
            (result,) = results.loader_results(bundle_of(directory, real_runtimes[SLOW]))
            assert result.skipped and not result.failure

    def test_a_damaged_sentencepiece_model_fails_the_slow_class(self, tmp_path, real_runtimes):
        (repo(tmp_path, "llama") / "tokenizer.model").write_bytes(b"\n\x05\n")
        assert observed(tmp_path, real_runtimes[SLOW]) == {"load-failure": ("error", SLOW)}

    def test_a_missing_package_is_no_fault_of_the_repo(self, tmp_path, four):
        (repo(tmp_path, "llama", tokenizer=None) / "tokenizer.model").write_text("YQ== 0\nYg== 1\n")
        diagnosis = diagnose(bundle_of(tmp_path, *four[2:], select=BOTH))
        assert not diagnosis.causes and "needs tiktoken" in diagnosis.skipped[0].reason

    def test_the_code_of_a_repo_is_never_run(self, tmp_path, four):
        own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
        repo(tmp_path, "chat", config=own, tokenizer_config={"tokenizer_class": None})
        (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
        diagnosis = diagnose(bundle_of(tmp_path, *four[2:], select=BOTH))
        assert not diagnosis.causes and "own code" in diagnosis.skipped[0].reason
        assert not (tmp_path / "ran").exists()

    def test_a_fine_tune_is_probed_again_only_if_its_config_can_matter(
        self, tmp_path, real_runtimes, monkeypatch
    ):
        def result(name, config):
            directory = repo(tmp_path / name, "bert", config=config)
            return results.loader_results(
                bundle_of(directory, real_runtimes[V5], corpus=corpus_of(tmp_path, "unique"))
            )[0]

        assert not result("base", {}).failure
        with monkeypatch.context() as patch:
            patch.delattr(Probe, "ask_about")
            tuned = {"id2label": {"0": "no", "1": "yes"}, "dropout": 0.2}
            assert not result("tuned", tuned).failure
        assert "hidden_size" in result("invalid", {"hidden_size": 0.5}).failure

    def test_a_fix_is_verified_on_every_loader(self, tmp_path, installed_runtimes):
        result = tokmend.fix(repo(tmp_path, "chat"), runtimes=[OLD, NEW])
        (fixed,) = result.applied
        effects = [(each.loader, each.effect) for each in fixed.loaders]
        assert (fixed.level, effects) == ("safe", [(OLD, "now-loads"), (NEW, "unchanged")])
        merges = json.loads((tmp_path / "tokenizer.json").read_bytes())["model"]["merges"]
        assert isinstance(merges[0], str)
