"""Which fixes get the slots, where each stands, and what owners reply."""

import pytest
from sqlalchemy import text

from tests.publish.stage import (
    DROPOUT_RULE,
    JSON_RULE,
    LEAK,
    MERGE_RULE,
    PATH_RULE,
    WITH_DROPOUT,
    config_json,
    repo_files,
    results,
)
from tokmend.settings import Settings
from tokmend.settings.lint import LintSettings


def standings(stage):
    query = """SELECT r.name, s.rule, coalesce(s.gate, s.standing)
        FROM fix_standings s JOIN repos r ON r.id = s.repo_id"""
    with stage.database.read() as connection:
        return {(repo, rule): word for repo, rule, word in connection.execute(text(query))}


def test_an_error_gets_the_slot_before_a_more_downloaded_note(stage, hub):
    hub.add_repo("acme/note", repo_files() | LEAK, downloads=10**6)
    stage.add("acme/error")
    events = stage.open(max_per_run=1)
    assert [(e.repo, e.gate) for e in events] == [("acme/error", None), ("acme/note", "run-cap")]


def test_a_least_severity_keeps_notes_out_of_pull_requests(stage, hub):
    hub.add_repo("acme/note", repo_files() | LEAK)
    hub.add_repo("acme/both", repo_files(MERGE_RULE) | LEAK)
    stage.scan()
    assert results(stage.open(min_severity="warning")) == ["opened", "min-severity"]
    assert hub.prs()[0].changed == ["tokenizer.json"]
    assert standings(stage)["acme/both", PATH_RULE] == "min-severity"


@pytest.mark.slow
def test_each_fix_says_where_it_stands_after_a_preview_too(any_stage, hub):
    names = [f"acme/{letter}" for letter in "abcd"]
    any_stage.add(*names, "elsewhere/e")

    def words():
        found = standings(any_stage)
        return [found[name, JSON_RULE] for name in (*names, "elsewhere/e")]

    any_stage.open(submit=False, max_per_run=3)
    assert words() == ["would-open"] * 3 + ["run-cap", "not-allowed"]
    any_stage.open(max_per_run=3)
    hub.close("acme/a", 1)
    hub.merge("acme/b", 1)
    hub.push("acme/b", {"tokenizer_config.json": config_json(broken=True, length=9)})
    any_stage.sync()
    assert words()[:4] == ["declined", "merged", "open", "run-cap"]
    any_stage.scan()
    any_stage.recall("acme/c")
    any_stage.open(submit=False)
    assert words()[:4] == ["declined", "merged-not-effective", "recalled", "would-open"]
    any_stage.open(submit=False, allow=("elsewhere",))
    assert words()[2:] == ["not-allowed", "not-allowed", "would-open"]


@pytest.mark.parametrize("author", ["acme", "a-user"])
def test_a_reply_is_reported_once_and_stays_in_the_list(stage, hub, author):
    stage.add("acme/one")
    stage.open()
    hub.comment("acme/one", 1, "Does this\nchange ids?\x1b[2J", author=author)
    hub.comment("acme/one", 1, "No.", author="bot")
    [event] = stage.sync()
    assert (event.action, event.url) == ("replied", stage.rows()[0]["url"])
    assert event.line().endswith(f"{author}: Does this change ids?\\x1b[2J")
    assert stage.sync() == []
    assert stage.rows()[0]["replies"] == [f"{author}: Does this\nchange ids?\x1b[2J"]


def test_a_higher_level_adds_its_fixes_to_the_open_pull_request(stage, hub):
    hub.add_repo("acme/one", repo_files(JSON_RULE) | WITH_DROPOUT)
    stage.scan()
    assert [event.rules for event in stage.open()] == [(JSON_RULE,)]
    assert standings(stage)["acme/one", DROPOUT_RULE] == "unsafe"
    assert results(stage.open(fixes="unsafe")) == ["amended"]
    assert standings(stage)["acme/one", DROPOUT_RULE] == "open"
    hub.push("acme/one", {"generation_config.json": "{}"})
    assert stage.sync() == []


def test_an_accepted_finding_does_not_travel_with_another_fix(stage, hub):
    hub.add_repo("acme/one", repo_files(MERGE_RULE) | LEAK)
    stage.settings = Settings(lint=LintSettings(ignore=(PATH_RULE,)))
    stage.scan()
    stage.settings = Settings()
    assert [event.rules for event in stage.open()] == [(MERGE_RULE,)]


def test_an_excluded_folder_stays_out_of_added_commits_and_of_the_sync(stage, hub):
    old = {f"old/{path}": content for path, content in repo_files(JSON_RULE).items()}
    hub.add_repo("acme/one", repo_files(JSON_RULE) | WITH_DROPOUT | old)
    stage.settings = Settings(lint=LintSettings(exclude_paths=("old",)))
    stage.scan()
    assert results(stage.open() + stage.open(fixes="unsafe")) == ["opened", "amended"]
    assert hub.prs()[0].changed == ["sub/tokenizer.json", "tokenizer_config.json"]
    stage.settings = Settings()
    hub.push("acme/one", {"generation_config.json": "{}"})
    assert stage.sync() == []
