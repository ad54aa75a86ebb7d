"""transformers.js and minijinja, and the guide that takes a fine-tune to them."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

import tokmend
from tests import support
from tests.gguf.files import converted, write_gguf
from tests.loaders.fixtures import V4, V5, part, repo
from tests.rules.cases import BASES
from tests.support import ROOT, write_tree

JS, MINIJINJA = "transformers.js", "minijinja"
TURNS = "{% for m in messages %}<|im_start|>{{ m.role }}\nCONTENT<|im_end|>\n{% endfor %}"
PROMPT = "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
SAVED_BY_5 = f"""
from transformers import AutoConfig, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained("{BASES / "chat"}", eos_token="<|endoftext|>")
tokenizer.add_special_tokens({{"extra_special_tokens": ["<|im_start|>"]}})
tokenizer.save_pretrained("model")
AutoConfig.from_pretrained("{BASES / "chat"}", eos_token_id=0).save_pretrained("model")
"""


def real(test):
    test = pytest.mark.skipif(not shutil.which("npm"), reason="Node is not on the PATH")(test)
    return pytest.mark.slow(pytest.mark.usefixtures("installed_runtimes")(test))


def serious(result):
    return [each for each in result.findings if each.severity > tokmend.Severity.NOTE]


def test_a_missing_node_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(tokmend.TokmendError, match=r"needs node on the PATH\. Install Node\.js"):
        tokmend.check(BASES / "chat", runtimes=[JS])


@real
def test_sound_repos_load_and_agree(tmp_path):
    for base in ("bert", "chat", "llama"):
        shutil.copytree(BASES / base, tmp_path / base)
    assert serious(tokmend.check(tmp_path, runtimes=[JS, MINIJINJA])) == []
    own, theirs = tokmend.encode(BASES / "chat", "Hi<|im_end|> é", runtimes=[JS]).encodings
    assert (theirs.loader, theirs.ids, theirs.decoded) == (JS, own.ids, own.decoded)


@real
@pytest.mark.parametrize("absent", ["tokenizer", "tokenizer_config"])
def test_it_fails_where_the_whole_library_does_and_a_fix_mends_that(tmp_path, absent):
    folder, runtimes = repo(tmp_path, "bert", **{absent: None}), [V4, JS]
    rule = "missing-tokenizer-file"
    result = tokmend.fix(folder, select=rule, fixes="recommended", runtimes=runtimes)
    (fix,) = result.applied
    assert (fix.finding.severity, fix.finding.runtimes) == ("warning", (JS,))
    assert fix.loaders[-1].effect == "now-loads"
    encodings = tokmend.encode(folder, "A cat", runtimes=runtimes).encodings
    assert len({each.ids for each in encodings}) == 1


@real
def test_a_file_that_only_python_refuses_is_a_warning_in_a_repo_made_for_javascript(tmp_path):
    frame = {"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A", "type_id": 0}}]}
    for name in ("browser", "python"):
        repo(tmp_path / name, "chat", tokenizer={"post_processor": frame})
    write_tree(tmp_path, {"browser/onnx/model.onnx": ""})
    found = {each.file: each for each in serious(tokmend.check(tmp_path, runtimes=[JS]))}
    assert found["python/tokenizer.json"].severity == "error"
    assert found["browser/tokenizer.json"].severity == "warning"
    assert "hurts Python's users" in found["browser/tokenizer.json"].message
    (untried,) = serious(tokmend.check(tmp_path / "browser", runtimes=[V5]))
    assert untried.severity == "error" and "--runtime transformers.js" in untried.help


@real
def test_other_ids_are_shown(tmp_path):
    steps = [{"type": "Digits", "individual_digits": True}, part("chat", "pre_tokenizer")]
    model = part("chat", "model")
    # A space before an Arabic digit joins its first byte, unless the digit is split off.
    model["vocab"]["ĠÙ"] = len(model["vocab"])
    model["merges"].append("Ġ Ù" if isinstance(model["merges"][0], str) else ["Ġ", "Ù"])
    pipeline = {"pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}, "model": model}
    folder = repo(tmp_path, "chat", tokenizer=pipeline)
    own, theirs = tokmend.encode(folder, "a ٣", runtimes=[JS]).encodings
    assert (300 in own.ids, 300 in theirs.ids) == (False, True)


@real
@pytest.mark.parametrize(
    ("tag", "engines", "verb"),
    [
        ("{{ m.content.zfill(3) }}", (MINIJINJA, JS), "fails on"),
        ("{{ m.content + '.' * 2 }}", (JS,), "fails on"),
        ("{{ '<b>' | safe + m.content + '&' }}", (MINIJINJA, JS), "renders another text"),
    ],
)
def test_a_template_is_shown_with_the_tag_at_fault(tmp_path, tag, engines, verb):
    dated = "{{ strftime_now('%d %b %Y') }}\n"
    path = write_tree(tmp_path, {"t.jinja": dated + TURNS.replace("CONTENT", tag) + PROMPT})
    (finding,) = serious(tokmend.check(path / "t.jinja", runtimes=[MINIJINJA, JS]))
    assert (finding.rule, finding.runtimes, finding.line) == (
        "template-engine-mismatch",
        engines,
        3,
    )
    assert verb in finding.message and tag in finding.message


@real
def test_the_guide(real_runtimes, llama_cpp):
    subprocess.run([real_runtimes[V5].python, "-c", SAVED_BY_5], check=True, capture_output=True)
    guide = (
        (ROOT / "docs" / "transformers-5.md").read_text().partition("\n## From transformers 5")[2]
    )
    first, *rest = re.findall(r"(?m)^tokmend (.*)", guide)
    found = support.tokmend(*shlex.split(first)).stdout
    for rule in re.findall(r"`([a-z\d-]+)`(?=.*\|)", guide):
        assert (f"[{rule}]" in found) == (rule != "template-engine-mismatch")
    for command in rest:
        # These stand in for llama.cpp's converter, before and after the fix.
        for name, eos in {"model/model.gguf": 2, "model/old.gguf": 0}.items():
            if name in command:
                write_gguf(Path(name), converted("chat") | {"eos_token_id": eos})
        result = support.tokmend(*shlex.split(command))
        assert result.returncode == 0, result.stdout + result.stderr
    config = json.loads(Path("model/tokenizer_config.json").read_text())
    assert config["eos_token"] == "<|im_end|>" and config["chat_template"]
    encoded = tokmend.encode("model", "Hi<|im_end|>", runtimes=["deployment"]).encodings
    working = [each for each in encoded if each.works]
    assert {each.loader for each in working} >= {V4, V5, JS, "llama.cpp"}
    assert len({each.ids for each in working}) == 1
