"""The writer against a Hub that does not behave as hoped, in a process that it shares."""

import json

import pytest
from huggingface_hub import constants, get_session

from tests.publish.stage import JSON_RULE, MINUTE, repo_files, results
from tokmend.core.errors import TokmendError
from tokmend.hub.writer import HubWriter, WriteError


def test_a_lost_marker_stops_all_submissions_until_it_is_there(stage, hub):
    stage.add("acme/one", "acme/two")
    hub.switches.description_is_comment = False
    events = stage.open()
    assert results(events) == ["marker-missing", "opened", "marker-missing"]
    assert "did not keep the description" in events[0].reason
    assert results(stage.open()) == ["already-open", "marker-missing"]
    assert len(hub.prs()) == 1
    hub.switches.description_is_comment = True
    hub.close("acme/one", 1)
    assert results(stage.open())[-1] == "opened"


def test_a_lost_answer_and_a_lost_marker_together_make_no_twin(stage, hub):
    stage.add("acme/one")
    hub.switches.description_is_comment = False
    hub.fail("commit", after=True, drop=True)
    stage.open()
    stage.wait(20 * MINUTE)
    assert results(stage.open()) == ["found", "already-open"]
    assert stage.states() == ["open"]


def test_the_token_is_read_for_each_request(stage, hub, monkeypatch):
    hub.add_repo("acme/one", repo_files(JSON_RULE), lfs=["tokenizer_config.json"])
    stage.scan()
    renewed = hub.add_account("bot", orgs=["acme"])
    assert renewed != stage.token
    hub.fail("preupload", call=lambda _: monkeypatch.setenv("HF_TOKEN", renewed))
    assert results(stage.open()) == ["opened"]
    assert [request.token for request in hub.requests("lfs-batch", "commit")] == [renewed] * 2


def test_a_token_that_is_withheld_is_not_asked_for(stage, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    with pytest.raises(TokmendError, match=r"^HF_HUB_DISABLE_IMPLICIT_TOKEN .* unset it"):
        stage.open()


@pytest.mark.parametrize(("role", "opened"), [("read", 1), ("no_access", 1), ("write", 2)])
def test_a_member_who_only_reads_starts_slowly(stage, hub, monkeypatch, role, opened):
    monkeypatch.setenv("HF_TOKEN", hub.add_account("member", orgs=["acme"], org_role=role))
    stage.add("acme/one", "acme/two")
    assert results(stage.open(slow_start=1)).count("opened") == opened


@pytest.mark.parametrize("remedy", ["role contributor", "`slow-start`"])
def test_each_remedy_that_the_slow_start_names_works(stage, hub, monkeypatch, remedy):
    token = hub.add_account("member", orgs=["acme"], org_role="read")
    monkeypatch.setenv("HF_TOKEN", token)
    stage.add(*(f"acme/m{number}" for number in range(4)))
    reason = stage.open()[-1].reason
    assert "member may only read in acme" in reason and remedy in reason
    if "role" in remedy:
        hub.accounts[token].org_role = "contributor"
    else:
        stage.terms["slow_start"] = 25
    assert results(stage.open()).count("opened") == 1


def test_an_id_with_two_hyphens_is_refused_by_name(stage, hub):
    stage.add("acme/one--two", "acme/three")
    refused, opened = stage.open()
    assert (refused.gate, opened.action) == ("unwritable", "opened")
    assert "--" in refused.reason


def test_the_callers_client_is_left_as_it_was(stage, hub, monkeypatch):
    for switch in ("HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setattr(constants, switch, False)

    def state():
        session = get_session()
        switches = constants.HF_HUB_DISABLE_XET, constants.HF_HUB_DISABLE_TELEMETRY
        return session, session.timeout, repr(session.event_hooks), switches

    before = state()
    stage.add("acme/one", "acme/two")
    hub.fail("commit", status=403)
    assert results(stage.open(timeout_seconds=7)) == ["hub-failure", "opened"]
    assert state() == before


def test_a_file_that_the_repo_ignores_stops_the_patch(stage, hub):
    stage.add("acme/one")
    ignored = {"path": "tokenizer_config.json", "uploadMode": "regular", "shouldIgnore": True}
    hub.fail("preupload", body=json.dumps({"files": [ignored]}).encode())
    [event] = stage.open()
    assert event.reason == "the repo's .gitignore excludes tokenizer_config.json"
    assert not hub.requests("commit")


def test_a_gguf_file_is_never_uploaded(stage, hub):
    with pytest.raises(WriteError, match="never uploads a file that holds weights"):
        HubWriter(5).upload("acme/one", {"q4/Model.GGUF": b""}, "main")
    assert not hub.log
