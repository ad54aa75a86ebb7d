"""The rules on GGUF files, and their fixes, with tokmend's own encoder as the judge."""

import pytest
from msgspec.structs import replace

from tests.gguf.defects import DEFECTS, padded_over, retyped, with_hidden_tool_tags
from tests.gguf.files import NORMAL, USER_DEFINED, converted, gguf_folder, write_gguf
from tests.loaders.fixtures import repo
from tests.rules.cases import BASES, folder_of
from tokmend.analysis.jobs import AnalysisRequest, RepairRequest, analyse, repair
from tokmend.core.findings import FixLevel, Severity
from tokmend.core.folders import Base
from tokmend.core.options import LintOptions
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.probes import STANDARD_TEXTS

TEXTS = (*STANDARD_TEXTS, "<|im_start|>user\nHi")


def analysis_of(folder):
    found = analyse(folder, AnalysisRequest(options=LintOptions(), plan=False))
    assert not [each for each in found.skipped if each.reason.startswith("the rule")]
    return found


def serious(folder):
    return {f.rule: f for f in analysis_of(folder).findings if f.severity > Severity.NOTE}


def folder_with(tmp_path, base, source=None, **keys):
    folder = gguf_folder(write_gguf(tmp_path / "a" / "b" / "x.gguf", converted(base) | keys))
    origin = source and Base(name="acme/source", relation="quantized", folder=folder_of(source))
    return replace(folder, base=origin)


def behaviour(bundle):
    loaded = pipeline(bundle)
    return [loaded.encode(text) for text in TEXTS], loaded.vocab.stop_ids


def test_every_rule_has_a_defect():
    rules = {name for name, rule in all_rules().items() if rule.topic == "gguf"}
    assert rules <= {defect.rule for defect in DEFECTS.values()} | {"gguf-hidden-marker"}


def test_hidden_tool_tags_are_found_and_mended(tmp_path):
    keys = with_hidden_tool_tags(converted("chat"))
    folder = folder_with(tmp_path, "chat", **keys)
    assert serious(folder)["gguf-hidden-marker"].count == 2
    patch = repair(folder, RepairRequest(options=LintOptions(), fixes=FixLevel.UNSAFE))
    before, after = pipeline(Bundle(folder)), pipeline(Bundle(folder, changed=patch.files))
    ids = before.encode("<call>a</call><|im_end|>")
    assert after.encode("<call>a</call><|im_end|>") == ids
    assert before.decode(ids, skip_special=True) == "a"
    assert after.decode(ids, skip_special=True) == "<call>a</call>"
    assert "gguf-hidden-marker" not in {left.rule for left in patch.remaining}


def test_a_control_token_that_ends_generation_may_stay_hidden(tmp_path):
    keys = with_hidden_tool_tags(converted("chat"))
    keys["token_type"][-2] = USER_DEFINED
    folder = folder_with(tmp_path, "chat", eom_token_id=len(keys["tokens"]) - 1, **keys)
    assert "gguf-hidden-marker" not in serious(folder)


@pytest.mark.parametrize("source", [False, True])
@pytest.mark.parametrize("base", ["bert", "byte-bpe", "chat", "llama", "unigram"])
def test_sound_files_are_clean(base, source, tmp_path):
    folder = folder_with(tmp_path, base, BASES / base if source else None)
    assert serious(folder) == {}
    assert analysis_of(folder).skipped == ()


@pytest.mark.parametrize(
    ("name", "source"),
    [(n, s) for n, each in DEFECTS.items() for s in (True, False) if s or each.found_alone],
)
def test_a_defect_is_found_and_mended(name, source, tmp_path):
    defect = DEFECTS[name]
    folder = gguf_folder(defect.write(tmp_path / "bad", source=source))
    assert serious(folder)[defect.rule].file == "q4.gguf"
    patch = repair(folder, RepairRequest(options=LintOptions(), fixes=FixLevel.UNSAFE))
    assert bool(patch.files) == (source or defect.mended_alone)
    if patch.files:
        mended = Bundle(folder, changed={"q4.gguf": patch.files["q4.gguf"]})
        assert behaviour(mended) == behaviour(Bundle(folder_with(tmp_path, defect.base)))
        assert defect.rule not in {each.rule for each in patch.remaining}


