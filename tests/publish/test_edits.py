"""Pull requests for changes that the operator asks for by name."""

import hashlib
from pathlib import Path

import msgspec
import pytest

import tokmend
from tests.publish.stage import MERGE_RULE, repo_files, results
from tests.targets.changes import CHAT
from tokmend import RefusedError

REPO = "acme/one"


@pytest.fixture
def rename(stage, hub, tmp_path, monkeypatch):
    """Renames without a database, or with the stage's after `use_database`."""
    hub.add_repo(REPO, repo_files())
    (folder := tmp_path / "cwd").mkdir()
    monkeypatch.chdir(folder)

    def run(new="<d>", target="ACME/one"):
        return tokmend.rename(target, {"<unk>": new}, pr=True, submit=True).pull_request

    return run


def use_database(stage):
    Path("tokmend.toml").write_text(f"db = {stage.location!r}")


def test_the_same_edit_is_opened_once_without_a_database(rename, hub):
    first, second = rename(), rename()
    assert (first.is_new, second.is_new, first.url) == (True, False, second.url)
    assert b"<d>" in hub.files(REPO, "refs/pr/1")["tokenizer.json"]
    assert rename("<e>").is_new
    assert not list(Path().iterdir())


def test_a_lost_answer_is_looked_up(rename, hub):
    hub.fail("commit", after=True, status=504)
    assert rename().url.endswith("/acme/one/discussions/1")


def test_a_closed_edit_is_not_repeated_on_other_files(rename, hub):
    rename()
    hub.close(REPO, 1)
    hub.push(REPO, {"tokenizer.json": repo_files()["tokenizer.json"] + "\n"})
    with pytest.raises(RefusedError, match="was closed in"):
        rename()


def test_an_edit_of_an_older_commit_is_refused(rename, hub):
    old = hub.repo(REPO).sha
    hub.push(REPO, {"README.md": "newer"})
    with pytest.raises(RefusedError, match="not the head of main"):
        rename(target=f"{REPO}@{old}")
    assert not hub.writes


@pytest.mark.parametrize("how", ["file", "tag", "reply"])
def test_an_edit_passes_the_owners_opt_outs(rename, hub, how):
    rename("<e>")
    if how == "file":
        hub.push(REPO, {".tokmend-ignore": ""})
    elif how == "tag":
        hub.repo(REPO).tags = ("no-tokmend",)
    else:
        hub.comment(REPO, 1, "tokmend stop")
    with pytest.raises(RefusedError, match="opted out"):
        rename()
    assert len(hub.prs()) == 1


def test_the_marker_of_the_first_release_is_recognised(rename, stage, hub):
    changed = tokmend.rename(REPO, {"<unk>": "<d>"}, dry_run=True).files
    files = {path: after for path, (_, after) in changed.items()}
    digest = hashlib.sha256(msgspec.msgpack.encode(files, order="sorted")).hexdigest()[:24]
    marker = f"Text\n\n<!-- tokmend:change digest={digest} -->"
    hub.open_pr(REPO, files, author="bot", title="Rename", description=marker)
    assert not rename().is_new
    hub.push(REPO, repo_files(MERGE_RULE))
    stage.scan()
    assert results(stage.sync()) == ["found"]


def test_an_edit_and_a_fix_do_not_block_each_other(rename, stage, hub):
    use_database(stage)
    rename()
    assert [(row["repo"], row["state"]) for row in stage.rows()] == [(REPO, "open")]
    hub.push(REPO, {"special_tokens_map.json": '{"pad_token": "a",}'})
    stage.scan()
    assert results(stage.open()) == ["opened"]
    assert stage.sync() == []
    assert results(stage.recall(REPO)) == ["withdrawn"] * 2


def test_each_feature_of_a_template_is_offered_once(stage, hub):
    hub.add_repo(REPO, CHAT)

    def support(feature):
        edited = tokmend.edit(REPO, support=feature, pr=True, submit=True, db=stage.location)
        return results(edited.pull_requests.events)

    assert support("assistant-mask") + support("assistant-mask") == ["opened", "already-open"]
    assert b"endgeneration" in hub.files(REPO, "refs/pr/1")["tokenizer_config.json"]
    assert support("typed-content") == ["opened"]
    assert stage.sync() == [] and stage.review().reviews == ()


def test_a_preview_leaves_no_unscanned_repo_in_the_database(rename, stage):
    tokmend.rename(REPO, {"<unk>": "<d>"}, pr=True, db=stage.location)
    with tokmend.Database(stage.location) as database:
        assert database.sql("SELECT repo FROM coverage") == []


def test_fix_honours_a_decline_and_offers_the_rest(stage, hub):
    stage.add(REPO)
    stage.open()
    hub.close(REPO, 1)
    hub.push(REPO, {f"sub/{path}": text for path, text in repo_files(MERGE_RULE).items()})
    tokmend.fix(REPO, pr=True, submit=True, db=stage.location)
    assert hub.prs()[1].changed == ["sub/tokenizer.json"]


def test_dollar_signs_are_not_left_for_the_hub_to_read_as_maths(rename, hub):
    rename("<$$x$$>")
    assert "＄＄x＄＄" in hub.prs()[0].description
    assert "$$" not in hub.prs()[0].description


def test_a_lost_marker_makes_no_twin_without_a_database(rename, hub):
    hub.switches.description_is_comment = False
    rename()
    with pytest.raises(tokmend.NotCheckedError, match="did not keep the description"):
        rename()
    assert len(hub.prs()) == 1


def test_each_named_folder_gets_its_edit_once(stage, hub):
    hub.add_repo(REPO, {f"{d}/{name}": text for d in "ab" for name, text in repo_files().items()})
    targets = [f"hf://{REPO}/{folder}" for folder in "aba"]
    for _ in range(2):
        tokmend.edit(targets, roles={"pad": "<unk>"}, pr=True, submit=True, db=stage.location)
    assert [{path[0] for path in pr.changed} for pr in hub.prs()] == [{"a"}, {"b"}]


def test_targets_that_a_pull_request_cannot_have(rename, hub):
    hub.open_pr(REPO, {"README.md": "Mine"}, author="bot", title="Someone's work")
    with pytest.raises(RefusedError, match="needs a branch"):
        rename(target=f"{REPO}@refs/pr/1")
    with pytest.raises(tokmend.TokmendError, match="for a whole repo"):
        tokmend.fix(f"hf://{REPO}/sub", pr=True, submit=True)
    assert not hub.writes


def test_naming_an_excluded_repo_does_not_bring_it_back(stage):
    stage.add(REPO)
    tokmend.scan("acme", exclude="one", db=stage.location)
    assert results(tokmend.fix(REPO, pr=True, db=stage.location).pull_requests.events) == [
        "would-open"
    ]
    assert stage.open() == []
