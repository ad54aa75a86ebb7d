"""The functions take a tokenizer object in memory, and the commands that edit give JSON."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from tokenizers import Tokenizer

import tokmend
from tests.crawl.support import module_workers, shared_workers  # noqa: F401
from tests.loaders.fixtures import V4, V5
from tests.rules.cases import BASES
from tests.schedule.support import invoke
from tests.support import FOUNDING, read_tree, write_tree

CHAT = BASES / "chat"


@pytest.fixture
def raw():
    return Tokenizer.from_file(str(CHAT / "tokenizer.json"))


def test_an_object_is_read_as_it_is_now(raw):
    raw.add_special_tokens(["<new>"])
    result = tokmend.check(raw)
    assert (result.target, result.status) == ("<Tokenizer>", "checked")
    assert tokmend.encode(raw, "<new>").encodings[0].ids == (300,)
    (diff,) = tokmend.diff(CHAT, raw).tokenizers
    assert [change.token for change in diff.added] == ["<new>"]


def test_a_change_to_an_object_goes_to_the_output_and_can_be_repeated(raw, tmp_path):
    for name in ("<|start|>", "<|begin|>"):
        tokmend.rename(raw, {"<|im_start|>": name}, output=tmp_path)
        assert Tokenizer.from_file(str(tmp_path / "tokenizer.json")).token_to_id(name)
    (edited,) = tokmend.edit(raw, add_tokens="<new>", output=tmp_path).targets
    assert edited.target == "<Tokenizer>" and "<new>" in (tmp_path / "tokenizer.json").read_text()
    assert raw.token_to_id("<new>") is None


def test_an_object_is_fixed(tmp_path):
    broken = Tokenizer.from_file(str(FOUNDING / "bert-no-post-processor/tokenizer.json"))
    assert tokmend.fix(broken, unsafe=True, output=tmp_path / "fixed.json").applied
    assert Tokenizer.from_file(str(tmp_path / "fixed.json")).encode("a").tokens[0] == "[CLS]"


def test_wrong_use_names_the_cause(raw):
    with pytest.raises(tokmend.TokmendError, match="never changed in place: give `output`"):
        tokmend.fix(raw)
    for wrong in (42, Tokenizer, None):
        with pytest.raises(tokmend.TokmendError, match="is no target"):
            tokmend.edit(wrong, add_tokens="<a>")


NOTEBOOK = """
import sys, tokmend
from transformers import AutoTokenizer
source, output = sys.argv[1:]
live = AutoTokenizer.from_pretrained(source)
live.add_special_tokens({"pad_token": "<pad>"})
assert tokmend.check(live).status == "checked"
assert tokmend.encode(live, "<pad>").encodings[0].ids == (300,)
assert [token.token for token in tokmend.diff(source, live).tokenizers[0].added] == ["<pad>"]
assert tokmend.template(live).templates[0].features["system"]
tokmend.rename(live, {"<pad>": "<fill>"}, output=output)
assert AutoTokenizer.from_pretrained(output).pad_token == "<fill>"
"""


@pytest.mark.slow
@pytest.mark.parametrize("spec", [V4, V5])
def test_objects_of_transformers(real_runtimes, tmp_path, monkeypatch, spec):
    (packages,) = Path(real_runtimes[spec].python).parents[1].glob("lib/*/site-packages")
    monkeypatch.setenv("PYTHONPATH", str(packages))
    subprocess.run([sys.executable, "-c", NOTEBOOK, CHAT, tmp_path], check=True)


def test_edit_and_rename_print_json(tmp_path):
    folder = write_tree(tmp_path, read_tree(FOUNDING / "reserved-tokens"))
    renamed = json.loads(invoke("rename", folder, "<slot_1>", "<a>", "--format", "json").stdout)
    assert (renamed["status"], renamed["tokens"][0]["id"]) == ("checked", 4)
    assert "tokenizer.json" in renamed["files"] and renamed["written"]
    done = invoke("edit", folder, "--set", "pad=<a>", "--format", "json")
    (edited,) = json.loads(done.stdout)["targets"]
    assert edited["applied"][0]["proof"] and "tokenizer_config.json" in edited["files"]
    done = invoke("edit", folder, "--set", "pad=<absent>", "--format", "json")
    assert done.exit_code == 2 and json.loads(done.stdout)["targets"][0]["refused"]


@pytest.mark.parametrize(
    ("architecture", "shown"), [("LlamaForCausalLM", True), ("os; os.system('x')", False)]
)
def test_will_resize_gives_the_lines_that_finish_the_job(tmp_path, architecture, shown):
    files = read_tree(CHAT)
    config = json.loads(files["config.json"]) | {"architectures": [architecture]}
    source = write_tree(tmp_path / "source", files | {"config.json": json.dumps(config)})
    text = invoke("edit", source, "--add-token", "<a>", "--will-resize", "--output", "out").stdout
    code = text.partition("resize the embeddings:\n\n")[2].replace("    ", "")
    compile(code, "lines", "exec")
    assert "model.resize_token_embeddings(301)" in code
    assert (architecture in code, "save_pretrained('out')" in code) == (shown, shown)
