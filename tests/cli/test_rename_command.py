"""`tokmend rename` and `tokmend.rename`, through real workers and the loopback Hub."""

import pytest
from tokenizers import Tokenizer
from typer.testing import CliRunner

import tokmend
from tests import support
from tests.support import FOUNDING, read_tree, write_tree
from tokmend.cli.app import app

RESERVED = read_tree(FOUNDING / "reserved-tokens")
OLD, NEW = "<reserved_7>", "<|im_start|>"


@pytest.fixture
def repo(tmp_path):
    return write_tree(tmp_path / "repo", RESERVED)


def rename(*arguments):
    return CliRunner().invoke(app, ["rename", *map(str, arguments)])


def id_of_new(files, name="tokenizer.json"):
    return Tokenizer.from_buffer(files[name]).token_to_id(NEW)


def test_diff_writes_nothing_and_then_the_folder_changes_in_place(repo):
    preview = rename(repo, OLD, NEW, "--diff")
    assert preview.exit_code == 0
    assert f'+      "content": "{NEW}",' in preview.stdout
    assert read_tree(repo) == RESERVED
    assert f'renamed: "{OLD}" to "{NEW}" at id 100' in rename(repo, OLD, NEW).stdout
    assert id_of_new(read_tree(repo)) == 100


def test_output_gets_a_whole_copy(repo, tmp_path):
    result = tokmend.rename(repo, {OLD: NEW}, output=tmp_path / "copy")
    assert [(token.new, token.id) for token in result.tokens] == [(NEW, 100)]
    assert read_tree(repo) == RESERVED
    assert read_tree(tmp_path / "copy") == {name: new for name, (_, new) in result.files.items()}


def test_a_file_target_changes_its_neighbours_too(repo):
    tokmend.rename(repo / "tokenizer.json", [(OLD, NEW)])
    assert not any(OLD.encode() in content for content in read_tree(repo).values())


@pytest.mark.slow
def test_copies_in_other_folders_change_together_or_not_at_all(repo):
    write_tree(repo / "onnx", RESERVED | {"tokenizer_config.json": "{"})
    write_tree(repo / "other", read_tree(FOUNDING / "null-post-processor"))
    before = read_tree(repo)
    with pytest.raises(tokmend.RefusedError, match="in onnx: "):
        tokmend.rename(repo, {OLD: NEW})
    assert read_tree(repo) == before
    write_tree(repo / "onnx", RESERVED)
    assert [token.folder for token in tokmend.rename(repo, {OLD: NEW}).tokens] == ["", "onnx"]
    assert id_of_new(read_tree(repo), "onnx/tokenizer.json") == 100


def test_a_refusal_gives_the_reason_and_exits_2(repo):
    done = support.tokmend("rename", repo, "<absent>", NEW)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == 'error: nothing was renamed: there is no token "<absent>"\n'
    assert read_tree(repo) == RESERVED


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([OLD], "has no new name"),
        ([OLD, ""], "cannot be empty"),
        ([OLD, NEW, "--submit"], "needs --pr"),
        ([OLD, NEW, "--pr"], "needs a Hub repo"),
        ([OLD, NEW, "--pr", "--submit", "--diff"], "cannot go with"),
        ([OLD, NEW, "--pr", "--output", "copy"], "choose one"),
    ],
)
def test_wrong_use(arguments, reason, repo):
    error = rename(repo, *arguments).exception
    assert isinstance(error, tokmend.TokmendError) and reason in str(error)
    assert read_tree(repo) == RESERVED


def test_a_target_that_cannot_be_read_exits_3(hub):
    assert rename("acme/absent", OLD, NEW, "--diff").exit_code == 3


@pytest.mark.slow
def test_a_pull_request_is_previewed_and_then_opened_once(hub, monkeypatch):
    hub.add_repo("acme/model", RESERVED)
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot", orgs=["acme"]))
    assert "cannot be changed in place" in str(rename("acme/model", OLD, NEW).exception)
    assert "Add --submit" in rename("acme/model", OLD, NEW, "--pr").stdout
    assert not hub.writes
    assert "Opened" in rename("acme/model", OLD, NEW, "--pr", "--submit").stdout
    assert "Already open" in rename("acme/model", OLD, NEW, "--pr", "--submit").stdout
    (pull,) = hub.prs("acme/model")
    assert hub.files("acme/model") == RESERVED
    hub.merge("acme/model", pull.num)
    assert id_of_new(hub.files("acme/model")) == 100
    assert not any(OLD.encode() in content for content in hub.files("acme/model").values())
