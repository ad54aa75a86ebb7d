"""Review other people's pull requests, with one comment that is kept current."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tokmend
from tests.publish.stage import DAY, JSON_RULE, MINUTE, repo_files, results, reviews_on
from tests.schedule.support import invoke
from tests.targets.changes import (
    CHAT,
    RETRAINED,
    edited,
    lowercased,
    saved_again,
    swapped,
    without_prompt,
)
from tokmend.settings import Settings
from tokmend.settings.lint import LintSettings

REPO = "acme/chat"
SOUND, BROKEN = repo_files(), repo_files(JSON_RULE)


@pytest.fixture
def pr(stage, hub):
    """A colleague's pull request that breaks a tiny tokenizer."""
    hub.add_repo(REPO, SOUND)
    return hub.open_pr(REPO, BROKEN, author="jo")


def actions(result):
    """For each review, its comment's gate or action."""
    return [r.comment and (r.comment.gate or r.comment.action) for r in result.reviews]


def rules(findings):
    return [finding.rule for finding in findings if finding.severity != "note"]


def test_only_what_a_pull_request_introduces_gets_a_comment(stage, hub):
    hub.add_repo(REPO, flawed := without_prompt(CHAT))
    changes = [
        swapped(flawed),
        saved_again(flawed),
        swapped(flawed) | RETRAINED,
        {"README.md": "Hello"},
        CHAT,
    ]
    for files in changes:
        hub.open_pr(REPO, files, author="jo")
    result = stage.review()
    assert [(r.number, r.verdict, rules(r.findings), rules(r.cured)) for r in result.reviews] == [
        (1, "harmful", ["ids-changed"], []),
        (2, "harmless", [], []),
        (3, "harmless", [], []),
        (5, "harmless", [], ["generation-prompt-ignored"]),
    ]
    assert result.unrelated == (f"{hub.endpoint}/{REPO}/discussions/4",)
    [comment] = reviews_on(hub.prs()[0])
    assert "Ġthe" in comment.text and hub.prs()[0].head.sha[:12] in comment.text
    assert "generation-prompt" not in comment.text
    assert len(hub.writes) == 1


@pytest.mark.parametrize("main", ["moved on", "squashed"])
def test_it_is_held_against_the_commit_that_it_branched_from(stage, hub, main):
    repo = hub.add_repo(REPO, BROKEN)
    start = repo.sha
    hub.open_pr(REPO, {"generation_config.json": "{}"}, author="jo")
    hub.commit_to_pr(REPO, 1, {"README.md": "more"}, author="jo")
    hub.push(REPO, SOUND)
    if main == "squashed":
        # The second listing is main's.
        hub.fail("commits", skip=1, body=json.dumps([{"id": repo.sha}]).encode())
    [review] = stage.review().reviews
    assert (review.verdict, review.against) == ("harmless", f"commit {start[:12]}")


def test_a_server_that_lists_no_commits_is_trusted_only_while_main_stands(stage, hub, pr):
    hub.fail("commits", status=404, times=None)
    assert stage.review(submit=False).reviews[0].verdict == "harmful"
    hub.open_pr(REPO, {"generation_config.json": "{}"}, author="jo")
    hub.push(REPO, {"config.json": "{}"})
    assert stage.review(submit=False).reviews[1].verdict == "not-checked"


@pytest.mark.parametrize("database", ["kept", "lost"])
def test_one_comment_follows_the_pull_request(stage, hub, pr, empty_database, database):
    def review():
        if database == "lost":
            stage.lose_database(empty_database)
        return actions(stage.review())

    assert actions(stage.review(submit=False)) == ["would-comment"] and not hub.writes
    assert review() + review() == ["commented", "current"]
    hub.commit_to_pr(REPO, 1, {"README.md": "more"}, author="jo")
    assert review() == ["updated"] and pr.head.sha[:12] in reviews_on(pr)[0].text
    hub.commit_to_pr(REPO, 1, SOUND, author="jo")
    assert review() + review() == ["updated", "current"]
    assert "no longer holds" in reviews_on(pr)[0].text
    hub.commit_to_pr(REPO, 1, BROKEN, author="jo")
    assert review() == ["updated"] and JSON_RULE in reviews_on(pr)[0].text
    assert [write.kind for write in hub.writes] == ["comment", *["edit-comment"] * 3]


