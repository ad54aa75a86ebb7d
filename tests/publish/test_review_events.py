"""`review --event`: a webhook's payload only names what to read."""

import inspect
import itertools
import json
import runpy
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest

import tokmend
from tests.publish.stage import JSON_RULE, repo_files, reviews_on
from tests.schedule.conftest import no_webhook, webhook  # noqa: F401
from tests.schedule.support import invoke
from tests.schedule.test_examples import add_commands, shell
from tests.support import ROOT
from tests.targets.changes import CHAT, reworded

# ruff: noqa: F811

REPO = "acme/chat"
OPENED = {"discussion": {"num": 1, "isPullRequest": True, "author": {"id": "1"}}}


@pytest.fixture
def pr(stage, hub):
    hub.add_repo(REPO, repo_files())
    return hub.open_pr(REPO, repo_files(JSON_RULE), author="jo")


def payload(scope="discussion", repo=REPO, kind="model", **fields):
    about = {"type": kind, "name": repo, "url": {"api": "http://127.0.0.1:9/ignored"}}
    return {"event": {"scope": scope, "action": "update"}, "repo": about, **(fields or OPENED)}


def moved(ref, old, new):
    return payload("repo.content", updatedRefs=[{"ref": ref, "oldSha": old, "newSha": new}])


def test_events_in_any_order_keep_one_comment_without_a_database(hub, pr):
    first = moved("refs/pr/1", None, pr.head.sha)
    for event in (first, payload()):
        tokmend.review("acme", event=event, submit=True)
    assert JSON_RULE in reviews_on(pr)[0].text
    hub.commit_to_pr(REPO, 1, repo_files(), author="jo")
    # A late event names an old commit.
    tokmend.review(REPO, event=first, submit=True)
    [comment] = reviews_on(pr)
    assert "no longer holds" in comment.text
    assert not Path("tokmend.db").exists()


def test_the_two_events_of_a_new_pull_request_bring_one_comment(hub, pr):
    # The first comment is slow to arrive, so the other run finds the thread still empty.
    hub.fail("comment", delay=1)
    events = payload(), moved("refs/pr/1", None, pr.head.sha)
    with ThreadPoolExecutor() as threads:
        results = threads.map(lambda sent: tokmend.review("acme", event=sent, submit=True), events)
    actions = sorted(result.reviews[0].comment.action for result in results)
    assert actions == ["commented", "current"] and len(hub.writes) == 1


@pytest.mark.parametrize(
    ("target", "event"),
    [
        ("acme", payload("discussion.comment")),
        ("acme", payload("repo.config")),
        ("acme", payload(kind="dataset")),
        ("acme", payload(discussion={"num": 1, "isPullRequest": False})),
        ("acme", moved("refs/pr/1", "a" * 40, None)),
        ("acme", moved("refs/tags/v1", None, "a" * 40)),
        ("acm", payload()),
        ("acme/other", payload()),
        (f"{REPO}#2", payload()),
        (f"{REPO}#1", moved("refs/heads/main", "a" * 40, "b" * 40)),
    ],
)
def test_an_event_that_asks_for_nothing_among_the_targets_costs_no_request(hub, target, event):
    assert tokmend.review(target, event=event, submit=True).ignored
    assert not hub.log


def test_a_rename_does_not_lead_out_of_the_targets(hub, pr):
    hub.rename(REPO, "other/chat")
    assert tokmend.review("acme", event=payload(), submit=True).ignored
    assert not hub.writes


def test_our_own_pull_request_starts_nothing(stage, hub):
    stage.add(REPO)
    stage.open()
    hub.log.clear()
    assert tokmend.review("acme", event=payload(), submit=True).reviews == ()
    assert not hub.writes


def test_a_push_is_held_against_the_commit_before_it(stage, hub, webhook):
    shas = [None, hub.add_repo(REPO, repo_files()).sha]
    shas += [hub.push(REPO, files) for files in (repo_files(JSON_RULE), {"README.md": "Hi"})]
    codes = []
    for old, new in itertools.pairwise(shas):
        Path("event.json").write_text(json.dumps(moved("refs/heads/main", old, new)))
        codes.append(invoke("review", "acme", "--event", "event.json", "--submit").exit_code)
    assert codes == [0, 1, 0]
    [posted] = webhook.texts
    assert shas[2] in posted and JSON_RULE in posted
    assert not hub.writes


@pytest.mark.parametrize(("author", "verdict"), [("bot", "harmless"), ("jo", "harmful")])
def test_the_merge_of_our_own_edit_is_no_warning(stage, hub, author, verdict):
    before = hub.add_repo(REPO, CHAT).sha
    files = {"tokenizer_config.json": reworded(CHAT)["tokenizer_config.json"]}
    if author == "bot":
        stage.edit([REPO], files)
    else:
        hub.open_pr(REPO, files, author=author)
    hub.merge(REPO, 1)
    event = moved("refs/heads/main", before, hub.repo(REPO).sha)
    assert tokmend.review("acme", event=event).reviews[0].verdict == verdict


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_payload_is_read_as_a_shell_saves_it(pr, encoding):
    Path("event.json").write_text(json.dumps(payload(), indent=2), encoding, newline="\r\n")
    assert tokmend.review("acme", event="event.json").reviews[0].verdict == "harmful"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot read"),
        ("", "is empty"),
        ("[]", "not a Hub webhook"),
        ('{"event": ', "not a Hub webhook"),
        ("[" * 100_000, "not a Hub webhook"),
        (" " * 5_000_000, "over 4 MB"),
        (payload(discussion={"num": "1/../2", "isPullRequest": True}), "not a Hub webhook"),
        (payload(repo="acme/chat@dev"), "no repo"),
        (payload(repo="acme/../other/chat"), "no repo"),
        (moved("refs/heads/main", "../x", "a" * 40), "no commit"),
    ],
    ids=range(10),
)
def test_a_bad_payload_names_its_fault(hub, content, message):
    if content is not None:
        Path("event.json").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(tokmend.TokmendError, match=message):
        tokmend.review("acme", event="event.json", submit=True)
    assert not hub.log


@pytest.mark.slow
def test_the_example_job_answers_an_event(stage, hub, pr, monkeypatch):
    calls = {}

    def stand_in(name):
        signature = inspect.signature(getattr(huggingface_hub, name))

        def call(**keywords):
            calls[name] = signature.bind(**keywords).arguments
            return SimpleNamespace(id=name)

        monkeypatch.setattr(huggingface_hub, name, call)

    stand_in("run_job")
    stand_in("create_webhook")
    monkeypatch.setattr(huggingface_hub, "whoami", huggingface_hub.HfApi(hub.endpoint).whoami)
    Path("mine.toml").write_text('[publish]\ndeny = ["acme/legacy-*"]\n')
    monkeypatch.setattr("sys.argv", ["example", "git+url", "acme", "mine.toml"])
    runpy.run_path(str(ROOT / "config" / "hf-review-job.py"))
    job, hook = calls["run_job"], calls["create_webhook"]
    assert (hook["job_id"], hook["watched"]) == ("run_job", [{"type": "org", "name": "acme"}])
    monkeypatch.delenv("HF_TOKEN")
    add_commands(pip='echo "$@"')
    command = shlex.join(job["command"])
    assert shell(command, **job["env"]) == ""
    variables = job["env"] | hook["secrets"] | {"TMPDIR": str(Path.cwd())}
    assert "(commented)" in shell(command, **variables, WEBHOOK_PAYLOAD=json.dumps(payload()))
    assert len(reviews_on(pr)) == 1
