"""`tokmend template`, and `fix` and `edit --support` on each place where a template is kept."""

import json
import subprocess

import gguf
import pytest
from typer.testing import CliRunner

import tokmend
from tests.gguf.files import converted, write_gguf
from tests.loaders.fixtures import V4, V5
from tests.rules.cases import BASES
from tests.support import read_tree, write_tree
from tokmend.cli.app import app

CHAT, CONFIG = read_tree(BASES / "chat"), "tokenizer_config.json"
PLAIN = json.loads(CHAT[CONFIG])["chat_template"]
RICH = """\
{%- if tools %}
    {{- tools | tojson }}
{%- endif %}
{%- for m in messages if m.role != 'developer' %}
    {{- '<|im_start|>' + m.role + '\\n' }}
    {%- if loop.last and m.reasoning_content %}
        {{- '<think>' + m.reasoning_content + '</think>' }}
    {%- endif %}
    {{- '' + m.content }}
    {%- for call in m.tool_calls or [] %}
        {{- '<tool_call>' + call.function | tojson + '</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\\n' }}
    {%- if enable_thinking is false %}
        {{- '<think></think>' }}
    {%- endif %}
{%- endif %}
"""
MENDED = RICH.replace("m.content }}", "(m.content or '') }}")
ADDABLE = ["null-content", "typed-content", "developer", "prefix-preserving", "assistant-mask"]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def lone(directory, text, name="mine.jinja"):
    return write_tree(directory, {name: text}) / name


def gaps(target):
    return {name for template in tokmend.template(target).templates for name in template.gaps}


def with_every_copy(directory, text):
    """Write a repo in which a tokenizer, a processor and a GGUF file each hold the template."""
    files = {
        CONFIG: json.dumps(json.loads(CHAT[CONFIG]) | {"chat_template": text}),
        "chat_template.jinja": text.replace("\n{", "\r\n{"),
        "chat_template.json": json.dumps({"chat_template": text}),
        "processor_config.json": json.dumps({"chat_template": text}),
    }
    write_gguf(directory / "model.gguf", converted("chat") | {"chat_template": text})
    return write_tree(directory, CHAT | files)


def copies_in(repo):
    return {
        *(
            json.loads((repo / name).read_text())["chat_template"]
            for name in (CONFIG, "chat_template.json", "processor_config.json")
        ),
        (repo / "chat_template.jinja").read_text(),
        gguf.GGUFReader(repo / "model.gguf").fields["tokenizer.chat_template"].contents(),
    }


def test_template_tells_features_switches_markers_and_gaps(tmp_path):
    file = lone(tmp_path, RICH)
    (template,) = json.loads(run("template", file, "--format", "json").stdout)["templates"]
    assert template["file"] == "mine.jinja"
    assert {name for name, has in template["features"].items() if not has} == {"images", *ADDABLE}
    assert set(template["gaps"]) == {"images", *ADDABLE} and len(template["features"]) == 12
    assert template["switches"] == {"enable_thinking": [True, False]}
    assert template["reasoning_markers"] == ["<think>", "</think>"]
    assert template["tool_markers"] == ["<tool_call>", "</tool_call>"]
    assert "a chat with a developer message" in run("template", file).stdout


def test_a_feature_is_what_the_render_shows(tmp_path):
    boasting = "{% set known = ['developer', tools, 'tool_calls', 'image', 'text'] %}" + PLAIN
    assert gaps(lone(tmp_path, boasting)) >= {"tools", "tool-calls", "images", "typed-content"}


def test_typed_content_includes_the_system_prompt(tmp_path):
    read = "message.content if message.content is string or loop.first and message.role == 'system'"
    text = PLAIN.replace("message.content", f"{read} else message.content[0].text")
    assert "typed-content" in gaps(lone(tmp_path, text))


def test_a_byte_order_mark_stays_first(tmp_path):
    file = lone(tmp_path, RICH.encode("utf-8-sig"))
    tokmend.edit(file, support=["developer"])
    assert file.read_text().startswith("\ufeff{%- set ") and "developer" not in gaps(file)


@pytest.mark.slow
def test_a_lone_file_gets_every_feature_once(tmp_path):
    file = lone(tmp_path, RICH)
    tokmend.edit(file, support=ADDABLE)
    assert gaps(file) == {"images"}
    assert not tokmend.edit(file, support=ADDABLE).targets[0].files
    assert [path.name for path in tmp_path.iterdir()] == ["mine.jinja"]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_lone_file_is_fixed_in_one_line(tmp_path, ending):
    file = lone(tmp_path, RICH.replace("\n", ending).encode())
    tokmend.fix(file, fixes="recommended", select=["template-tool-call-error"])
    assert file.read_bytes() == MENDED.replace("\n", ending).encode()


def test_a_fix_changes_every_copy(tmp_path):
    repo = with_every_copy(tmp_path, RICH)
    tokmend.fix(repo, fixes="recommended", select=["template-tool-call-error"])
    assert copies_in(repo) == {MENDED}


