"""`check --against`: a folder, a Hub revision, a git revision and the base."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from typer.testing import CliRunner

import tokmend
from tests.crawl.support import module_workers, quick_retries, shared_workers  # noqa: F401
from tests.formats.tables import BYTES, PATTERN, table_of
from tests.rules.cases import BASES
from tests.support import read_tree, write_tree
from tests.targets import changes
from tests.targets.changes import CHAT, RETRAINED
from tokmend.cli.app import app

FLAWED = changes.without_prompt(CHAT)
PROMPT = "generation-prompt-ignored"


def rules(findings):
    return [finding.rule for finding in findings if finding.severity != "note"]


def git(*arguments, cwd="repo"):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.org")
    subprocess.run(["git", *identity, *arguments], cwd=cwd, check=True, capture_output=True)


def commit(files):
    write_tree("repo", files)
    git("init", "-q")
    git("add", "-A")
    git("commit", "-qm", "A change")


def pointer(content):
    digest = hashlib.sha256(content).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {len(content)}\n"


def test_findings_are_introduced_inherited_or_cured():
    old = write_tree("old", changes.configured(FLAWED, pad_token="<none>"))
    new = write_tree("new", changes.swapped(FLAWED))
    result = tokmend.check(new, against=old)
    assert rules(result.findings) == ["ids-changed"]
    assert rules(result.inherited) == [PROMPT]
    assert rules(result.cured) == ["special-token-missing"]
    shown = result.findings[0].evidence[0]
    assert (261 in shown.expected, 281 in shown.actual, " the " in shown.text) == (True,) * 3


def test_a_repair_is_not_blamed_for_what_the_broken_file_hid():
    broken = write_tree("broken", FLAWED | {"tokenizer_config.json": b"{,"})
    result = tokmend.check(write_tree("mended", FLAWED), against=broken)
    assert (rules(result.findings), rules(result.cured)) == ([], ["invalid-json"])
    assert PROMPT in rules(result.inherited)
    unparsable = write_tree("worse", changes.configured(FLAWED, chat_template="{% if %}"))
    assert tokmend.check(unparsable, against=broken).findings[0].severity == "error"


def test_the_command_says_what_is_new_and_how_to_undo_it():
    write_tree("old", FLAWED)
    write_tree("new", changes.swapped(CHAT))
    shown = CliRunner().invoke(app, ["check", "new", "--against", "old"])
    assert shown.exit_code == 1
    assert f"new: cures warning[{PROMPT}]" in shown.stdout
    hint = next(line for line in shown.stdout.splitlines() if "earlier files" in line)
    arguments = hint.partition("tokmend ")[2].removesuffix(" --diff").split()
    assert CliRunner().invoke(app, arguments).exit_code == 0
    assert read_tree("new") == CHAT
    printed = CliRunner().invoke(app, ["check", "new", "--against", "old", "--format", "json"])
    (target,) = json.loads(printed.stdout)["targets"]
    assert (printed.exit_code, target["findings"], target["against"]) == (0, [], "old")


@pytest.mark.parametrize(
    ("weights", "is_reported"),
    [
        ({}, True),
        (RETRAINED, False),
        ({"model.onnx": b"an export", "training_args.bin": b"state"}, True),
        ({"model.safetensors": None, "renamed.safetensors": CHAT["model.safetensors"]}, True),
        ({"model.safetensors": None, "model-1-of-2.safetensors": b"a shard"}, False),
    ],
)
def test_ids_may_change_only_with_the_weights(hub, weights, is_reported):
    first = hub.add_repo("acme/chat", CHAT).sha
    hub.push("acme/chat", changes.swapped(CHAT) | weights)
    result = tokmend.check("acme/chat", against=f"@{first}")
    assert (result.status, rules(result.findings)) == ("checked", ["ids-changed"] * is_reported)


@pytest.mark.parametrize(
    ("kept", "made_anew", "is_reported"),
    [
        ("model.safetensors", "model.onnx", True),
        ("openvino_model.bin", "openvino_tokenizer.bin", True),
        ("model.onnx", "model.safetensors", False),
        ("README.md", "model.onnx", False),
    ],
)
def test_a_new_export_is_no_training(kept, made_anew, is_reported):
    files = {name: CHAT[name] for name in CHAT.keys() - RETRAINED} | {kept: b"same"}
    old = write_tree("old", files | {made_anew: b"1"})
    new = write_tree("new", changes.swapped(files) | {made_anew: b"2"})
    assert rules(tokmend.check(new, against=old).findings) == ["ids-changed"] * is_reported


@pytest.mark.parametrize("mirror", [False, True])
def test_local_weights_are_compared_with_those_on_the_hub(hub, mirror):
    hub.switches.mirror = mirror
    hub.add_repo("acme/chat", CHAT)
    folder = write_tree("new", changes.swapped(CHAT))
    assert rules(tokmend.check(folder, against="acme/chat").findings) == ["ids-changed"]
    write_tree("new", RETRAINED)
    assert rules(tokmend.check(folder, against="acme/chat").findings) == []
    (folder / "model.safetensors").unlink()
    assert rules(tokmend.check(folder, against="acme/chat").findings) == ["ids-changed"]


def test_a_deleted_tokenizer_is_an_error_unless_its_model_goes_too(hub):
    first = hub.add_repo("acme/chat", CHAT).sha
    hub.push("acme/chat", {"tokenizer.json": None, "tokenizer_config.json": None})
    (finding,) = tokmend.check("acme/chat", against=f"@{first}").findings
    assert (finding.severity, "is gone" in finding.message) == ("error", True)
    hub.push("acme/chat", {"model.safetensors": None})
    assert tokmend.check("acme/chat", against=f"@{first}").findings == ()


@pytest.mark.parametrize("other", ["./absent", "@HEAD", "base"])
def test_without_the_other_version_nothing_counts_as_checked(other):
    result = tokmend.check(write_tree("new", FLAWED), against=other)
    assert not result.status.is_verdict
    assert result.reason.startswith(f"cannot compare with {other}")
    assert rules(result.findings) == [PROMPT]


def test_a_fine_tune_passes_with_what_it_inherited(hub):
    hub.add_repo("lab/base", FLAWED)
    moved = {"chat_template.jinja": "Be terse.\n" + changes.template_of(FLAWED)}
    tuned = changes.configured(FLAWED, chat_template=None) | moved | RETRAINED
    hub.add_repo("acme/tuned", tuned, base_model="lab/base")
    result = tokmend.check("acme/tuned", against="base", select=[PROMPT, "ids-changed"])
    assert (result.status, result.findings, rules(result.inherited)) == ("checked", (), [PROMPT])


def test_guard_takes_the_base_from_where_the_tokenizer_was_loaded():
    def tokenizer(files):
        kept = {name: content for name, content in files.items() if name.startswith("tokenizer")}
        return SimpleNamespace(
            name_or_path="the base", save_pretrained=lambda path: write_tree(path, kept)
        )

    write_tree("the base", FLAWED)
    with pytest.raises(tokmend.CheckFailedError, match=PROMPT):
        tokmend.guard(tokenizer(FLAWED), fail_on="warning")
    tokmend.guard(tokenizer(changes.reworded(FLAWED)), fail_on="warning", against="base")
    with pytest.raises(tokmend.CheckFailedError, match="differs-from-base"):
        tokmend.guard(tokenizer(changes.swapped(FLAWED)), fail_on="warning", against="base")


def test_a_git_revision_of_a_subfolder_or_a_file():
    commit({f"my models/a/{name}": content for name, content in FLAWED.items()})
    folder = write_tree("repo/my models/a", changes.swapped(FLAWED))
    for target in ("repo", folder, folder / "tokenizer.json"):
        assert rules(tokmend.check(target, against="@HEAD").findings) == ["ids-changed"]
    write_tree(folder, RETRAINED)
    assert rules(tokmend.check("repo", against="@HEAD").findings) == []


def test_a_new_folder_inherits_nothing_from_its_neighbours():
    commit({name: content for name, content in FLAWED.items() if name != "model.safetensors"})
    write_tree("repo/other", changes.swapped(FLAWED))
    (finding,) = tokmend.check("repo", against="@HEAD", select=[PROMPT, "ids-changed"]).findings
    assert (finding.rule, finding.file) == (PROMPT, "other/tokenizer_config.json")


def test_only_tokenizers_that_a_commit_would_hold_are_checked(monkeypatch):
    def flawed_in(target):
        result = tokmend.check(target, against="@HEAD", select=[PROMPT])
        return [str(Path(finding.file).parent) for finding in result.findings]

    monkeypatch.delenv("PRE_COMMIT", raising=False)
    commit(CHAT | {".gitignore": "runs/\n"})
    for folder in ("runs/1", "draft", "staged"):
        write_tree(f"repo/{folder}", FLAWED)
    git("add", "staged")
    assert flawed_in("repo") == ["draft", "staged"]
    assert flawed_in("repo/runs/1") == ["."]
    monkeypatch.setenv("PRE_COMMIT", "1")
    assert flawed_in("repo") == ["staged"]


def test_before_a_first_commit_there_is_nothing():
    write_tree("repo", FLAWED)
    git("init", "-q")
    result = tokmend.check("repo", against="@HEAD")
    assert (result.status, rules(result.findings)) == ("checked", [PROMPT])
    commit({})
    for revision in ("@HEAD~1", "@HEAD^", "@" + "0" * 40):
        result = tokmend.check("repo", against=revision)
        assert (result.status, rules(result.findings)) == ("checked", [PROMPT])
    assert tokmend.check("repo", against="@mian").reason.endswith("git knows no commit mian")


def test_a_shallow_clone_is_not_taken_for_a_first_commit():
    commit(CHAT)
    commit(changes.swapped(CHAT))
    git("clone", "--depth=1", Path("repo").absolute().as_uri(), "clone", cwd=".")
    result = tokmend.check("clone", against="@HEAD~1")
    assert (result.status, "shallow" in result.reason) == ("not-found", True)


def test_lfs_files_come_from_the_store_and_are_a_skip_without_it():
    content = CHAT["tokenizer.json"]
    commit(CHAT | {name: pointer(CHAT[name]) for name in ("tokenizer.json", "model.safetensors")})
    assert rules(tokmend.check("repo", against="@HEAD").findings) == ["lfs-pointer"]
    write_tree("repo", changes.reworded(CHAT))
    assert rules(tokmend.check("repo", against="@HEAD").findings) == ["ids-changed"]
    write_tree("repo", changes.swapped(CHAT))
    result = tokmend.check("repo", against="@HEAD")
    assert (rules(result.findings), result.cured) == ([], ())
    assert [skip.rule for skip in result.skipped if "LFS" in skip.reason] == ["ids-changed"]
    digest = hashlib.sha256(content).hexdigest()
    write_tree(f"repo/.git/lfs/objects/{digest[:2]}/{digest[2:4]}", {digest: content})
    assert rules(tokmend.check("repo", against="@HEAD").findings) == ["ids-changed"]


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="Git LFS is not installed")
def test_git_lfs_fetches_an_earlier_file():
    write_tree("repo", {".gitattributes": "tokenizer.json filter=lfs\n*.safetensors filter=lfs\n"})
    git("init", "-q")
    git("lfs", "install", "--local")
    commit(CHAT)
    commit(changes.swapped(CHAT))
    git("clone", "--no-checkout", Path("repo").absolute().as_uri(), "clone", cwd=".")
    git("lfs", "install", "--local", cwd="clone")
    git("reset", "--hard", cwd="clone")
    assert rules(tokmend.check("clone", against="@HEAD~1").findings) == ["ids-changed"]


def test_a_lone_template_is_compared_with_its_earlier_self():
    commit({"chat.jinja": changes.template_of(CHAT)})
    write_tree("repo", {"chat.jinja": changes.template_of(changes.reworded(CHAT))})
    assert rules(tokmend.check("repo/chat.jinja", against="@HEAD").findings) == ["ids-changed"]


@pytest.mark.parametrize("model", ["BertForSequenceClassification", "LlamaForCausalLM"])
@pytest.mark.parametrize("lost", ["the separator", "the type ids"])
def test_a_pair_that_is_framed_otherwise_hurts_a_model_that_reads_pairs(model, lost):
    def reframe(document):
        pair = document["post_processor"]["pair"]
        if lost == "the separator":
            del pair[2]
            return
        for piece in pair:
            next(iter(piece.values()))["type_id"] = 0

    config = json.dumps({"architectures": [model], "type_vocab_size": 2})
    files = read_tree(BASES / "bert") | {"config.json": config}
    new = write_tree("new", changes.edited(files, "tokenizer.json", reframe))
    found = tokmend.check(new, against=write_tree("old", files), select="ids-changed").findings
    assert [finding.pointer for finding in found] == ["/post_processor"] * ("Bert" in model)


@pytest.mark.parametrize(("pattern", "is_reported"), [(PATTERN, False), (r"[\s\S]", True)])
def test_a_tables_split_pattern_counts_but_no_other_code(pattern, is_reported):
    table = {"a.tiktoken": table_of([*BYTES, b"he", b"in"])}
    old = write_tree("old", table | {"tokenization_a.py": f"pat_str = {PATTERN!r}"})
    new = write_tree("new", table | {"tokenization_a.py": f"import os\npat_str = {pattern!r}"})
    result = tokmend.check(new, against=old)
    assert (result.status, rules(result.findings)) == ("checked", ["ids-changed"] * is_reported)
    assert all(finding.fix is None for finding in result.findings)


def test_a_marker_that_starts_to_swallow_spaces_changes_a_chat():
    def strip(document):
        for token in document["added_tokens"]:
            token.update(lstrip=True, rstrip=True)

    files = changes.configured(CHAT, added_tokens_decoder=None)
    new = write_tree("new", changes.edited(files, "tokenizer.json", strip))
    assert "ids-changed" in rules(tokmend.check(new, against=write_tree("old", files)).findings)


def test_under_pre_commit_only_a_commit_that_touches_a_tokenizer_is_checked(monkeypatch):
    monkeypatch.setenv("PRE_COMMIT", "1")
    commit(CHAT | {"README.md": "Old", "other/tokenizer.json": pointer(b"never fetched")})
    write_tree("repo", {"README.md": "New"})
    result = tokmend.check("repo", against="@HEAD")
    assert (result.status, result.findings) == ("checked", ())
    git("rm", "-q", "tokenizer.json")
    assert "missing-tokenizer-file" in rules(tokmend.check("repo", against="@HEAD").findings)