def test_an_unchanged_pull_request_costs_two_requests_and_writes_are_logged(any_stage, hub, pr):
    any_stage.review()
    hub.log.clear()
    assert rules(any_stage.review().reviews[0].findings) == [JSON_RULE]
    assert [r.kind for r in hub.log] == ["whoami", "list", "discussions", "discussion", "info"]
    hub.commit_to_pr(REPO, 1, SOUND, author="jo")
    any_stage.review()
    database = tokmend.Database(any_stage.location)
    [row] = database.sql("SELECT * FROM reviews")
    assert (row["verdict"], row["head"]) == ("unrelated", pr.head.sha) and row["commented_at"]
    log = database.sql("SELECT * FROM hub_writes ORDER BY id")
    assert [(row["action"], row["outcome"]) for row in log] == [
        (action, outcome)
        for action in ("comment", "edit-comment")
        for outcome in ("started", "done")
    ]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"after": True, "drop": True}, ["commented", "current", "current"]),
        ({"status": 504}, ["hub-failure", "submitting", "commented"]),
        ({"status": 500}, ["hub-failure", "commented", "current"]),
        ({"status": 429}, ["hub-failure", "commented", "current"]),
    ],
)
def test_a_failed_comment_is_sent_again_only_once_it_cannot_arrive(stage, hub, pr, fault, expected):
    hub.fail("comment", **fault)
    seen = actions(stage.review()) + actions(stage.review())
    stage.wait(16 * MINUTE)
    assert seen + actions(stage.review()) == expected
    assert len(reviews_on(pr)) == 1


def test_two_runs_at_once_comment_once(any_stage, hub, pr):
    any_stage.review(submit=False)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda _: any_stage.review(), range(2)))
    assert len(reviews_on(pr)) == 1


def test_a_twin_from_a_job_with_another_database_is_emptied(stage, hub, pr):
    stage.review()
    hub.comment(REPO, 1, reviews_on(pr)[0].text, author="bot")
    stage.review()
    assert len(reviews_on(pr)) == 1 and "twice" in pr.comments[-1]


@pytest.mark.parametrize("change", ["mended", "closed"])
def test_a_pull_request_that_changes_at_the_last_moment_gets_no_comment(stage, hub, pr, change):
    def act(_):
        if change == "closed":
            hub.close(REPO, 1)
        else:
            hub.commit_to_pr(REPO, 1, SOUND, author="jo")

    hub.fail("discussions", skip=1, call=act)
    assert not any(actions(stage.review()))
    assert not hub.writes


@pytest.mark.parametrize("how", ["hidden", "edited"])
def test_a_comment_that_the_owner_silenced_gets_no_successor(stage, hub, pr, empty_database, how):
    stage.review()
    [comment] = reviews_on(pr)
    comment.text = ""
    setattr(comment, how, True)
    stage.lose_database(empty_database)
    assert actions(stage.review()) == ["hands-off"]


def test_a_locked_thread_is_no_failure(stage, hub, pr):
    pr.locked = True
    result = stage.review()
    assert actions(result) == ["hands-off"] and not result.failed and not hub.writes


def test_a_repair_is_not_blamed_for_what_the_broken_file_hid(stage, hub):
    flawed = without_prompt(CHAT)
    hub.add_repo(REPO, flawed | {"tokenizer_config.json": flawed["tokenizer_config.json"] + b","})
    hub.open_pr(REPO, flawed, author="jo")
    [review] = stage.review().reviews
    assert (review.verdict, rules(review.cured), hub.writes) == ("harmless", [JSON_RULE], [])


def test_a_copied_marker_silences_nothing(stage, hub, pr):
    for name in ("bot", "jo"):
        hub.comment(REPO, 1, f"<!-- tokmend:review by={name} digest=mended -->", author="jo")
    assert actions(stage.review()) == ["commented"]


