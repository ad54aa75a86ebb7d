"""What only a real loader shows of pairs, batches, prompts, pipelines and added tokens."""

import json

import pytest

from tests.loaders.fixtures import V4, V5, part, repo
from tests.rules.cases import folder_of
from tests.support import write_tree
from tokmend.analysis.jobs import AnalysisRequest, RepairRequest, analyse, repair
from tokmend.core.findings import FixLevel
from tokmend.core.options import LintOptions
from tokmend.targets.local import local_snapshot

pytestmark = pytest.mark.slow

SAVED_BY_4 = {"transformers_version": "4.57.0"}


@pytest.fixture
def options(real_runtimes):
    return LintOptions(runtimes=(real_runtimes[V4], real_runtimes[V5]))


def found_by(rule, folder, options):
    findings = analyse(folder, AnalysisRequest(options=options, plan=False)).findings
    return [finding for finding in findings if finding.rule == rule]


def mended(rule, path, options, level=FixLevel.UNSAFE):
    patch = repair(folder_of(path), RepairRequest(options=options, rules=(rule,), fixes=level))
    assert patch.applied, patch.refused
    write_tree(path, patch.files)
    assert not found_by(rule, folder_of(path), options)
    return patch.files


def test_a_padding_side_that_flips_is_written_down(tmp_path, options):
    config = SAVED_BY_4 | {"model_type": "mistral", "architectures": ["MistralForCausalLM"]}
    repo(tmp_path, "llama", config=config)
    (found,) = found_by("runtime-output-differs", folder_of(tmp_path), options)
    assert (found.severity, found.pointer) == ("warning", "/padding_side")
    files = mended("runtime-output-differs", tmp_path, options, FixLevel.RECOMMENDED)
    assert json.loads(files["tokenizer_config.json"])["padding_side"] == "left"


@pytest.mark.parametrize(
    ("head", "severity"), [("ForSequenceClassification", "warning"), ("ForCausalLM", "note")]
)
def test_a_pair_is_graded_by_whether_the_model_takes_one(tmp_path, options, head, severity):
    config = SAVED_BY_4 | {"model_type": "deberta", "architectures": [f"Deberta{head}"]}
    repo(tmp_path, "gpt2-files", config=config | {"vocab_size": 1000})
    vocabulary = json.loads((tmp_path / "vocab.json").read_text())
    for token in ("[CLS]", "[SEP]", "[PAD]", "[UNK]", "[MASK]"):
        vocabulary[token] = len(vocabulary)
    settings = {"tokenizer_class": "DebertaTokenizer"}
    write_tree(
        tmp_path,
        {"vocab.json": json.dumps(vocabulary), "tokenizer_config.json": json.dumps(settings)},
    )
    (found,) = found_by("runtime-output-differs", folder_of(tmp_path), options)
    assert found.severity == severity and "a pair of texts" in found.message
    assert "tokenizer.json" in mended("runtime-output-differs", tmp_path, options)


def test_a_prompt_with_eos_in_it_counts_for_a_causal_model(tmp_path, options):
    marks = [
        {"type": "Prepend", "prepend": "▁"},
        {"type": "Replace", "pattern": {"String": " "}, "content": "▁"},
    ]
    classic = {"normalizer": {"type": "Sequence", "normalizers": marks}, "pre_tokenizer": None}
    for head, severity in (("ForCausalLM", "warning"), ("ForSequenceClassification", "note")):
        config = {"architectures": [f"Llama{head}"]}
        settings = {"chat_template": None}
        path = repo(
            tmp_path / head, "llama", tokenizer=classic, config=config, tokenizer_config=settings
        )
        (found,) = found_by("prefix-space-conflict", folder_of(path), options)
        assert found.severity == severity


def test_a_token_that_only_a_class_adds_is_held_against_the_rows(tmp_path, options):
    rows = len(part("unigram", "model", "vocab"))
    settings = {"tokenizer_class": "T5Tokenizer", "extra_ids": 4}
    repo(tmp_path, "unigram", tokenizer_config=settings, config={"vocab_size": rows})
    (found,) = found_by("token-beyond-embeddings", folder_of(tmp_path), options)
    assert "<extra_id_" in found.message and found.evidence[0].observed
    assert found.evidence[0].actual[0] >= rows
    repo(tmp_path, "unigram", tokenizer_config=settings, config={"vocab_size": rows + 4})
    assert not found_by("token-beyond-embeddings", folder_of(tmp_path), options)


def pipeline(path, name, **edits):
    repo(path / "tokenizer", "byte-bpe", config=None, **edits)
    index = {"tokenizer": ["transformers", name], "text_encoder": ["transformers", "GPT2Model"]}
    write_tree(path, {"model_index.json": json.dumps(index), "text_encoder/config.json": "{}"})
    (folder,) = local_snapshot(path).folders
    return folder


def test_a_pipeline_is_loaded_with_the_class_that_it_names(tmp_path, options):
    (found,) = found_by("consumer-failure", pipeline(tmp_path / "a", "GPT2Tokenizer"), options)
    assert f"GPT2Tokenizer of {V4}" in found.message and "vocab.json" in found.message
    assert not found_by("consumer-failure", pipeline(tmp_path / "b", "GPT2TokenizerFast"), options)


def test_declaring_another_class_is_no_cure_in_a_pipeline(tmp_path, options):
    steps = [{"type": "Digits", "individual_digits": True}, part("byte-bpe", "pre_tokenizer")]
    folder = pipeline(
        tmp_path,
        "GPT2TokenizerFast",
        tokenizer={"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}},
        tokenizer_config={"tokenizer_class": "GPT2Tokenizer"},
    )
    (found,) = found_by("class-rebuilds-pipeline", folder, options)
    assert found.fix is None


def test_a_class_that_does_not_exist_becomes_the_one_that_5_uses(tmp_path, options):
    repo(tmp_path, "byte-bpe", tokenizer_config={"tokenizer_class": "AcmeTokenizer"})
    (tmp_path / "tokenization_acme.py").touch()
    assert found_by("unknown-class", folder_of(tmp_path), options)[0].fix is None
    (tmp_path / "tokenization_acme.py").unlink()
    files = mended("unknown-class", tmp_path, options, FixLevel.RECOMMENDED)
    assert "AcmeTokenizer" not in files["tokenizer_config.json"].decode()


def test_the_order_of_the_loaders_does_not_change_a_finding(tmp_path, options):
    steps = [{"type": "Digits", "individual_digits": True}, part("byte-bpe", "pre_tokenizer")]
    edits = {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}
    repo(
        tmp_path, "byte-bpe", tokenizer=edits, tokenizer_config={"tokenizer_class": "GPT2Tokenizer"}
    )
    (one,), (other,) = (
        found_by("class-rebuilds-pipeline", folder_of(tmp_path), LintOptions(runtimes=order))
        for order in (options.runtimes, options.runtimes[::-1])
    )
    assert (one.pointer, one.message) == (other.pointer, other.message)
