"""Pull requests that 0.1.0 opened are known by their markers, also to a new database."""

from pathlib import Path

import pytest

from tests.release.surface import command
from tests.support import FOUNDING

FIX = (
    "<!-- tokmend:fix nonce=c32190262cc69f5dd4789c11 by=bot rules=merge-with-space unsafe= "
    "basis=95215f1d4a245cde edits=1551fc47ed201536 -->"
)
RECALL = "<!-- tokmend:withdrawn why=recalled rules=merge-with-space -->"
RENAME = "<!-- tokmend:change digest=f7312b39cec4c1c866090a12 -->"


@pytest.fixture(autouse=True)
def bot(hub, monkeypatch, isolated_user):
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot", orgs=["acme"]))
    Path("tokmend.toml").write_text("[lint]\nruntimes = []\n")


def earlier_pull(hub, case, title, marker):
    hub.add_repo("acme/model", FOUNDING / case)
    files = {"tokenizer.json": "{}"}
    hub.open_pr("acme/model", files, author="bot", title=title, description=f"Text.\n\n{marker}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("closing", "state"),
    [(None, "open"), ({}, "declined"), ({"comment": RECALL, "author": "bot"}, "withdrawn")],
)
def test_a_fix_is_not_offered_again(hub, closing, state):
    earlier_pull(hub, "merges-with-spaces", "Fix tokenizer: merge-with-space", FIX)
    if closing is not None:
        hub.close("acme/model", 1, **closing)
    command("scan", "acme")
    command("pr", "open", "--allow", "acme", "--submit")
    assert len(hub.prs()) == 1
    assert f"acme/model,{state}," in command("pr", "list", "--format", "csv")


def test_a_rename_is_not_opened_again(hub):
    earlier_pull(hub, "reserved-tokens", 'Rename "<reserved_7>" in the tokenizer', RENAME)
    names = ("<reserved_7>", "<|im_start|>")
    assert "Already open" in command("rename", "acme/model", *names, "--pr", "--submit")
    assert len(hub.prs()) == 1


def test_a_file_that_only_later_releases_read_withdraws_nothing(hub):
    other_changes = FIX.replace("edits=1", "edits=0")
    earlier_pull(hub, "merges-with-spaces", "Fix tokenizer: merge-with-space", other_changes)
    hub.push("acme/model", {"preprocessor_config.json": "{}"})
    command("scan", "acme")
    command("pr", "sync", "--submit")
    assert [pr.status for pr in hub.prs()] == ["open"]
