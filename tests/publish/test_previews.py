"""A preview costs what the caps let through, and one verification for each distinct patch."""

import json

import pytest

from tests.publish.stage import JSON_RULE, MERGE_RULE, config_json, repo_files, results
from tokmend.publish.offering import open_pulls
from tokmend.publish.preview import Preview
from tokmend.publish.repairing import Repairer


@pytest.mark.slow
def test_a_repeated_preview_of_200_fine_tunes(stage, hub, monkeypatch):
    for n in range(200):
        own = {"config.json": json.dumps({"run": n})}
        other = {"tokenizer_config.json": config_json(broken=True, length=99)} if n > 189 else {}
        hub.add_repo(f"acme/r{n}", repo_files(JSON_RULE) | own | other, downloads=1000 - n)
    stage.scan()
    repaired, patch = [], Repairer.patch
    monkeypatch.setattr(Repairer, "patch", lambda *a: repaired.append(a[1].repo) or patch(*a))
    hub.log.clear()
    with stage.publisher(False) as publisher:
        events = list(open_pulls(publisher, preview := Preview()))
    assert results(events) == ["would-open"] * 10 + ["run-cap"] * 190
    assert [len(group.repos) for group in preview.groups.values()] == [190, 10]
    assert publisher.requests == len(hub.log) == 21
    assert repaired[10:] == ["acme/r10", "acme/r190"]


def test_an_overlong_folder_name_costs_that_repo_alone(stage, hub, tmp_path):
    nested = {f"{'x' * 300}/{name}": text for name, text in repo_files(MERGE_RULE).items()}
    hub.add_repo("acme/long", nested, downloads=10**6)
    stage.add("acme/one")
    for cap in (10, 0):
        events = stage.open(False, Preview(folder := tmp_path / str(cap)), max_per_run=cap)
        [failed] = [event for event in events if event.action == "failed"]
        assert (failed.repo, failed.reason) == (
            "acme/long",
            "a name in its patch is too long to write",
        )
        assert [path.read_text() for path in folder.glob("*/repos.txt")] == ["acme/one\n"]
