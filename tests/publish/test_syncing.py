import pytest

import tokmend
from tests.publish.stage import (
    DAY,
    JSON_RULE,
    MERGE_RULE,
    config_json,
    repo_files,
    results,
    tokenizer_json,
)

REPO = "acme/one"


@pytest.fixture
def opened(stage, hub):
    stage.add(REPO)
    stage.open()
    return hub.prs()[0]


def push_conflict(hub, length):
    hub.push(REPO, {"tokenizer_config.json": config_json(broken=True, length=length)})


def forget(stage):
    stage.lose_database()
    stage.scan()


def test_the_scan_after_a_merge_confirms_it(any_stage, hub):
    any_stage.add(REPO, "acme/two")
    any_stage.open()
    for name in (REPO, "acme/two"):
        hub.merge(name, 1)
    hub.push("acme/two", repo_files(JSON_RULE))
    assert results(any_stage.sync(submit=False)) == ["merged"] * 2
    assert [row["confirmed"] for row in any_stage.rows()] == [None, None]
    any_stage.scan()
    assert [row["confirmed"] for row in any_stage.rows()] == [True, False]
    assert results(any_stage.open()) == ["merged-before"]


@pytest.mark.parametrize("closer", ["acme", "bot"])
def test_a_decline_is_final_for_that_rule_alone(stage, hub, opened, closer):
    hub.close(REPO, 1, author=closer)
    assert results(stage.sync()) == ["declined"]
    push_conflict(hub, 1)
    forget(stage)
    assert results(stage.open(again=True)) == ["declined", "declined"]
    hub.push(REPO, repo_files(JSON_RULE, MERGE_RULE))
    stage.scan()
    stage.open()
    assert hub.prs()[1].changed == ["tokenizer.json"]


def test_a_deleted_pull_request_counts_as_declined(stage, hub, opened):
    hub.repo(REPO).prs.clear()
    stage.wait(3600)
    assert results(stage.sync()) == ["declined"]


def test_what_was_fixed_another_way_is_withdrawn_with_a_comment(stage, hub, opened):
    hub.push(REPO, {"tokenizer_config.json": config_json(broken=False, length=5)})
    hub.log.clear()
    assert results(stage.sync(submit=False)) == ["would-withdraw"]
    assert not hub.writes
    assert results(stage.sync()) == ["withdrawn"]
    assert (opened.status, len(hub.prs())) == ("closed", 1)
    assert "fixed another way" in opened.comments[-1]
    forget(stage)
    stage.sync()
    assert stage.states() == ["withdrawn"]


def test_other_commits_and_unreadable_heads_withdraw_nothing(stage, hub, opened):
    hub.push(REPO, {"README.md": "news"})
    assert stage.sync() == []
    hub.push(REPO, {"tokenizer.json": tokenizer_json(broken=False, extra="z")})
    assert stage.sync() == []
    hub.push(REPO, {"tokenizer_config.json": config_json(broken=False, length=5)})
    hub.fail("resolve", status=500, times=None)
    assert results(stage.sync()) == ["not-checked"]
    assert opened.is_live


def test_a_patch_that_no_longer_verifies_is_replaced_even_without_a_conflict(stage, hub, opened):
    hub.push(REPO, {"tokenizer.json": tokenizer_json(broken=True)})
    assert results(stage.sync()) == ["withdrawn", "opened"]
    assert hub.prs()[1].changed == ["tokenizer.json", "tokenizer_config.json"]


def test_a_rule_that_cannot_run_is_not_taken_for_fixed(stage, hub):
    stage.add(REPO, rules=(MERGE_RULE,))
    stage.open()
    hub.push(REPO, {"tokenizer.json": "<html>"})
    stage.sync()
    assert "fixed another way" not in hub.prs()[0].comments[-1]


