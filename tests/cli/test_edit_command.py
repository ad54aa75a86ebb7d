"""`tokmend edit`, `tokmend.edit` and `fix --pr`, through real workers and the loopback Hub."""

import json

import pytest
from typer.testing import CliRunner

import tokmend
from tests.changes.test_edit import CHAT, CONFIG, OTHER_TEMPLATE, ROOMY
from tests.gguf.files import converted, write_gguf
from tests.support import FOUNDING, read_tree, write_tree
from tokmend.cli.app import app

CAPS = "[publish]\nmax-per-run = 100\nmax-open-per-owner = {}\n"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture
def template(tmp_path):
    """As Notepad saves it."""
    path = tmp_path / "new.jinja"
    path.write_bytes(OTHER_TEMPLATE.replace("\n", "\r\n").encode("utf-8-sig"))
    return path


def test_a_refused_target_does_not_hold_the_others_back(tmp_path):
    full, roomy = write_tree(tmp_path / "full", CHAT), write_tree(tmp_path / "roomy", ROOMY)
    edits = ("--add-token", "<a=b>", "--set", "PAD=<a=b>")
    preview = run("edit", roomy, *edits, "--diff")
    assert "would edit" in preview.stdout and read_tree(roomy) == ROOMY
    result = run("edit", full, roomy, *edits, "--output", tmp_path / "out")
    assert result.exit_code == 2 and "add --will-resize" in result.stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["roomy"]
    assert json.loads((tmp_path / "out" / "roomy" / CONFIG).read_text())["pad_token"] == "<a=b>"


@pytest.mark.slow
def test_one_target_raises_and_a_list_records(tmp_path):
    repo = write_tree(tmp_path / "repo", CHAT | {f"onnx/{name}": c for name, c in CHAT.items()})
    with pytest.raises(tokmend.RefusedError, match='no token "<absent>"'):
        tokmend.edit(repo, add_stop_tokens="<absent>")
    done, missing = tokmend.edit([repo, tmp_path / "no"], chat_template=OTHER_TEMPLATE).targets
    assert list(done.files) == [f"onnx/{CONFIG}", CONFIG] and missing.status == "not-found"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ((".",), "name an edit"),
        (("--add-token", "a"), "give a target"),
        ((".", "--set", "pad"), "ROLE=TOKEN"),
        ((".", "--set", "padd=a"), "Did you mean 'pad'"),
        ((".", "--chat-template", "absent.jinja"), "cannot read absent.jinja"),
        ((".", "--add-token", "a", "--pr"), "needs a Hub repo"),
        (("a/x", "a/x@dev", "--add-token", "a", "--output", "out"), "would both go to"),
    ],
)
def test_wrong_use(arguments, reason):
    assert reason in str(run("edit", *arguments).exception)


@pytest.mark.slow
def test_forty_repos_get_one_pull_request_each_within_the_caps(
    hub, monkeypatch, template, tmp_path
):
    repos = [f"acme/model-{n}" for n in range(40)]
    for name in repos:
        hub.add_repo(name, CHAT)
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot", orgs=["acme"]))
    settings = tmp_path / "tokmend.toml"
    command = ("edit", *repos, "--chat-template", template, "--config", settings, "--pr")

    def opened(most):
        settings.write_text(CAPS.format(most))
        assert run(*command, "--submit").exit_code == 0
        return sorted(len(hub.prs(name)) for name in repos)

    settings.write_text(CAPS.format(25))
    assert run(*command).stdout.count("=== Patch") == 1 and not hub.writes
    assert opened(25) == [0] * 15 + [1] * 25
    assert opened(100) == [1] * 40
    hub.merge(repos[0], hub.prs(repos[0])[0].num)
    assert json.loads(hub.files(repos[0])[CONFIG])["chat_template"] == OTHER_TEMPLATE
    assert opened(100) == [1] * 40


@pytest.mark.slow
def test_fix_opens_one_pull_request(hub, monkeypatch):
    hub.add_repo("acme/model", read_tree(FOUNDING / "merges-with-spaces"))
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot", orgs=["acme"]))
    assert "=== Patch" in run("fix", "acme/model", "--pr").stdout and not hub.writes
    for _ in range(2):
        assert run("fix", "acme/model", "--pr", "--submit").exit_code == 0
    assert len(hub.prs("acme/model")) == len(tokmend.list_pull_requests()) == 1
    hub.close("acme/model", 1)
    assert run("fix", "acme/model", "--pr", "--submit").exit_code == 1


def test_a_gguf_file_is_passed_over(tmp_path):
    repo = write_tree(tmp_path / "repo", CHAT)
    write_gguf(repo / "model.gguf", converted("chat"))
    (result,) = tokmend.edit(repo, chat_template=OTHER_TEMPLATE).targets
    assert list(result.files) == [CONFIG] and "model.gguf" in result.applied[0].notes[0]
    with pytest.raises(tokmend.RefusedError, match="only GGUF files"):
        tokmend.edit(repo / "model.gguf", chat_template=OTHER_TEMPLATE)
