"""`edit --chat-template` takes the standard files, and refuses a template in its wrapping."""

import json

import pytest

import tokmend
from tests.changes.test_edit import CHAT, CONFIG, OTHER_TEMPLATE
from tests.support import read_tree, write_tree
from tokmend.tokenizer.chat.supplied import supplied_template

NAMED = [{"name": "rag", "template": "{{ documents }}"}, {"name": "default", "template": "{{ a }}"}]
MULTILINE = "{% for m in messages %}\n{{ m.content }}\n{% endfor %}"


def test_the_template_in_a_json_file_becomes_the_template(tmp_path):
    repo, file = write_tree(tmp_path / "repo", CHAT), tmp_path / "chat_template.json"
    file.write_text(json.dumps({"chat_template": OTHER_TEMPLATE}, indent=2), encoding="utf-8-sig")
    tokmend.edit(repo, chat_template=file, runtimes=["none"])
    assert json.loads((repo / CONFIG).read_text())["chat_template"] == OTHER_TEMPLATE


@pytest.mark.parametrize(
    "data",
    [
        {"eos_token": "</s>", "chat_template": "{{ a }}"},
        {"chat_template": NAMED},
        {"chat_template": {"default": "{{ a }}"}},
        NAMED,
    ],
)
def test_each_json_layout_gives_its_default_template(data):
    assert supplied_template(json.dumps(data), "new.txt") == "{{ a }}"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(MULTILINE), "wrapped in quotes"),
        (f"'{MULTILINE}'\n", "wrapped in quotes"),
        (f"“{MULTILINE}”", "wrapped in quotes"),
        (f'tokenizer.chat_template = """{MULTILINE}"""', "wrapped in quotes"),
        (f'  "chat_template": {json.dumps(MULTILINE)},\n', "wrapped in quotes"),
        (json.dumps({"chat_template": f'"{MULTILINE}"'}), "wrapped in quotes"),
        (json.dumps(MULTILINE)[1:-1], "for its line breaks"),
        (f"```jinja\n{MULTILINE}\n```\n", "Markdown fence"),
        (f"Try this:\n\n~~~\n{MULTILINE}\n~~~\nGood luck", "Markdown fence"),
        ('{"chat_template": "{{ a }}",}', "not valid JSON"),
        ("// exported\n" + json.dumps({"chat_template": MULTILINE}, indent=1), "not valid JSON"),
        (repr({"chat_template": MULTILINE}), "not valid JSON"),
        (f"chat_template: |\n{MULTILINE}", "not valid JSON"),
        ('{"eos_token": "</s>"}', "has no template"),
        (json.dumps({"chat_template": NAMED[:1]}), 'only "rag"'),
    ],
)
def test_a_wrapped_template_is_refused_with_the_cause(text, cause):
    with pytest.raises(tokmend.RefusedError, match=cause):
        supplied_template(text, "new.jinja")


@pytest.mark.parametrize(
    "text",
    [
        f"Answer like this:\n```json\n[]\n```\n{MULTILINE}\n```json\n",
        '{"turns": {{ messages | tojson }} }',
        "{{ 'Call it so: {{ name }}\\n' }}{{ '\\n' + messages[0].content + '\\n' }}",
    ],
)
def test_a_template_may_write_fences_json_and_escapes_itself(text):
    assert supplied_template(text, "new.jinja") == text


@pytest.mark.parametrize(
    "text", ["User: {{ prompt }}", "{% for m in messages %}{{ m.text }}\n.{% endfor %}"]
)
def test_a_template_that_drops_every_message_is_refused(tmp_path, text):
    repo = write_tree(tmp_path, CHAT)
    with pytest.raises(tokmend.RefusedError, match="drops every message"):
        tokmend.edit(repo, chat_template=text, runtimes=["none"])
    assert read_tree(repo) == CHAT