@pytest.mark.slow
@pytest.mark.parametrize("unlisted", [False, True])
def test_a_conflicted_pull_request_is_replaced_once(stage, hub, opened, unlisted):
    hub.switches.unlisted_conflicts = unlisted
    push_conflict(hub, 1)
    assert results(stage.sync(allow=())) == ["withdrawn", "opened"]
    assert not hub.prs()[1].conflicts(hub.repo(REPO).head)
    push_conflict(hub, 2)
    assert results(stage.sync()) == ["withdrawn"]
    forget(stage)
    assert results(stage.open())[-1] == "conflicts"
    assert stage.statuses() == ["closed", "closed"]


def test_a_replacement_obeys_the_settings_of_today(stage, hub, opened):
    push_conflict(hub, 1)
    assert results(stage.sync(allow=("other",))) == ["withdrawn", "not-allowed"]


@pytest.mark.parametrize("committer", ["acme", "bot"])
def test_a_pull_request_that_someone_committed_to_is_left_alone(stage, hub, opened, committer):
    hub.commit_to_pr(REPO, 1, {"README.md": "mine"}, author=committer)
    push_conflict(hub, 1)
    assert stage.sync() == []
    assert results(stage.recall(REPO)) == ["left-alone"]
    assert opened.is_live


def test_a_commit_that_arrives_during_the_sync_is_respected(stage, hub, opened):
    push_conflict(hub, 1)
    hub.fail("resolve", call=lambda _: hub.commit_to_pr(REPO, 1, {"README.md": "mine"}))
    assert results(stage.sync()) == ["left-alone"]


def test_a_withdrawal_whose_answer_was_lost_is_no_decline(stage, hub, opened):
    hub.push(REPO, repo_files())
    hub.fail("status", after=True, drop=True)
    assert results(stage.sync()) == ["hub-failure"]
    assert results(stage.sync()) == ["withdrawn"]


def test_reopening_a_withdrawal_hands_it_to_the_owner(stage, hub, opened):
    stage.recall(REPO)
    hub.set_status(REPO, 1, "open")
    push_conflict(hub, 1)
    assert results(stage.sync()) == ["found"]
    hub.close(REPO, 1, author="bot")
    assert results(stage.sync()) == ["declined"]


def test_a_copied_marker_neither_blocks_us_nor_gets_closed(stage, hub, opened):
    stage.add("acme/two")
    copy = {"author": "stranger", "title": opened.title, "description": opened.description}
    for name in (REPO, "acme/two", "acme/two"):
        hub.open_pr(name, repo_files(), **copy)
    hub.close("acme/two", 1)
    assert results(stage.open()) == ["already-open", "opened"]
    hub.push(REPO, repo_files())
    stage.sync()
    stage.recall(rules=[JSON_RULE])
    assert [pr.is_live for pr in hub.prs()] == [False, True, False, True, False]


def test_a_copied_withdrawal_does_not_undo_a_decline(stage, hub, opened):
    hub.close(REPO, 1, "<!-- tokmend:withdrawn why=fixed rules= -->")
    assert results(stage.sync()) == ["declined", "replied"]


def test_another_operators_pull_request_is_respected(stage, hub, opened, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.add_account("successor"))
    assert results(stage.recall(REPO)) == ["left-alone"]
    forget(stage)
    assert results(stage.open()) == ["already-open"]
    hub.close(REPO, 1)
    assert results(stage.open()) == ["declined"]


@pytest.mark.parametrize(
    ("reply", "first", "second"),
    [
        ("Thanks!\r\n`Tokmend stop`\r\n", "opted-out", "opened"),
        ("@tokmend stop all.", "opted-out", "opted-out"),
        ("> tokmend stop\nWhy would I write tokmend stop?", "opened", "opened"),
    ],
)
def test_an_owner_opts_out_in_a_late_reply(stage, hub, opened, reply, first, second):
    hub.merge(REPO, 1)
    stage.sync()
    hub.comment(REPO, 1, reply)
    stage.sync()
    hub.push(REPO, repo_files(MERGE_RULE))
    stage.add("acme/two")
    assert results(stage.open()) == [first, second]