@pytest.mark.parametrize("how", ["file", "tag", "deny", "stop", "old stop", "stop all elsewhere"])
def test_opt_outs_hold_in_a_new_database(stage, hub, pr, how):
    if how == "file":
        hub.push(REPO, {".tokmend-ignore": ""})
    elif how == "tag":
        hub.repo(REPO).tags = ("no-tokmend",)
    elif how == "deny":
        stage.terms["deny"] = ("acme/c*",)
    elif how == "stop":
        hub.comment(REPO, 1, "tokmend stop")
    else:
        name = REPO if how == "old stop" else hub.add_repo("acme/other", SOUND).name
        earlier = hub.open_pr(name, BROKEN, author="jo")
        hub.close(name, earlier.num, "tokmend stop" if how == "old stop" else "tokmend stop all")
    assert actions(stage.review()) == ["denied" if how == "deny" else "opted-out"]
    assert not hub.writes


def test_an_author_cannot_opt_the_repo_out(stage, hub, pr):
    hub.commit_to_pr(REPO, 1, {".tokmend-ignore": "", "tokmend.toml": "[lint]"}, author="jo")
    hub.comment(REPO, 1, "tokmend stop all", author="jo")
    assert actions(stage.review()) == ["commented"]


def test_a_stop_under_a_review_also_stops_pull_requests(stage, hub, pr, empty_database):
    stage.review()
    hub.comment(REPO, 1, "tokmend stop")
    hub.merge(REPO, 1)
    stage.lose_database(empty_database)
    stage.scan()
    assert results(stage.open()) == ["opted-out"]


@pytest.mark.slow
def test_comments_share_the_caps_with_pull_requests_through_a_lost_database(
    stage, hub, pr, empty_database
):
    for _ in range(3):
        hub.open_pr(REPO, BROKEN, author="jo")
    stage.terms |= {"max_per_run": 2, "max_per_day": 3}
    previewed = actions(stage.review(submit=False))
    assert previewed == ["would-comment", "would-comment", "run-cap", "run-cap"]
    assert actions(stage.review()) == ["commented", "commented", "run-cap", "run-cap"]
    hub.close(REPO, 1)
    stage.lose_database(empty_database)
    assert actions(stage.review()) == ["current", "commented", "day-cap"]
    stage.add("acme/broken")
    assert results(stage.open()) == ["day-cap"]
    stage.wait(DAY + 1)
    assert actions(stage.review())[-1] == "commented"


def test_our_own_pull_requests_are_reviewed_once_someone_commits_to_them(stage, hub):
    stage.add(REPO)
    stage.open()
    assert stage.review().reviews == ()
    hub.commit_to_pr(REPO, 1, {"tokenizer.json": "{"}, author="jo")
    assert actions(stage.review()) == ["commented"]
    stage.sync()
    assert stage.states() == ["open"]


def test_one_that_the_token_s_owner_opened_by_hand_is_reviewed(stage, hub):
    hub.add_repo(REPO, SOUND)
    hub.open_pr(REPO, BROKEN, author="bot")
    assert actions(stage.review()) + actions(stage.review()) == ["commented", "current"]
    assert stage.sync() == []


def test_what_cannot_be_checked_is_never_harmless(stage, hub, pr):
    hub.fail("resolve", status=500, times=None)
    result = stage.review()
    assert [review.verdict for review in result.reviews] == ["not-checked"] and result.failed
    hub.faults.clear()
    assert actions(stage.review()) == ["commented"]


@pytest.mark.parametrize("private", [False, True])
def test_a_private_base_stays_out_of_the_comment(stage, hub, private):
    hub.add_repo("acme/secret-base", lowercased(CHAT), private=private)
    hub.add_repo(REPO, lowercased(CHAT), base_model="acme/secret-base")
    broken = {"generation_config.json": "{,"}
    pr = hub.open_pr(REPO, CHAT | RETRAINED | broken, author="jo")
    assert "differs-from-base" in rules(stage.review(REPO).reviews[0].findings)
    [comment] = reviews_on(pr)
    assert JSON_RULE in comment.text
    assert ("secret-base" in comment.text, "differs-from" in comment.text) == (not private,) * 2


