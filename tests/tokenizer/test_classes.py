import json
import subprocess
from pathlib import Path

import pytest

from tests.loaders.fixtures import V4, V5
from tests.rules.cases import folder_of
from tests.support import ROOT, write_tree
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import GENERIC, effective_roles, resolved_class

GPT2, LLAMA, QWEN = "GPT2Tokenizer", "LlamaTokenizer", "Qwen2Tokenizer"


def bundle_of(directory, model_type=None, files=(), **settings):
    documents = {"tokenizer_config.json": settings, "config.json": {"model_type": model_type}}
    texts = {name: json.dumps(each) for name, each in (documents | dict(files)).items()}
    return Bundle(folder_of(write_tree(directory, texts)))


def names(bundle):
    return tuple((found := resolved_class(bundle, major)) and found.name for major in (4, 5))


@pytest.mark.parametrize(
    ("declared", "model_type", "expected"),
    [
        (None, "gpt2", (GPT2, GPT2)),
        (None, None, (None, GENERIC)),
        ("GPT2TokenizerFast", "llama", (GPT2, GPT2)),
        (GPT2, "phi3", (GPT2, GENERIC)),
        (LLAMA, "mistral", (LLAMA, GENERIC)),
        (GENERIC, "qwen2", (GENERIC, QWEN)),
        ("TokenizersBackend", "bert", (None, GENERIC)),
        ("LLaMATokenizer", "llama", (None, GENERIC)),
        ("BartTokenizer", None, ("BartTokenizer", "RobertaTokenizer")),
    ],
)
def test_resolution(tmp_path, declared, model_type, expected):
    assert names(bundle_of(tmp_path, model_type, tokenizer_class=declared)) == expected


def test_llama_class_gives_way_to_a_byte_level_file(tmp_path):
    files = {"tokenizer.json": {"pre_tokenizer": {"type": "ByteLevel"}}}
    assert names(bundle_of(tmp_path, files=files, tokenizer_class=LLAMA)) == (LLAMA, GENERIC)


def test_remote_code_is_not_resolved(tmp_path):
    bundle = bundle_of(tmp_path, "gpt2", auto_map={"AutoTokenizer": ["own.Own", None]})
    assert names(bundle) == (None, None)


def test_files_override_the_default_roles_even_with_null(tmp_path):
    files = {"special_tokens_map.json": {"pad_token": "<pad>"}}
    assert effective_roles(bundle_of(tmp_path, "gpt2", files, unk_token=None, bos_token="<s>")) == {
        "bos_token": "<s>",
        "eos_token": "<|endoftext|>",
        "pad_token": "<pad>",
    }


@pytest.mark.slow
@pytest.mark.parametrize(("major", "spec"), [(4, V4), (5, V5)])
def test_facts_are_those_of_the_real_release(real_runtimes, major, spec):
    command = [real_runtimes[spec].python, Path(__file__).with_name("survey_classes.py")]
    surveyed = subprocess.run(command, capture_output=True, check=True).stdout
    kept = ROOT / "bot" / "tokmend" / "tokenizer" / f"transformers{major}.json"
    assert settled(surveyed) == settled(kept.read_bytes())


@pytest.mark.exhaustive
@pytest.mark.parametrize(("major", "spec"), [(4, V4), (5, V5)])
def test_the_needs_of_models_are_those_of_the_real_release(real_runtimes, major, spec):
    command = [real_runtimes[spec].python, Path(__file__).with_name("survey_models.py")]
    surveyed = subprocess.run(command, capture_output=True, check=True).stdout
    assert (
        surveyed
        == (ROOT / "bot" / "tokmend" / "tokenizer" / f"model_needs{major}.json").read_bytes()
    )


def settled(survey):
    """transformers 5 defines a few classes twice, and which one it finds varies by process."""
    facts = json.loads(survey)
    classes = facts["classes"].items()
    return facts | {"classes": {k: v for k, v in classes if not k.startswith(("Cpm", "DPR"))}}