@pytest.mark.slow
@pytest.mark.parametrize("author_roles", [True, False], ids=["roles given", "members listed"])
@pytest.mark.parametrize(
    ("owner", "author", "expected"),
    [
        ("acme", "member", ["opted-out", "opted-out"]),
        ("acme", "passer-by", ["opened", "opened"]),
        ("other", "member", ["opted-out", "opted-out"]),
        ("other", "passer-by", ["opted-out", "opened"]),
    ],
)
def test_only_a_member_stops_a_whole_owner(stage, hub, author_roles, owner, author, expected):
    hub.switches.author_roles = author_roles
    hub.add_account("member", orgs=[owner])
    stage.add(first := f"{owner}/one")
    stage.open()
    hub.comment(first, 1, "tokmend stop all", author=author)
    hub.merge(first, 1)
    assert results(stage.sync()) == ["merged", "replied"]
    hub.push(first, repo_files(MERGE_RULE))
    stage.add(f"{owner}/two")
    assert results(stage.open()) == expected


def test_a_stop_that_an_earlier_release_took_from_a_passer_by_is_lifted(stage, hub, opened):
    hub.comment(REPO, 1, "tokmend stop all", author="passer-by")
    hub.merge(REPO, 1)
    stage.sync()
    with stage.database.write() as connection:
        connection.exec_driver_sql("UPDATE pulls SET opt_out = 'owner'")
    stage.wait(100 * DAY)
    stage.add("acme/two")
    stage.sync()
    assert results(stage.open()) == ["opened"]


@pytest.mark.slow
def test_a_recalled_rule_stays_back_until_it_is_asked_for(stage, hub):
    stage.add(REPO, rules=(JSON_RULE, MERGE_RULE))
    stage.add("acme/two", rules=(MERGE_RULE,))
    stage.open()
    assert results(stage.recall(rules=[JSON_RULE], submit=False)) == ["would-withdraw"]
    assert results(stage.recall(rules=[JSON_RULE])) == ["withdrawn"]
    assert stage.open()[0].rules == (MERGE_RULE,)
    hub.merge(REPO, 2)
    stage.sync()
    assert results(stage.open())[0] == "recalled"
    assert stage.open(again=True)[0].rules == (JSON_RULE,)


def test_a_plan_is_dropped_when_its_finding_is_gone(stage, hub):
    stage.add(REPO)
    hub.fail("commit", status=429)
    stage.open()
    hub.push(REPO, repo_files())
    stage.scan()
    assert results(stage.sync()) == ["dropped"]


def test_a_hidden_repo_frees_its_place_until_it_returns(stage, hub):
    stage.add("other/one")
    stage.open()
    hub.repo("other/one").private = True
    assert results(stage.sync()) == ["dropped"]
    hub.repo("other/one").private = False
    assert results(stage.sync()) == ["found"]


def test_a_decline_outlives_a_hidden_description_and_a_lost_database(stage, hub, opened):
    opened.events[0].text = ""
    hub.close(REPO, opened.num)
    forget(stage)
    assert results(stage.open())[-1] == "declined"
    assert len(hub.prs()) == 1


def test_events_without_an_author_do_not_turn_a_withdrawal_into_a_decline(stage, hub, opened):
    stage.recall(REPO)
    for event in opened.events:
        event.author = None
    forget(stage)
    stage.sync()
    assert stage.states() == ["withdrawn"]


def test_an_owner_s_opt_out_is_heard_without_a_sync(stage, hub, opened):
    hub.comment(REPO, opened.num, "tokmend stop all")
    hub.add_repo("acme/popular", repo_files(JSON_RULE), downloads=10**6)
    stage.scan()
    assert set(results(stage.open())) == {"replied", "opted-out"}
    assert len(hub.prs()) == 1


def test_a_stranger_s_opt_out_is_heard_however_old_the_pull_request(stage, hub):
    stage.add("other/one")
    stage.open()
    hub.merge("other/one", 1)
    stage.sync()
    stage.wait(100 * DAY)
    hub.comment("other/one", 1, "tokmend stop all")
    stage.add("other/two")
    assert results(stage.open()) == ["replied", "opted-out"]


def test_an_excluded_repo_gets_no_replacement(stage, hub, opened):
    push_conflict(hub, 65)
    tokmend.scan("acme", exclude=REPO, db=stage.location)
    assert results(stage.sync()) == ["withdrawn"]