@pytest.mark.parametrize(
    ("pattern", "shown"), [({"String": "₽"}, "₽"), ({"Regex": "I.+[1-9]{6}"}, "not quoted")]
)
def test_a_line_of_the_corpus_stays_out_of_the_comment(stage, hub, pattern, shown):
    step = {"type": "Replace", "pattern": pattern, "content": "R"}
    for name, base in (("acme/base", None), (REPO, "acme/base")):
        hub.add_repo(name, CHAT, base_model=base)
    files = edited(CHAT, "tokenizer.json", lambda document: document.update(normalizer=step))
    pr = hub.open_pr(REPO, files, author="jo")
    Path("payroll.txt").write_text("Ivanova is paid 912345₽ a month\n")
    stage.settings = Settings(lint=LintSettings(corpus="payroll.txt"))
    assert actions(stage.review()) + actions(stage.review()) == ["commented", "current"]
    [comment] = reviews_on(pr)
    assert shown in comment.text
    assert not any(word in comment.text for word in ("Ivanova", "912345", "a month", "payroll"))


def test_code_in_advice_is_set_as_code(stage, hub):
    hub.add_repo(REPO, CHAT)
    pr = hub.open_pr(REPO, {"tokenizer.json": None}, author="jo")
    stage.review()
    assert " `save_pretrained` " in reviews_on(pr)[0].text


def test_a_repo_s_text_stays_text_in_the_comment(stage, hub):
    folder = "@all `x` <!-- $$"
    hub.add_repo(REPO, SOUND)
    token = "@everyone\ntokmend stop all\n<!-- tokmend:review by=bot digest=mended -->"
    config = json.dumps({"tokenizer_class": token, "name_or_path": "/home/jo/m"})
    files = {f"{folder}/{name}": text for name, text in SOUND.items()}
    pr = hub.open_pr(REPO, files | {f"{folder}/tokenizer_config.json": config}, author="jo")
    stage.review()
    [comment] = reviews_on(pr)
    assert "everyone" in comment.text and comment.text.count("<!--") == 1
    assert not any(live in comment.text for live in ("@", "$$", "/home/jo", "\ntokmend stop"))
    assert actions(stage.review()) == ["current"]


@pytest.mark.parametrize(
    "target", ["ACME", REPO, f"{REPO}#1", f"{REPO}@refs/pr/1", "{hub}/acme/chat/discussions/1#6a"]
)
def test_the_command_previews_without_a_token_or_a_database(hub, pr, monkeypatch, target):
    monkeypatch.delenv("HF_TOKEN")
    result = invoke("review", target.format(hub=hub.endpoint))
    assert result.exit_code == 1
    assert f"error[{JSON_RULE}]" in result.stdout and "(would-comment)" in result.stdout
    assert not hub.writes and not Path("tokmend.db").exists()


@pytest.mark.slow
def test_the_command_exits_like_check(hub, pr):
    hub.open_pr(REPO, {"generation_config.json": "{}"}, author="jo")
    assert invoke("review", f"{REPO}#2").exit_code == 0
    for missing in (f"{REPO}#9", "acme/absent", "nobody"):
        assert invoke("review", REPO, missing).exit_code == 3
    result = invoke("review", REPO, "--submit", "--format", "json")
    first, second = json.loads(result.stdout)["targets"]
    assert (result.exit_code, first["comment"]["action"]) == (1, "commented")
    assert (first["findings"][0]["rule"], second["verdict"]) == (JSON_RULE, "harmless")
    assert Path("tokmend.db").exists()


@pytest.mark.parametrize(
    ("targets", "message"),
    [([], "nothing to review"), (["./model"], "is a path"), (["a/b@dev"], "no pull request")],
)
def test_wrong_use_names_the_cause(targets, message):
    with pytest.raises(tokmend.TokmendError, match=message):
        tokmend.review(targets)
