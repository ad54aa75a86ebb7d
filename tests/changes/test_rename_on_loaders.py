"""Renames that the built-in proof accepted hold under the loaders that people run."""

import json

import pytest

import tokmend
from tests.loaders.fixtures import NEW, SENTENCEPIECE, SLOW, V4, V5
from tests.rules.cases import BASES, folder_of
from tests.support import FOUNDING, read_tree, write_tree
from tokmend.loaders.observing import observe
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.probes import STANDARD_TEXTS

pytestmark = pytest.mark.slow

TRANSFORMERS = [V4, SLOW, V5]
RESERVED = read_tree(FOUNDING / "reserved-tokens")
CHATML = {"<reserved_7>": "<|im_start|>", "<reserved_8>": "<|im_end|>"}


def as_llama(files):
    config = json.loads(files["tokenizer_config.json"]) | {"tokenizer_class": "LlamaTokenizer"}
    return files | {"tokenizer_config.json": json.dumps(config)}


def without_tokenizer_json(files):
    return {name: content for name, content in files.items() if name != "tokenizer.json"}


REPOS = {
    "reserved": (RESERVED, CHATML, [100, 101], [NEW, V4, V5, SENTENCEPIECE]),
    "llama": (as_llama(RESERVED), CHATML, [100, 101], TRANSFORMERS),
    "sentencepiece-only": (without_tokenizer_json(RESERVED), CHATML, [100, 101], [SENTENCEPIECE]),
    "llama-sentencepiece-only": (
        without_tokenizer_json(as_llama(RESERVED)),
        CHATML,
        [100, 101],
        [*TRANSFORMERS, SENTENCEPIECE],
    ),
    "llama-roles": (
        read_tree(BASES / "llama"),
        {"<s>": "</s>", "</s>": "<s>"},
        [1, 2],
        TRANSFORMERS,
    ),
    "bert": (
        "google-bert/bert-base-uncased",
        {"[unused0]": "[ENT]", "[MASK]": "<mask>"},
        [1, 103],
        [NEW, *TRANSFORMERS],
    ),
    "bert-vocab-txt": (
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        {"[unused0]": "[ENT]"},
        [1],
        TRANSFORMERS,
    ),
    "smollm2": (
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        {"<|im_start|>": "<|turn|>"},
        [1],
        [NEW, *TRANSFORMERS],
    ),
    "whisper": (
        "openai/whisper-tiny",
        {"<|startoflm|>": "<|speaker|>"},
        [50360],
        [NEW, *TRANSFORMERS],
    ),
}


@pytest.mark.parametrize("repo", REPOS)
def test_a_rename_holds(repo, real_runtimes, tmp_path):
    source, names, ids, specs = REPOS[repo]
    target = source if isinstance(source, str) else write_tree(tmp_path / "source", source)
    result = tokmend.rename(target, names, output=tmp_path / "copy")
    files = {name: each for name, each in read_tree(tmp_path / "copy").items() if "/" not in name}
    after = Bundle(folder_of(write_tree(tmp_path / "after", files)))
    before = after.with_files(
        {name: old for name, (old, _) in result.files.items() if name in files}
    )
    texts = [*STANDARD_TEXTS, *names.values(), *(f"a {new}b" for new in names.values())]
    for spec in specs:
        was, now = (observe(bundle, real_runtimes[spec], texts) for bundle in (before, after))
        assert was.works and now.works, (spec, was.failure, now.failure)
        for new, token_id in zip(names.values(), ids, strict=True):
            # sentencepiece puts its word mark first.
            assert now.encoded[new].bare[spec == SENTENCEPIECE :] == (token_id,), spec
            assert token_id in now.encoded[f"a {new}b"].bare, spec
        assert all(was.encoded[text].ids == now.encoded[text].ids for text in STANDARD_TEXTS), spec
        for trait in was.traits.keys() - {"a chat", "a prompt"}:
            assert was.traits[trait] == now.traits[trait], (spec, trait)
        assert not any(old in now.traits.get("a chat", "") for old in names), spec


def test_runtimes_join_the_proof(installed_runtimes, tmp_path):
    repo = write_tree(tmp_path, as_llama(RESERVED))
    result = tokmend.rename(repo, CHATML, runtimes=[SLOW, SENTENCEPIECE], dry_run=True)
    told = '"<|im_start|>" encodes to 100, "<|im_end|>" encodes to 101'
    assert {row.loader: row.after for row in result.loaders} == {SLOW: told, SENTENCEPIECE: told}
