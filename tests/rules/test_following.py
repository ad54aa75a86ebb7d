"""Folders on which real releases of transformers part, and the fixes that bring them together."""

import io
import json

import pytest
from sentencepiece import SentencePieceProcessor, SentencePieceTrainer
from tokenizers import Tokenizer

import tokmend
from tests.loaders.fixtures import OLD, V4, V5, bundle_of, part, repo
from tests.rules.cases import CASES, Case
from tests.support import FOUNDING, ROOT, write_tree
from tokmend.loaders.following import decoded_change
from tokmend.loaders.generating import conversion_edits, plan_conversion
from tokmend.loaders.observing import observe
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.probes import STANDARD_TEXTS

ASCII = [text for text in STANDARD_TEXTS if text.isascii() and not {"\0", "\r"} & set(text)]
EXTRA_SPLIT = {
    "type": "Sequence",
    "pretokenizers": [
        {"type": "Split", "pattern": {"String": "h"}, "behavior": "Isolated", "invert": False},
        part("byte-bpe", "pre_tokenizer"),
    ],
}
DIALECTS = {V4: {"extra_special_tokens": {}}, V5: {"backend": "tokenizers"}}


def trained(**options):
    model, lines = io.BytesIO(), (ROOT / "LICENSE").read_text().splitlines()
    SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_writer=model,
        vocab_size=120 + 256 * options.get("byte_fallback", 0),
        minloglevel=2,
        **options,
    )
    return model.getvalue()


def serious(directory, **options):
    findings = tokmend.check(directory, **options).findings
    return {each.rule: each for each in findings if each.severity != "note"}


def ids_under(directory, runtime):
    encoded = observe(bundle_of(directory, runtime), runtime, ASCII).encoded
    return [encoded[text].ids for text in ASCII]


def assert_mended(directory, runtimes, trained_by, **options):
    wanted = ids_under(directory, runtimes[trained_by])
    tokmend.fix(directory, fixes="recommended", **options)
    own = Tokenizer.from_file(str(directory / "tokenizer.json"))
    assert [tuple(own.encode(text).ids) for text in ASCII] == wanted
    assert ids_under(directory, runtimes[V4]) == ids_under(directory, runtimes[V5]) == wanted


@pytest.mark.slow
@pytest.mark.parametrize("model_type", ["bpe", "unigram"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byte_fallback": True, "normalization_rule_name": "identity"},
        {"add_dummy_prefix": False, "remove_extra_whitespaces": False, "byte_fallback": True},
    ],
    ids=["default", "bytes", "spaces-kept"],
)
def test_a_bare_model_is_converted_with_its_own_ids(tmp_path, model_type, options):
    model = trained(model_type=model_type, **options)
    tokmend.fix(write_tree(tmp_path, {"spm.model": model}), unsafe=True)
    pieces = SentencePieceProcessor(model_proto=model)
    converted = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    for text in [*ASCII, "café 你好 😀"]:
        assert converted.encode(text).ids == pieces.encode(text)


@pytest.mark.slow
def test_releases_that_convert_differently_get_the_references_file(
    tmp_path, default_runtimes, real_runtimes
):
    model = trained(model_type="bpe", byte_fallback=True, add_dummy_prefix=False)
    config = {"tokenizer_class": "LlamaTokenizer", "legacy": True}
    write_tree(tmp_path, {"tokenizer.model": model, "tokenizer_config.json": json.dumps(config)})
    finding = serious(tmp_path, reference=V4)["sentencepiece-conversion"]
    assert (finding.file, finding.runtimes, finding.recommended) == ("tokenizer.model", (V5,), True)
    assert_mended(tmp_path, real_runtimes, V4, reference=V4)


@pytest.mark.slow
def test_a_class_of_unknown_make_is_observed(tmp_path, default_runtimes, real_runtimes):
    roles = {f"{role}_token": "</s>" for role in ("bos", "cls", "sep", "mask")}
    config = {"tokenizer_class": "AlbertTokenizer", **roles, **DIALECTS[V4]}
    repo(tmp_path, "unigram", tokenizer_config=config, config={"transformers_version": "4.50.0"})
    finding = serious(tmp_path)["class-rebuilds-pipeline"]
    assert "AlbertTokenizer builds its own" in finding.message
    assert finding.runtimes == (V5,)
    assert_mended(tmp_path, real_runtimes, V4)


@pytest.mark.slow
@pytest.mark.parametrize(("version", "reference"), [("4.50.0", V4), ("5.2.0", V5)])
def test_the_release_that_saved_the_model_keeps_its_ids(
    tmp_path, default_runtimes, real_runtimes, version, reference
):
    repo(
        tmp_path,
        "byte-bpe",
        tokenizer={"pre_tokenizer": EXTRA_SPLIT},
        tokenizer_config={"tokenizer_class": "GPT2Tokenizer", **DIALECTS[reference]},
        config={"transformers_version": version},
    )
    assert ids_under(tmp_path, real_runtimes[V4]) != ids_under(tmp_path, real_runtimes[V5])
    assert_mended(tmp_path, real_runtimes, reference)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "added-token-only-in-config/added-tokens-decoder",
        "missing-tokenizer-file/prefixed-vocab-txt",
        "missing-tokenizer-file/tokenizer-json-alone",
        "token-beyond-embeddings/stray-in-every-file",
        "token-name-conflict/misspelt-in-config",
    ],
)
def test_a_mechanical_fix_is_recommended_and_leaves_a_sound_folder(
    name, tmp_path, default_runtimes
):
    case = Case(CASES / name)
    case.lay_out(tmp_path)
    assert serious(tmp_path)[case.rule].recommended
    tokmend.fix(tmp_path, fixes="recommended")
    assert serious(tmp_path) == {}


@pytest.mark.slow
def test_ids_that_a_class_shifts_are_asked_of_the_loaders(tmp_path, default_runtimes):
    config = {"tokenizer_class": "XLMRobertaTokenizer"}
    files = {"sentencepiece.bpe.model": trained(), "tokenizer_config.json": json.dumps(config)}
    write_tree(tmp_path, files | {"added_tokens.json": '{"<new>": 130}'})
    finding = serious(tmp_path)["added-token-id-mismatch"]
    assert finding.message == '"<new>" declares id 130 but loads as 122'
    assert all(each.observed for each in finding.evidence)


@pytest.mark.slow
def test_repaired_merges_on_an_old_release_say_to_upgrade(tmp_path, installed_runtimes):
    files = {"tokenizer.json": (FOUNDING / "merges-with-spaces/tokenizer.json").read_bytes()}
    tokmend.fix(write_tree(tmp_path, files))
    findings = tokmend.check(tmp_path, runtimes=[OLD]).findings
    (finding,) = (each for each in findings if each.runtimes)
    assert finding.rule == "pair-merges"
    assert "Upgrade to tokenizers 0.20" in finding.help


@pytest.mark.slow
def test_a_generated_file_keeps_the_references_decoded_text(tmp_path, real_runtimes):
    repo(tmp_path, "bert", tokenizer=None, config={"transformers_version": "4.50.0"})
    before, runtime = bundle_of(tmp_path, real_runtimes[V4]), real_runtimes[V4]
    after = apply_edits(before, conversion_edits(plan_conversion(before)))
    assert after.has("tokenizer.json")
    assert decoded_change(before, after, runtime) is None
