"""The accuracy benchmark's judge strikes out candidates by evidence, and sees each kind of harm."""

import json

import pytest

from benchmarks.accuracy import harm
from benchmarks.accuracy.files import Files
from benchmarks.accuracy.judge import AUTO, OLDER, RAW, Consumer, Judgement

V4, V5 = AUTO
SLOW, OLD = Consumer("slow", V4.release), Consumer("auto", OLDER)
SAVED_BY_4 = {"tokenizer_config.json": {"added_tokens_decoder": {}}, "special_tokens_map.json": {}}
SAVED_BY_5 = {"tokenizer_config.json": {"backend": "tokenizers"}}
WITH_FILE = {"tokenizer.json": {}}
FAILS = {"failure": "load", "error": "ValueError"}


def gives(*ids, **more):
    return {
        "class": "SomeTokenizerFast",
        "ids": {"text": [list(ids)]},
        "abilities": ["encode"],
        "inputs": ["input_ids"],
        "limit": 512,
        "eos": 2,
    } | more


def judged(folder, files, seen):
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return Judgement(Files(folder), seen)


def stamped(version):
    return {"config.json": {"transformers_version": version}}


@pytest.mark.parametrize(
    ("files", "left"),
    [
        (WITH_FILE, {V4, V5, SLOW, OLD, RAW}),
        (WITH_FILE | stamped("5.27.1"), {V4, V5, SLOW, OLD, RAW}),
        (WITH_FILE | SAVED_BY_4 | stamped("5.27.1"), {V4, SLOW, OLD}),
        (WITH_FILE | SAVED_BY_4 | stamped("4.44.0"), {OLD}),
        (WITH_FILE | SAVED_BY_5, {V5}),
        (SAVED_BY_4, {SLOW}),
    ],
)
def test_evidence_strikes_out_candidates(tmp_path, files, left):
    seen = dict.fromkeys((V4, V5, OLD, RAW), gives(1)) | {SLOW: gives(1, **{"class": "Slow"})}
    assert set(judged(tmp_path, files, seen).candidates) == left


@pytest.mark.parametrize(
    ("after", "fault"),
    [
        ({V5: gives(1)}, None),
        ({V4: gives(7)}, harm.harmed_candidates),
        ({V5: gives(9)}, harm.misled_consumers),
        ({V5: FAILS}, harm.broken_consumers),
        ({V4: gives(1, abilities=[])}, harm.broken_consumers),
        ({V4: gives(1, limit=514)}, harm.self_contradictions),
        ({V4: gives(1, inputs=["input_ids", "token_type_ids"])}, harm.self_contradictions),
    ],
)
def test_each_harm_is_seen_alone(tmp_path, after, fault):
    before = judged(tmp_path, WITH_FILE | SAVED_BY_4, {V4: gives(1), V5: gives(7)})
    changed = Judgement(before.files, before.seen | after)
    faults = (
        harm.harmed_candidates,
        harm.misled_consumers,
        harm.broken_consumers,
        harm.self_contradictions,
    )
    assert [found for found in faults if found(before, changed)] == ([fault] if fault else [])


@pytest.mark.parametrize(("head", "is_harm"), [("LlamaForCausalLM", False), ("LlamaModel", True)])
def test_only_a_causal_model_may_lose_its_eos(tmp_path, head, is_harm):
    before = judged(tmp_path, {"config.json": {"architectures": [head]}}, {V4: gives(1, 5, 2)})
    after = Judgement(before.files, {V4: gives(1, 5)})
    assert bool(harm.harmed_candidates(before, after)) == is_harm


@pytest.mark.parametrize(("files", "counts"), [(WITH_FILE, False), ({}, True)])
def test_a_slow_class_is_set_aside_only_beside_tokenizer_json(tmp_path, files, counts):
    before = judged(tmp_path, files, {V4: gives(1), SLOW: gives(7, **{"class": "Slow"})})
    after = Judgement(before.files, {V4: gives(1), SLOW: gives(1)})
    assert harm.harmed_candidates(before, after)
    assert bool(harm.harmed_candidates(*harm.without_slow_classes(before, after))) is counts
