import asyncio
import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

import tokmend
from tests.loaders.fixtures import V4
from tests.support import FOUNDING
from tokmend.cli.app import app
from tokmend.core.errors import TokmendError
from tokmend.settings import load_settings


@pytest.fixture
def pr(stage):
    def invoke(*words, code=0):
        arguments = ["pr", *words, "--db", stage.location]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == code, result.output
        assert stage.token not in result.output
        return result.stdout

    stage.add("acme/one", "acme/two")
    return invoke


def test_from_preview_to_withdrawal(pr, hub):
    preview = pr("open", "--allow", "acme")
    assert "for 2 repos" in preview
    assert not hub.writes
    opened = pr("open", "--allow", "acme", "--submit")
    assert f"{hub.endpoint}/acme/two/discussions/1" in opened
    assert hub.prs()[0].description.rpartition("\n\n")[0] in preview
    hub.close("acme/one", 1)
    assert pr("sync").split()[:2] == ["declined", "acme/one"]
    assert "[declined]" in pr("why", "https://huggingface.co/ACME/one")
    assert "would-withdraw" in pr("withdraw", "--rule", "invalid-json")
    assert hub.prs()[1].is_live
    pr("withdraw", "acme/two", "--submit")
    [row] = json.loads(pr("list", "--state", "Withdrawn", "--format", "json"))
    assert (row["repo"], row["number"], row["rules"]) == ("acme/two", 1, ["invalid-json"])
    assert hub.endpoint in pr("list")


def test_why_names_each_gate(pr, tmp_path):
    assert "[not-allowed]" in pr("why", "acme/one")
    assert pr("why", "acme/one", "--allow", "acme").startswith("would-open")
    (config := tmp_path / "tokmend.toml").write_text('[publish]\nallow = "acme"\nmax-per-run = 1')
    pr("open", "--submit", "--config", str(config))
    assert "[already-open]" in pr("why", "acme/one", "--config", str(config))
    assert "[run-cap]" in pr("why", "acme/two", "--config", str(config))


@pytest.mark.slow
def test_a_runtime_adds_its_row_to_the_pull_request(installed_runtimes, pr, stage, hub):
    hub.add_repo("acme/merges", FOUNDING / "merges-with-spaces")
    stage.scan()
    pr("open", "--allow", "acme/merges", "--submit", "--runtime", V4)
    description = hub.prs("acme/merges")[0].description
    assert re.search(rf"^\| `{V4}` \|.*\| now loads \|$", description, re.M), description


def test_a_failure_exits_with_3(pr, hub):
    hub.fail("commit", status=503)
    assert "HTTP 503" in pr("open", "--allow", "acme", "--submit", code=3)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("open --submit", "no owner is allowed"),
        ("open --allow *", "not an owner"),
        ("open --allow acme --unsafe-rule invalid-jsn", "Did you mean 'invalid-json'"),
        ("open --allow acme --submit --output here", "leave out --submit"),
        ("withdraw --submit", "name a repo"),
        ("why acme/unknown", "not in the database"),
        ("list --state opened", "Did you mean 'open'"),
    ],
)
def test_wrong_use_names_the_cause(pr, hub, words, cause):
    with pytest.raises(TokmendError, match=cause):
        pr(*words.split())
    assert not hub.writes


def test_submitting_needs_a_token(pr, monkeypatch):
    monkeypatch.delenv("HF_TOKEN")
    with pytest.raises(TokmendError, match="needs a token"):
        pr("open", "--allow", "acme", "--submit")


@pytest.mark.parametrize(
    "line", ["max-per-day = -1", "settle-minutes = nan", "timeout-seconds = 0"]
)
def test_impossible_settings_are_refused(tmp_path, line):
    (config := tmp_path / "tokmend.toml").write_text(f"[publish]\n{line}")
    with pytest.raises(TokmendError, match=line.split()[0]):
        load_settings(config)


def test_an_old_client_is_refused_before_any_write(stage, hub, monkeypatch):
    stage.add("acme/one")
    monkeypatch.setattr("huggingface_hub.__version__", "0.36.0")
    with pytest.raises(TokmendError, match=r"huggingface_hub 1\.0"):
        stage.open()
    assert not hub.writes


def test_the_library_previews_opens_lists_and_withdraws(stage, hub):
    stage.add("acme/one", "acme/two")
    db, heard = Path(stage.location), []

    async def in_a_notebook():
        return tokmend.open_pull_requests(db=db, allow="acme", on_event=heard.append)

    preview = asyncio.run(in_a_notebook())
    assert list(preview.events) == heard
    assert [list(patch.repos) for patch in preview.patches] == [["acme/one", "acme/two"]]
    assert not hub.writes
    assert tokmend.open_pull_requests(db=db, allow=["acme"], submit=True).summary() == "2 opened"
    hub.merge("acme/one", 1)
    assert tokmend.sync_pull_requests(db=db).summary() == "1 merged"
    tokmend.withdraw_pull_requests("acme/two", db=db, submit=True)
    assert [row["repo"] for row in tokmend.list_pull_requests(db=db, state="withdrawn")] == [
        "acme/two"
    ]
    with pytest.raises(TokmendError, match="with `allow`"):
        tokmend.open_pull_requests(db=db)