@pytest.mark.slow
def test_a_feature_goes_into_every_copy(tmp_path):
    repo = with_every_copy(tmp_path, MENDED)
    (result,) = tokmend.edit(repo, support=["assistant-mask"]).targets
    (text,) = copies_in(repo)
    assert "endgeneration" in text and not any(edit.notes for edit in result.applied)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "feature", "reason"),
    [
        ("{% for m in messages %}", "assistant-mask", "it is broken"),
        ("{{ messages[0].content }}", "assistant-mask", "a chat with an answer does not show it"),
        (
            PLAIN.replace("in messages", "in messages if message.role in ['user', 'assistant']"),
            "developer",
            "a chat with a system prompt does not show that either",
        ),
        ("{{ messages | length }}" + PLAIN, "prefix-preserving", "where a shorter one had"),
    ],
)
def test_what_cannot_be_proved_is_refused_with_the_reason(tmp_path, text, feature, reason):
    file = lone(tmp_path, text)
    with pytest.raises(tokmend.RefusedError, match=reason):
        tokmend.edit(file, support=[feature])
    assert file.read_text() == text


@pytest.mark.slow
def test_a_feature_is_proposed_to_each_repo_that_lacks_it(hub, monkeypatch, tmp_path):
    done = write_tree(tmp_path / "done", CHAT)
    tokmend.edit(done, support=["assistant-mask"])
    repos = {"acme/one": CHAT, "acme/two": CHAT, "acme/done": read_tree(done)}
    for name, files in repos.items():
        hub.add_repo(name, files)
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot", orgs=["acme"]))
    command = ("edit", *repos, "--support", "assistant-mask", "--pr")
    assert "render byte for byte as before" in run(*command).stdout and not hub.writes
    for _ in range(2):
        assert run(*command, "--submit").exit_code == 0
    assert [len(hub.prs(name)) for name in repos] == [1, 1, 0]
    hub.merge("acme/one", hub.prs("acme/one")[0].num)
    assert hub.files("acme/one")[CONFIG] == (done / CONFIG).read_bytes()


def test_a_processor_of_version_4_takes_the_file_and_one_of_5_the_key(tmp_path):
    files = read_tree(BASES / "llava")
    sound = files["chat_template.jinja"].decode()
    files["processor_config.json"] = json.dumps(
        json.loads(files["processor_config.json"]) | {"chat_template": sound}
    )
    files["chat_template.json"] = json.dumps({"chat_template": PLAIN})
    findings = tokmend.check(write_tree(tmp_path, files)).findings
    assert {(found.rule, found.file) for found in findings} >= {
        ("template-drops-media", "chat_template.json"),
        ("template-copies-differ", "processor_config.json"),
    }


@pytest.mark.slow
@pytest.mark.parametrize("generation_config", [None, {"_from_model_config": True}])
def test_a_composite_model_stops_on_the_ids_of_the_part_that_writes(tmp_path, generation_config):
    def rules(stop):
        config = {
            "architectures": ["Qwen2_5OmniForConditionalGeneration"],
            "model_type": "qwen2_5_omni",
            "talker_config": {"eos_token_id": 8},
            "thinker_config": {"eos_token_id": stop, "text_config": {"vocab_size": 320}},
        }
        files = {name: text for name, text in CHAT.items() if name != "generation_config.json"}
        files["config.json"] = json.dumps(config)
        if generation_config:
            files["generation_config.json"] = json.dumps(generation_config)
        return {found.rule for found in tokmend.check(write_tree(tmp_path, files)).findings}

    assert "turn-end-not-stop-token" in rules(0) - rules(2)


@pytest.mark.slow
def test_other_engines_still_render_an_edited_template(tmp_path, installed_runtimes, llama_cpp):
    engines = ["minijinja", "transformers.js", "llama.cpp"]
    repo = with_every_copy(tmp_path, RICH)
    (result,) = tokmend.edit(repo, support=ADDABLE, runtimes=engines).targets
    proof = " ".join(sentence for edit in result.applied for sentence in edit.proof)
    assert all(f"{engine} still renders" in proof for engine in engines)


MASKED_IDS = """
import json, sys
from itertools import groupby
from transformers import AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained(sys.argv[1])
chat = json.loads(sys.argv[2])
encoded = tokenizer.apply_chat_template(
    chat, add_generation_prompt=True, return_dict=True, return_assistant_tokens_mask=True
)
runs = groupby(zip(encoded["input_ids"], encoded["assistant_masks"]), key=lambda pair: pair[1])
print(json.dumps([[mark, tokenizer.decode([pair[0] for pair in run])] for mark, run in runs]))
"""


@pytest.mark.slow
def test_smollm2_trains_on_its_answers_under_4_and_5(tmp_path, default_runtimes, real_runtimes):
    tokmend.edit("HuggingFaceTB/SmolLM2-135M-Instruct", support=["assistant-mask"], output=tmp_path)
    texts = ["Be kind.", "Hi", "Hello, Zoë!", "2 + 2?", "It is 4.", "Thanks"]
    roles = ["system", "user", "assistant", "user", "assistant", "user"]
    chat = json.dumps([{"role": r, "content": t} for r, t in zip(roles, texts, strict=True)])
    for spec in (V4, V5):
        command = [real_runtimes[spec].python, "-I", "-c", MASKED_IDS, tmp_path, chat]
        assert json.loads(subprocess.check_output(command)) == [
            [
                0,
                "<|im_start|>system\nBe kind.<|im_end|>\n"
                "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n",
            ],
            [1, "Hello, Zoë!<|im_end|>"],
            [0, "\n<|im_start|>user\n2 + 2?<|im_end|>\n<|im_start|>assistant\n"],
            [1, "It is 4.<|im_end|>"],
            [0, "\n<|im_start|>user\nThanks<|im_end|>\n<|im_start|>assistant\n"],
        ], spec
