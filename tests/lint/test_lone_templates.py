"""A chat template is checked by itself, with no tokenizer beside it."""

import json

import pytest

import tokmend

TURNS = "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>\n{% endfor %}"
PROMPT = "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
SOUND = TURNS + PROMPT


def serious(path, content):
    path.write_bytes(content.encode())
    result = tokmend.check(path)
    assert result.status == "checked"
    return [(each.rule, each.file) for each in result.findings if each.severity >= "warning"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "template",
    [
        SOUND,
        SOUND + "\n\n\n",
        SOUND + "\n   ",
        SOUND.replace("\n", "\r\n"),
        SOUND.replace("{% endif %}", "{% else %}<|done|>{% endif %}"),
    ],
)
def test_a_sound_one_passes_whatever_follows_its_last_turn(tmp_path, template):
    assert serious(tmp_path / "mine.jinja", template) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("template", "rule"),
    [
        (SOUND.replace("{% endfor %}", ""), "template-syntax"),
        (TURNS, "generation-prompt-ignored"),
        (SOUND.replace("<|end|>", ""), "turn-without-stop-token"),
        (
            SOUND.replace("in messages", "in messages if m.role != 'system'"),
            "template-drops-message",
        ),
    ],
)
def test_a_defect_is_found_in_either_kind_of_file(tmp_path, template, rule):
    assert serious(tmp_path / "mine.jinja", template) == [(rule, "mine.jinja")]
    wrapped = json.dumps({"chat_template": template})
    assert serious(tmp_path / "chat_template.json", wrapped) == [(rule, "chat_template.json")]
