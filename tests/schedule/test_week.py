"""A week of daily runs on an owner with 200 repos."""

from collections import Counter

import pytest

from tests.crawl.support import fine_tune
from tests.schedule.support import ALLOWING, CLEAN, FIXABLE, configure, run, sql
from tests.store.databases import SERVER, database_url  # noqa: F401

BOM = b"\xef\xbb\xbf"
BROKEN, PER_RUN = 40, 10
DATABASES = [pytest.param("sqlite", marks=pytest.mark.slow)]
if SERVER:
    DATABASES.append(pytest.param("postgres", marks=pytest.mark.exhaustive))


def name(number):
    return f"acme/model-{number:03}"


def live(hub, number):
    (pull,) = (pull for pull in hub.prs(name(number)) if pull.is_live)
    return pull.num


def state_on_hub(pull):
    if pull.status != "closed":
        return pull.status
    closer = [event.author for event in pull.events if event.type == "status-change"][-1]
    return "withdrawn" if closer == "bot" else "declined"


def assert_agreement(hub, repos):
    on_hub = {(repo, pull.num): state_on_hub(pull) for repo in repos for pull in hub.prs(repo)}
    stored = sql("SELECT repo, number, state FROM pull_requests WHERE state <> 'dropped'")
    assert {(row["repo"], row["number"]): row["state"] for row in stored} == on_hub
    assert len(stored) == len(on_hub)
    assert all(sum(pull.is_live for pull in hub.prs(repo)) <= 1 for repo in repos)
    checked = sql("SELECT name, revision FROM repos WHERE status = 'checked'")
    assert {row["name"]: row["revision"] for row in checked} == {
        repo: hub.repo(repo).sha for repo in repos
    }
    found = sql("SELECT repo FROM current_findings WHERE rule = 'invalid-json'")
    broken = {repo for repo in repos if hub.files(repo)["tokenizer.json"].startswith(BOM)}
    assert {row["repo"] for row in found} == broken


def count_news(texts):
    told = Counter()
    for words in (line.split() for text in texts for line in text.splitlines()):
        if words[2:3] == ["pull"]:
            told[words[4].rstrip(":")] += int(words[1])
        elif "`invalid-json`" in words:
            told["findings"] += int(words[5])
    return told


@pytest.mark.parametrize("database_url", DATABASES, indirect=True)
def test_the_database_and_the_hub_agree_after_a_week(
    hub,
    token,
    webhook,
    database_url,  # noqa: F811
    monkeypatch,
):
    repos = [name(number) for number in range(200)]
    for number, repo in enumerate(repos):
        files = fine_tune(number, FIXABLE if number < BROKEN else CLEAN)
        hub.add_repo(repo, files, downloads=1000 - number)
    monkeypatch.setenv("TOKMEND_DB", database_url)
    # The week passes in seconds, so the daily cap would count all of it.
    configure(ALLOWING + "max-per-day = 1000\nsettle-minutes = 0\n[run]\nsubmit = true")

    def day(code=0):
        before = len(hub.prs())
        exit_code, summary = run("--exit-zero")
        assert exit_code == code, summary
        assert len(hub.prs()) - before <= PER_RUN
        assert sum(pull.is_live for pull in hub.prs()) <= 25
        if not code:
            assert_agreement(hub, repos)
        return summary and summary["pull_requests"]

    # Monday: the most downloaded go first.
    assert day()["opened"] == PER_RUN
    assert [repo for repo in repos if hub.prs(repo)] == repos[:PER_RUN]

    # Tuesday: merges and declines.
    for number in range(5):
        hub.merge(name(number), live(hub, number))
    for number in (5, 6):
        hub.close(name(number), live(hub, number), "No, thanks.")
    assert {"merged": 5, "declined": 2, "opened": 10}.items() <= day().items()

    # Wednesday: a fix by hand, a conflict, a push to a declined repo, and new defects.
    hub.push(name(7), CLEAN)
    for number in (8, 5):
        hub.push(name(number), {"tokenizer.json": FIXABLE["tokenizer.json"] + b"\n"})
    hub.push(name(150), FIXABLE)
    repos.append(hub.add_repo("acme/fresh", FIXABLE).name)
    assert day()["withdrawn"] == 2

    # Thursday: the Hub is down all day, while owners carry on.
    for number in range(10, 20):
        hub.merge(name(number), live(hub, number))
    hub.fail(None, status=503, times=None)
    day(code=2)
    hub.faults.clear()

    # Friday: it is shaky. One commit lands without an answer, one fails, and the webhook is down.
    hub.rename(name(9), "acme/renamed")
    repos[9] = "acme/renamed"
    hub.fail("commit", skip=1, after=True, drop=True)
    hub.fail("commit", skip=3, status=500)
    webhook.status = 503
    assert day(code=3)["failed"] == 2
    webhook.status = 200

    # Saturday and Sunday: everything that is open gets merged.
    for _ in range(2):
        for repo, pull in [(r, pull) for r in repos for pull in hub.prs(r) if pull.is_live]:
            hub.merge(repo, pull.num)
        day()

    states = Counter(map(state_on_hub, hub.prs()))
    # Of 42 repos with the defect, two declined and one was fixed by hand.
    assert states == {"merged": 39, "declined": 2, "withdrawn": 2}
    assert [len(hub.prs(name(number))) for number in (5, 6, 7, 8)] == [1, 1, 1, 2]
    assert all(row["confirmed"] for row in sql("SELECT * FROM pull_requests WHERE state='merged'"))

    told = count_news(webhook.texts)
    assert states.items() <= told.items() and told["findings"] == BROKEN + 2
