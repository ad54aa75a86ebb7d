import json

import pytest

from tests.rules.cases import BASES, folder_of
from tests.support import read_tree, write_tree
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.model_kind import (
    ModelKind,
    has_readers_of_saved_settings,
    may_write_code,
    model_kind,
)


def repo(directory, files):
    tokenizer = read_tree(BASES / "byte-bpe")
    del tokenizer["config.json"]
    written = {name: json.dumps(content).encode() for name, content in files.items()}
    write_tree(directory, tokenizer | written)
    return Bundle(folder_of(directory))


def headed(head, **settings):
    return {"config.json": {"architectures": [head], **settings}}


@pytest.mark.parametrize(
    ("files", "kind", "has_raw_readers"),
    [
        ({}, ModelKind.UNKNOWN, False),
        (headed("OwnForCausalLM"), ModelKind.CAUSAL, True),
        (headed("LlavaForConditionalGeneration"), ModelKind.CAUSAL, True),
        (headed("MarianMTModel", is_encoder_decoder=True), ModelKind.TEXT_TO_TEXT, False),
        (headed("WhisperForConditionalGeneration"), ModelKind.SPEECH, False),
        (headed("Qwen3ForSequenceClassification"), ModelKind.CLASSIFIER, False),
        (headed("BertModel", model_type="bert"), ModelKind.ENCODER, False),
        (headed("BertForMaskedLM") | {"model.onnx": ""}, ModelKind.ENCODER, True),
        (headed("Qwen3ForCausalLM") | {"modules.json": []}, ModelKind.EMBEDDER, True),
        ({"adapter_config.json": {"task_type": "CAUSAL_LM"}}, ModelKind.CAUSAL, False),
        ({"adapter_config.json": {"task_type": "SEQ_CLS"}}, ModelKind.CLASSIFIER, False),
        ({"config.json": ["no object"]}, ModelKind.UNKNOWN, False),
    ],
)
def test_the_kind_decides_who_reads_the_file(tmp_path, files, kind, has_raw_readers):
    bundle = repo(tmp_path, files)
    assert model_kind(bundle) is kind
    assert has_readers_of_saved_settings(bundle) == has_raw_readers


@pytest.mark.parametrize(
    ("head", "word", "expected"),
    [
        ("GPT2LMHeadModel", "ĠĠĠĠ", True),
        ("GPT2LMHeadModel", "Ġprose", False),
        ("GPTBigCodeForCausalLM", "Ġprose", True),
        ("VisionEncoderDecoderModel", "Ġprose", False),
        ("ModernBertForMaskedLM", "ĠĠĠĠ", False),
    ],
)
def test_a_code_model_shows_in_its_name_or_its_vocabulary(tmp_path, head, word, expected):
    vocabulary = {f"w{number}": number for number in range(3000)} | {word: 3000}
    document = {"model": {"type": "BPE", "vocab": vocabulary, "merges": []}}
    assert may_write_code(repo(tmp_path, headed(head) | {"tokenizer.json": document})) == expected
