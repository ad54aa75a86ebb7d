"""Any value can stand under any key of a config, and no rule may crash on it."""

import json
import random

import pytest

from tests.rules.cases import BASES, folder_of
from tests.support import read_tree, write_tree
from tokmend.lint.results import run_rule
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.tokens import ROLES

IDS = ("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id")
LISTS = ("additional_special_tokens", "extra_special_tokens")
KEYS = {
    "tokenizer_config.json": (
        *(*ROLES, *LISTS, "added_tokens_decoder", "tokenizer_class", "auto_map", "name_or_path"),
        *("add_bos_token", "add_eos_token", "add_prefix_space", "legacy", "model_input_names"),
        *("do_lower_case", "strip_accents", "model_max_length", "clean_up_tokenization_spaces"),
    ),
    "config.json": (
        *(*IDS, "model_type", "tokenizer_class", "architectures", "text_config", "vocab_size"),
        *("max_position_embeddings", "position_embedding_type", "type_vocab_size"),
    ),
    "generation_config.json": IDS,
    "special_tokens_map.json": (*ROLES, *LISTS),
}
VALUES = (
    *(None, True, False, 0, -1, 2, 10**30, 1.5, float("inf"), float("nan"), "", "\ud800", "<s>"),
    *([], [None], [[1]], [1, 2**70], ["<s>"], {}, {"content": 1}, {"1": {"content": "x"}}),
    *("roberta", "qwen2", "GPT2Tokenizer", "LlamaTokenizer", "BERTTokenizer", "T5Tokenizer"),
)


@pytest.mark.parametrize("base", sorted(path.name for path in BASES.iterdir()))
def test_no_rule_crashes(base, tmp_path):
    files = read_tree(BASES / base)
    sound = Bundle(folder_of(write_tree(tmp_path, files)))
    rules = [each for each in all_rules().values() if each.topic in ("classes", "special_tokens")]
    chance = random.Random(base)
    for _ in range(60):
        changed = {}
        for name, keys in KEYS.items():
            odd = {key: chance.choice(VALUES) for key in chance.sample(keys, chance.randrange(4))}
            changed[name] = json.dumps(json.loads(files.get(name, "{}")) | odd).encode()
        bundle = sound.with_files(changed)
        for rule in rules:
            outcome = run_rule(rule, bundle)
            assert not outcome.failed, (rule.name, outcome.skipped, changed)
