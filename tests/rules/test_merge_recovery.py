"""The replay recovers the very pairs that training made."""

import json
import random

import pytest
from tokenizers import Tokenizer, models, trainers

from tokmend.tokenizer.merges import MergeRules, recover_pairs


@pytest.mark.parametrize(
    "affixes", [{}, {"continuing_subword_prefix": "##"}, {"end_of_word_suffix": "</w>"}]
)
@pytest.mark.parametrize("seed", range(4))
def test_trained_merges_are_recovered(seed, affixes):
    chance = random.Random(seed)
    lines = ["".join(chance.choices("ab   c", k=chance.randrange(2, 20))) for _ in range(300)]
    tokenizer = Tokenizer(models.BPE(**affixes))
    trainer = trainers.BpeTrainer(vocab_size=250, show_progress=False, **affixes)
    tokenizer.train_from_iterator(lines, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    rules = MergeRules(
        model["vocab"], model["continuing_subword_prefix"] or "", model["end_of_word_suffix"] or ""
    )

    strings = [" ".join(pair) for pair in model["merges"]]
    assert [list(pair) for _, pair in recover_pairs(strings, rules)] == model["merges"]