TRAPS = {
    "another EOS, where the turn's end stops by its text": ("chat", lambda k: {"eos_token_id": 0}),
    "a turn's end typed normal": ("chat", lambda k: retyped(k, [2], NORMAL)),
    "a user-defined marker": ("chat", lambda k: retyped(k, [1], USER_DEFINED)),
    "another name for the same split": ("chat", lambda k: {"pre": "phi-2"}),
    "a name that tokmend does not encode with": ("chat", lambda k: {"pre": "superbpe"}),
    "kimi-k2 without merges": ("chat", lambda k: {"pre": "kimi-k2", "merges": None}),
    "default for sentencepiece": ("llama", lambda k: {"pre": "default"}),
    "BOS by default": ("llama", lambda k: {"bos_token_id": None}),
    "padding of -1": ("llama", lambda k: {"padding_token_id": 2**32 - 1}),
    "several empty tokens": (
        "bert",
        lambda k: {"tokens": [*k["tokens"], "", ""], "token_type": [*k["token_type"], 1, 1]},
    ),
    "an embedder without a template": (
        "chat",
        lambda k: {"chat_template": None, "llama.pooling_type": 3},
    ),
    "a template that is only laid out otherwise": (
        "chat",
        lambda k: {"chat_template": "{# By the quantizer. #}" + k["chat_template"]},
    ),
}


@pytest.mark.parametrize("name", TRAPS)
def test_harmless_files_raise_no_alarm(name, tmp_path):
    base, plant = TRAPS[name]
    folder = folder_with(tmp_path, base, BASES / base, **plant(converted(base)))
    assert serious(folder) == serious(replace(folder, base=None)) == {}


def test_a_lost_marker_is_found_without_the_source(tmp_path):
    folder = folder_with(tmp_path, "chat", **padded_over(converted("chat"), [1]))
    assert list(serious(folder)) == ["template-marker-split"]


def test_a_stop_token_that_only_the_source_lists_becomes_the_end_of_a_turn(tmp_path):
    source = repo(tmp_path / "source", "chat", generation_config={"eos_token_id": [2, 40]})
    found = serious(folder_with(tmp_path, "chat", source))["gguf-roles-differ"]
    assert "--override-kv tokenizer.ggml.eot_token_id=int:40" in found.help
    assert "tokmend fix --fixes recommended x.gguf" in found.help


@pytest.mark.parametrize("stops", [[2, 1], [40]], ids=["opens a turn", "the source is wrong"])
def test_other_stop_tokens_of_the_source_raise_no_alarm(stops, tmp_path):
    source = repo(tmp_path / "source", "chat", generation_config={"eos_token_id": stops})
    assert serious(folder_with(tmp_path, "chat", source)) == {}


def test_a_template_that_transformers_passes_over_is_named(tmp_path):
    source = repo(tmp_path / "source", "chat")
    (source / "chat_template.jinja").write_text("Hello.\n" + converted("chat")["chat_template"])
    found = serious(folder_with(tmp_path, "chat", source))["gguf-template-differs"]
    assert "the copy in its tokenizer_config.json" in found.message
    assert "--override-kv" not in found.help


def test_a_source_with_another_vocabulary_is_not_compared_and_that_is_recorded(tmp_path):
    folder = folder_with(tmp_path, "chat", BASES / "llama")
    assert serious(folder) == {}
    assert "gguf-ids-differ" in {each.rule for each in analysis_of(folder).skipped}


def test_a_model_that_tokmend_cannot_encode_with_is_recorded(tmp_path):
    found = analysis_of(folder_with(tmp_path, "llama", model="rwkv"))
    assert [each.reason for each in found.skipped] == [
        "tokmend does not encode with this GGUF's model"
    ]


def test_a_name_that_cuts_through_the_vocabulary_is_suspect_without_the_source(tmp_path):
    keys = converted("chat")
    pairs = [(sign, letter) for sign in "._(" for letter in "abcdef"]
    keys["tokens"] += map("".join, pairs)
    keys["token_type"] += [NORMAL] * len(pairs)
    keys["merges"] += map(" ".join, pairs)
    assert serious(folder_with(tmp_path, "chat", **keys | {"pre": "qwen2"})) == {}
    found = serious(folder_with(tmp_path, "chat", **keys))["gguf-pre-tokenizer"]
    assert (found.severity, found.fix) == (Severity.WARNING, None)


@pytest.mark.slow
@pytest.mark.parametrize("value", [True, 7, "x", ["x"], [1], [0.5], b"x"], ids=repr)
def test_no_value_makes_a_rule_fail(value, tmp_path):
    for base in ("chat", "unigram"):
        for key in ("model", "pre", "tokens", "token_type", "scores", "merges", "eos_token_id"):
            analysis_of(folder_with(tmp_path, base, BASES / base, **{key: value}))
        for key in ("chat_template", "precompiled_charsmap", "add_eos_token", "general.name"):
            analysis_of(folder_with(tmp_path, base, BASES / base, **{key: value}))
