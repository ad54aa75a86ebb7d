import asyncio
import os
import shutil
import stat

import pytest

import tokmend
from tests.support import FOUNDING, read_tree, write_tree

BROKEN = FOUNDING / "merges-with-spaces"


def rules(result):
    return [each.rule for each in result.findings if each.severity == "error"]


def test_a_symlink_is_replaced_and_its_target_left_alone(tmp_path):
    blob = shutil.copy(BROKEN / "tokenizer.json", tmp_path / "blob")
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo" / "tokenizer.json").symlink_to(blob)

    tokmend.fix(tmp_path / "repo")

    assert blob.read_bytes() == (BROKEN / "tokenizer.json").read_bytes()
    assert rules(tokmend.check(tmp_path / "repo")) == []


def test_a_hub_cache_is_checked_but_only_fixed_into_a_copy(tmp_path):
    model = tmp_path / "hub" / "models--acme--bpe"
    write_tree(
        model, {"blobs/1f": (BROKEN / "tokenizer.json").read_bytes(), ".no_exist/c0/vocab.txt": ""}
    )
    snapshot = model / "snapshots" / "c0"
    snapshot.mkdir(parents=True)
    (snapshot / "tokenizer.json").symlink_to("../../blobs/1f")
    before = read_tree(model)

    (finding,) = tokmend.check(tmp_path / "hub", select="merge-with-space").findings
    assert finding.file == "models--acme--bpe/snapshots/c0/tokenizer.json"
    with pytest.raises(tokmend.RefusedError, match="Hugging Face cache"):
        tokmend.fix(snapshot)
    tokmend.fix(snapshot, output=tmp_path / "copy")

    assert read_tree(model) == before
    assert rules(tokmend.check(tmp_path / "copy")) == []


def test_a_hub_repo_is_fixed_into_a_whole_copy(hub, tmp_path):
    files = {f"tok/{name}": content for name, content in read_tree(BROKEN).items()}
    hub.add_repo("acme/bpe", files | {"model.safetensors": b"weights"})
    with pytest.raises(tokmend.TokmendError, match="`output`"):
        tokmend.fix("acme/bpe")

    tokmend.fix("acme/bpe", output=tmp_path / "copy")

    assert set(read_tree(tmp_path / "copy")) == set(files)
    assert rules(tokmend.check(tmp_path / "copy")) == []
    assert not hub.writes


@pytest.mark.slow
def test_a_file_of_any_name_is_fixed_in_place_and_keeps_its_mode(tmp_path):
    path = shutil.copy(BROKEN / "tokenizer.json", tmp_path / "mine.json")
    path.chmod(0o640)
    assert tokmend.fix(path, dry_run=True).files.keys() == {"mine.json"}
    assert rules(tokmend.check(path)) == ["merge-with-space"]

    assert tokmend.fix(path).written == (str(path),)

    assert tokmend.check(path).findings == ()
    assert (os.listdir(tmp_path), stat.S_IMODE(path.stat().st_mode)) == (["mine.json"], 0o640)  # noqa: PTH208


def test_the_api_works_inside_a_running_event_loop():
    async def as_in_a_notebook():
        return tokmend.check(BROKEN)

    assert rules(asyncio.run(as_in_a_notebook())) == ["merge-with-space"]


def test_an_unreadable_part_of_a_tree_hides_no_finding_and_stops_a_fix(tmp_path):
    write_tree(tmp_path / "elsewhere", read_tree(BROKEN))
    (tmp_path / "run" / "lost").mkdir(parents=True)
    (tmp_path / "run" / "lost" / "vocab.txt").symlink_to("absent")
    (tmp_path / "run" / "linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "run" / "loop").symlink_to(tmp_path)

    result = tokmend.check(tmp_path / "run")

    assert (result.status, [f.file for f in result.findings]) == (
        "error",
        ["linked/tokenizer.json"],
    )
    assert "broken link" in result.reason
    assert tokmend.fix(tmp_path / "run").written == ()


def test_a_copy_is_not_mixed_with_another_tokenizer(tmp_path):
    write_tree(tmp_path, {"vocab.txt": "theirs"})
    with pytest.raises(tokmend.RefusedError, match="another tokenizer"):
        tokmend.fix(BROKEN, output=tmp_path)
    assert read_tree(tmp_path) == {"vocab.txt": b"theirs"}
