"""A month of commits and pull requests: each harm is reported once, and nothing else."""

import json
import re
from pathlib import Path

import pytest

from tests.crawl.support import module_workers, shared_workers  # noqa: F401
from tests.publish.stage import reviews_on
from tests.schedule.support import ALLOWING, configure, invoke, run, sql
from tests.targets import changes
from tests.targets.changes import CHAT, RETRAINED

pytestmark = pytest.mark.slow

SETTINGS = ALLOWING + '[run]\nsubmit = true\nreview = true\nreport = ["a.html", "a.md", "a.json"]\n'
CHAT_REPO, TUNED, SHARED = "acme/chat", "acme/tuned", "acme/shared"


def test_a_month_of_changes(hub, token, webhook):
    for name in (CHAT_REPO, TUNED, SHARED):
        hub.add_repo(name, CHAT)
    configure(SETTINGS)

    def day():
        """Run twice, and return the webhook's lines without their links."""
        told = len(webhook.texts)
        for _ in range(2):
            code, summary = run("--exit-zero")
            assert (code, summary["problems"]) == (0, [])
        assert summary["webhook"] == "nothing-new"
        lines = (line for text in webhook.texts[told:] for line in text.split("\n")[1:])
        return [re.sub(r"<[^|>]*\|([^>]*)>", r"\1", line).removeprefix("• ") for line in lines]

    def harmed():
        return [
            row["repo"] for row in sql("SELECT * FROM current_findings WHERE severity <> 'note'")
        ]

    assert day() == []

    # Week 1: harmless commits, and a swap that lasts until it is reverted.
    hub.push(CHAT_REPO, changes.saved_again(CHAT))
    hub.push(TUNED, tuned := changes.with_token(CHAT, "<tool>"))
    assert day() == []
    hub.push(CHAT_REPO, changes.swapped(CHAT))
    assert day() == ["New error `ids-changed` in 1 repo: acme/chat"]
    hub.push(CHAT_REPO, {"README.md": "A model."})
    assert (day(), harmed()) == ([], [CHAT_REPO])
    hub.push(CHAT_REPO, CHAT)
    assert (day(), harmed()) == ([], [])

    # Week 2: other ids that come with new weights, and some whose weights come a day late.
    hub.push(TUNED, retrained := changes.swapped(tuned) | RETRAINED)
    hub.push(CHAT_REPO, changes.lowercased(CHAT))
    assert day() == ["New warning `ids-changed` in 1 repo: acme/chat"]
    hub.push(CHAT_REPO, RETRAINED)
    assert (day(), harmed()) == ([], [])

    # Week 3: colleagues' pull requests. One is mended before its merge.
    swap = hub.open_pr(SHARED, changes.swapped(CHAT), author="jo", title="<b>Rebuild</b>")
    resave = hub.open_pr(TUNED, changes.configured(retrained, padding_side="right"), author="al")
    readme = hub.open_pr(SHARED, {"README.md": "Hello"}, author="al")
    assert day() == ["Review: acme/shared#1 would introduce error `ids-changed`"]
    verdicts = [
        (row["repo"], row["verdict"]) for row in json.loads(Path("a.json").read_text())["reviews"]
    ]
    assert verdicts == [(SHARED, "harmful"), (TUNED, "harmless")]
    for report in (Path("a.html").read_text(), Path("a.md").read_text()):
        assert "would introduce error ids" in report and "<b>Rebuild" not in report
    assert "Reviews: 1 harmful, 1 harmless, 1 unrelated; 1 current." in invoke("run").stdout
    hub.commit_to_pr(SHARED, swap.num, {"NOTES.md": "Why"}, author="jo")
    assert day() == [] and swap.head.sha[:12] in reviews_on(swap)[0].text
    hub.commit_to_pr(SHARED, swap.num, changes.saved_again(CHAT), author="jo")
    assert day() == ["Review: acme/shared#1 is now harmless"]
    for name, pr in ((SHARED, swap), (SHARED, readme), (TUNED, resave)):
        hub.merge(name, pr.num)
    assert (day(), harmed()) == ([], [])

    # Week 4: one is merged in spite of its review, which makes it a finding on main.
    reword = hub.open_pr(SHARED, changes.reworded(changes.saved_again(CHAT)), author="jo")
    assert day() == ["Review: acme/shared#3 would introduce warning `ids-changed`"]
    hub.merge(SHARED, reword.num)
    assert day() == ["New warning `ids-changed` in 1 repo: acme/shared"]
    assert json.loads(Path("a.json").read_text())["reviews"] == []
    assert [len(reviews_on(pr)) for pr in (swap, readme, resave, reword)] == [1, 0, 0, 1]
    assert [write.kind for write in hub.writes] == ["comment", *["edit-comment"] * 2, "comment"]


def test_a_run_reviews_nothing_unless_it_is_told_to(hub, token):
    hub.add_repo(SHARED, CHAT)
    hub.open_pr(SHARED, changes.swapped(CHAT), author="jo")
    configure(ALLOWING)
    assert run("--submit")[1]["reviews"] == []
    configure(ALLOWING + "[run]\nreview = true\n")
    assert [review["comment"] for review in run()[1]["reviews"]] == ["would-comment"]
    assert not hub.writes
