"""Any JSON value may stand anywhere in a repo's files, and no rule may trip over it."""

import json
import random

import pytest

from tests.rules.cases import BASES, folder_of
from tests.support import read_tree, write_tree
from tokmend.analysis.jobs import AnalysisRequest, analyse
from tokmend.core.options import LintOptions

ODD = [
    None,
    True,
    -1,
    0,
    2**70,
    1.5,
    "",
    "x",
    "\ud800",
    [],
    [None],
    [[]],
    ["a", 1],
    {},
    {"a": None},
]
OPTIONAL_KEYS = [
    *("added_tokens_decoder", "additional_special_tokens", "extra_special_tokens", "auto_map"),
    *("chat_template", "text_config", "pad_token", "eos_token_id", "max_length", "legacy"),
]


def places(value, depth=0):
    keys = list(value) if isinstance(value, dict) else range(len(value))
    for key in keys[:12]:
        yield value, key
        if isinstance(value[key], dict | list) and depth < 5:
            yield from places(value[key], depth + 1)


def mutated(files, chance):
    name = chance.choice([name for name in files if name.endswith(".json")])
    document = json.loads(files[name])
    container, key = chance.choice(list(places(document)))
    if chance.random() < 0.2 and name != "tokenizer.json":
        container, key = document, chance.choice(OPTIONAL_KEYS)
    container[key] = chance.choice(ODD)
    if chance.random() < 0.1:
        del container[key]
    return files | {name: json.dumps(document)}, f"{name} {key!r}"


@pytest.mark.parametrize("base", sorted(path.name for path in BASES.iterdir()))
@pytest.mark.parametrize("edits", [40, pytest.param(400, marks=pytest.mark.exhaustive)])
def test_no_rule_fails_on_a_value_of_another_type(base, edits, tmp_path):
    chance, failures = random.Random(base), set()
    request = AnalysisRequest(options=LintOptions(), plan=False, locate=True, identify=True)
    for _ in range(edits):
        files, change = mutated(read_tree(BASES / base), chance)
        analysis = analyse(folder_of(write_tree(tmp_path, files)), request)
        broken = (each for each in analysis.skipped if each.reason.startswith("the rule"))
        failures |= {f"{change}: {each.rule}: {each.reason}" for each in broken}
    assert failures == set()
