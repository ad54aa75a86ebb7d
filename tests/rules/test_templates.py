"""What the cases cannot show: limits, and values of any type."""

import json
import random

import pytest

from tests.rules.cases import BASES, folder_of
from tests.rules.weights import TABLE, random_rows, safetensors, with_embeddings
from tests.support import read_tree, write_tree
from tokmend.analysis.diagnose import diagnose
from tokmend.api.checking import check
from tokmend.core.findings import Status
from tokmend.core.options import LintOptions
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.chat.markers import turn_end
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.chat.sandbox import program

CHAT = read_tree(BASES / "chat")
RULES = tuple(n for n, rule in all_rules().items() if rule.topic in ("templates", "weights"))
LOOP = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"


def with_template(directory, text):
    config = json.loads(CHAT["tokenizer_config.json"]) | {"chat_template": text}
    return write_tree(directory, CHAT | {"tokenizer_config.json": json.dumps(config)})


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("{{ 'a' * 10 ** 11 }}", "needs more memory than the limit"),
        pytest.param(LOOP, "does not finish within the CPU limit", marks=pytest.mark.slow),
    ],
)
def test_a_runaway_template_is_one_finding(tmp_path, text, reason):
    result = check(with_template(tmp_path, text))
    assert result.status is Status.CHECKED
    (finding,) = result.findings
    assert finding.rule == "template-syntax"
    assert reason in finding.message
    assert "template-drops-message" in {each.rule for each in result.skipped}


@pytest.mark.parametrize(
    ("text", "rendered"),
    [
        ("{{ strftime_now('%d %b %Y') }} {{ [1, 2, 3] | random }}", "15 Jan 2025 1"),
        ("{{ {'é': '<a>'} | tojson }}", '{"é": "<a>"}'),
        ("  {% if true %}\na\r\n  {% endif %}\nb\n", "a\nb"),
        ("{% generation %}a{% endgeneration %}", "a"),
        ("{{ '\\ud800' }}", "?"),
    ],
)
def test_rendering(text, rendered):
    assert program(text).render({}) == rendered


@pytest.mark.parametrize(
    ("ending", "token_id"),
    [
        ("<|im_end|>\n{% endfor %}<|endoftext|>", 2),
        ("{{ '<|endoftext|>' if loop.last else '<|im_end|>' }}{% endfor %}", 0),
        ("{% endfor %}", None),
    ],
)
def test_turn_end(tmp_path, ending, token_id):
    text = "{% for m in messages %}<|im_start|>{{ m.role }}: {{ m.content }}" + ending
    bundle = Bundle(folder_of(with_template(tmp_path, text)))
    end = turn_end(bundle)
    assert (end and end.id) == token_id
    assert len(chat_probe_texts(bundle)) == 3


@pytest.mark.slow
def test_values_of_any_type_crash_no_rule(tmp_path):
    keys = {
        "tokenizer_config.json": "chat_template eos_token bos_token image_token auto_map "
        "extra_special_tokens added_tokens_decoder",
        "config.json": "vocab_size text_config decoder architectures eos_token_id pad_token_id "
        "auto_map image_token_index pad_vocab_size_multiple embedding_size",
        "generation_config.json": "eos_token_id stop_strings do_sample",
    }
    values = [None, True, -1, 0, 298, 2**70, 1.5, "", "x", [], [[]], [{}], ["x", 0], {}, {"a": {}}]
    weights = {"model.safetensors": safetensors({TABLE: random_rows(299)})}
    generator = random.Random(0)
    for _ in range(150):
        files = CHAT | weights
        for name, names in keys.items():
            changes = {key: generator.choice(values) for key in generator.sample(names.split(), 2)}
            files[name] = json.dumps(json.loads(CHAT[name]) | changes)
        write_tree(tmp_path, files)
        asked = generator.random() < 0.5
        folder = with_embeddings(tmp_path) if asked else folder_of(tmp_path)
        assert (
            diagnose(Bundle(folder, LintOptions(select=RULES, weights=asked))).runner.failed == []
        )
