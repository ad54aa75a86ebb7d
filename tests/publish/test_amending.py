"""An open pull request takes later fixes, as one commit and one comment."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.publish.stage import (
    JSON_RULE,
    LEAK,
    MERGE_RULE,
    PATH_RULE,
    config_json,
    repo_files,
    results,
    tokenizer_json,
)
from tokmend.settings import Settings
from tokmend.settings.lint import LintSettings

REPO = "acme/one"
STRAY_COMMA = {"special_tokens_map.json": '{"unk_token": "<unk>",}'}


@pytest.fixture
def opened(stage, hub):
    """A pull request for a note, on a repo whose invalid JSON was ignored at the time."""
    hub.add_repo(REPO, repo_files() | LEAK | STRAY_COMMA)
    stage.settings = Settings(lint=LintSettings(ignore=(JSON_RULE,)))
    stage.scan()
    assert [event.rules for event in stage.open()] == [(PATH_RULE,)]
    stage.settings = Settings()
    stage.scan()
    return hub.prs()[0]


def counts(pr):
    """Its commits, and its comments after the description."""
    return sum(event.type == "commit" for event in pr.events), len(pr.comments) - 1


def test_a_later_fix_is_added_once_and_merges(stage, hub, opened):
    hub.log.clear()
    assert results(stage.open(submit=False)) == ["would-amend"]
    assert not hub.writes
    [event] = stage.open()
    assert (event.action, event.rules, counts(opened)) == ("amended", (JSON_RULE,), (2, 1))
    assert 'then "refs/pr/1"' in opened.comments[1]
    assert PATH_RULE not in opened.comments[1].rpartition("\n\n")[0]
    assert results(stage.open()) == ["already-open"]
    assert stage.sync() == []
    hub.merge(REPO, 1)
    stage.sync()
    stage.scan()
    [row] = stage.rows()
    assert (row["rules"], row["confirmed"]) == ([JSON_RULE, PATH_RULE], True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "fault"),
    [
        ("commit", {"status": 500}),
        ("commit", {"after": True, "drop": True}),
        ("comment", {"status": 503}),
        ("comment", {"after": True, "status": 504}),
    ],
    ids=str,
)
def test_the_next_run_finishes_what_was_cut_short_even_without_its_database(
    stage, hub, opened, step, fault, empty_database
):
    hub.fail(step, **fault)
    assert results(stage.open()) == ["hub-failure"]
    stage.lose_database(empty_database)
    stage.scan()
    stage.open()
    assert results(stage.open()) == ["already-open"]
    assert (len(hub.prs()), counts(opened)) == (1, (2, 1))


def test_publishers_at_once_add_it_once(stage, hub, opened):
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda _: stage.open(), range(3)))
    assert counts(opened) == (2, 1)


def test_a_decline_covers_a_commit_that_never_got_its_comment(stage, hub, opened, empty_database):
    hub.fail("comment", status=503)
    stage.open()
    hub.close(REPO, 1)
    stage.lose_database(empty_database)
    stage.scan()
    assert results(stage.open(again=True)) == ["declined", "declined"]


@pytest.mark.parametrize("moment", ["before", "during"])
def test_nothing_is_added_to_someone_elses_commit(stage, hub, opened, moment):
    def commit(_=None):
        hub.commit_to_pr(REPO, 1, {"README.md": "mine"}, author="bot")

    hub.fail("commit", call=commit) if moment == "during" else commit()
    stage.open()
    [event] = stage.open()
    assert "someone else has committed" in event.reason
    assert counts(opened) == (2, 0)


def test_a_fix_in_a_file_that_main_has_changed_needs_a_new_pull_request(stage, hub, opened):
    hub.push(REPO, {"tokenizer.json": tokenizer_json(broken=True)})
    stage.scan()
    assert results(stage.open(max_per_day=1)) == ["day-cap"]
    assert results(stage.open(max_open_per_owner=1)) == ["withdrawn", "opened"]
    assert "takes its place" in opened.comments[-1]
    assert stage.rows()[1]["rules"] == [JSON_RULE, PATH_RULE, MERGE_RULE]
    hub.merge(REPO, 2)


def test_a_pull_request_of_the_first_release_is_found_and_added_to(stage, hub):
    hub.add_repo(REPO, repo_files() | LEAK | STRAY_COMMA)
    marker = f"<!-- tokmend:fix nonce=ab by=bot rules={PATH_RULE} unsafe= basis=cd edits=ef -->"
    mended = {"tokenizer_config.json": config_json(broken=False)}
    title = f"Fix tokenizer: {PATH_RULE}"
    pr = hub.open_pr(REPO, mended, author="bot", title=title, description=f"Text\n\n{marker}")
    stage.scan()
    assert results(stage.open()) == ["found", "amended"]
    assert pr.changed == ["special_tokens_map.json", "tokenizer_config.json"]


def test_a_title_of_the_first_release_names_what_was_declined(stage, hub):
    stage.add(REPO, rules=(JSON_RULE,))
    hub.open_pr(REPO, repo_files(), author="bot", title=f"Fix tokenizer: {JSON_RULE}")
    hub.close(REPO, 1)
    assert results(stage.open()) == ["declined", "declined"]
    assert stage.rows()[0]["rules"] == [JSON_RULE]
