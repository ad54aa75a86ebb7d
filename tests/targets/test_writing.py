"""A write changes all files or none, whatever ends it, and overwrites nobody's work."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tokmend
from tests import support
from tests.support import FOUNDING, read_tree, write_tree
from tokmend.core.errors import RefusedError, TokmendError
from tokmend.targets.local import local_snapshot
from tokmend.targets.saving import save
from tokmend.targets.writing import write_files

OLD = {"vocab.txt": b"old", "onnx/vocab.txt": b"old"}
NEW = {"vocab.txt": b"new", "onnx/vocab.txt": b"new", "extra/merges.txt": b"new"}
RESERVED = read_tree(FOUNDING / "reserved-tokens")
MERGES = FOUNDING / "merges-with-spaces"

# Sends the process a signal just before the Nth time that it opens, renames or removes a file.
SABOTAGE = """
import os, sys
def sabotage(number, step, events=("open", "os.rename", "os.remove")):
    steps = iter(range(10**6))
    def hook(event, arguments):
        if event in events and ".tokmend-" in repr(arguments) and next(steps) == step:
            os.kill(os.getpid(), number)
    sys.addaudithook(hook)
"""
AT_EVERY_STEP = f"""{SABOTAGE}
from pathlib import Path
from tokmend.targets.writing import write_files
for step, root in enumerate(sys.argv[2:]):
    if not (child := os.fork()):
        sabotage(int(sys.argv[1]), step)
        write_files(Path(root), {NEW})
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def interrupted_writes(tmp_path, number):
    roots = [write_tree(tmp_path / str(step), OLD) for step in range(15)]
    codes = list(map(int, python(AT_EVERY_STEP, int(number), *roots).stdout.split()))
    assert (codes[0], codes[-1]) == (-number, 0), "every step is reached"
    return roots


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_at_any_step_leaves_all_or_nothing(tmp_path, number):
    trees = list(map(read_tree, interrupted_writes(tmp_path, number)))
    assert [tree for tree in trees if tree not in (OLD, NEW)] == []
    assert OLD in trees


@pytest.mark.parametrize("next_target", ["", "onnx", "vocab.txt"])
def test_the_next_command_finishes_or_undoes_a_killed_write(tmp_path, next_target):
    for root in interrupted_writes(tmp_path, signal.SIGKILL):
        local_snapshot(root / next_target)
        assert {k: v for k, v in read_tree(root).items() if ".tokmend-" not in k} in (OLD, NEW)
        local_snapshot(root)
        assert read_tree(root) in (OLD, NEW)


def test_a_file_saved_after_a_killed_write_is_not_overwritten(tmp_path):
    roots = interrupted_writes(tmp_path, signal.SIGKILL)
    root = next(root for root in roots if list(root.glob("*.committed")))
    (root / "vocab.txt").write_text("mine")
    with pytest.raises(TokmendError, match=r"vocab\.txt was saved after an interrupted write"):
        local_snapshot(root)
    assert (root / "vocab.txt").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_rename_command_is_never_left_half_done(tmp_path, number):
    repo = write_tree(tmp_path, RESERVED)
    whole = tokmend.rename(repo, {"<reserved_7>": "<new>"}, dry_run=True)
    script = f"{SABOTAGE}\nsabotage({number}, 3, ['os.rename'])\nimport tokmend.__main__"
    assert python(script, "rename", repo, "<reserved_7>", "<new>").returncode == -number
    assert tokmend.check(repo).status == "checked"
    assert read_tree(repo) == {name: after for name, (_, after) in whole.files.items()}


def test_a_journal_from_a_stranger_touches_nothing_else(tmp_path):
    write_tree(tmp_path, {"mine": "kept", "repo/vocab.txt": "a"})
    (tmp_path / "repo" / "up").symlink_to("..")
    listed = json.dumps({"../mine": None, "up/mine": None, str(tmp_path / "mine"): None})
    (tmp_path / "repo" / f".tokmend-{'0' * 16}.committed").write_text(listed)
    local_snapshot(tmp_path / "repo")
    assert (tmp_path / "mine").read_text() == "kept"


def test_a_full_disk_leaves_nothing_behind(tmp_path):
    script = """
import resource, sys
from pathlib import Path
from tokmend.targets.writing import write_files
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
write_files(Path(sys.argv[1]), {"vocab.txt": b"new", "a/b/large": bytes(2000)})
"""
    assert "large: File too large" in python(script, write_tree(tmp_path, OLD)).stderr
    assert read_tree(tmp_path) == OLD
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize("failing", range(3))
def test_a_file_that_cannot_be_replaced_undoes_the_others(tmp_path, monkeypatch, failing):
    real, calls = Path.replace, iter(range(100))

    def replace(source, target):
        if next(calls) == failing:
            raise OSError(16, "Device or resource busy")
        return real(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(TokmendError, match="resource busy"):
        write_files(write_tree(tmp_path, OLD), dict(reversed(NEW.items())))
    assert read_tree(tmp_path) == OLD


def test_a_folder_in_the_way_is_a_clear_error(tmp_path):
    (tmp_path / "report").mkdir()
    with pytest.raises(TokmendError, match="Is a directory"):
        write_files(tmp_path, {"report": b"new"})
    assert read_tree(tmp_path) == {}


@pytest.mark.parametrize("saved", ["vocab.txt", "onnx/vocab.txt", "tokenizer.json"])
def test_a_file_that_someone_saved_meanwhile_stops_the_write(tmp_path, saved):
    snapshot = local_snapshot(write_tree(tmp_path, OLD))
    (tmp_path / saved).write_text("theirs")
    with pytest.raises(RefusedError, match=f"{saved} was changed by someone else"):
        save(snapshot, {"vocab.txt": b"new", "tokenizer.json": b"{}"}, None)
    assert read_tree(tmp_path) == OLD | {saved: b"theirs"}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_file_keeps_its_owner_and_mode(tmp_path):
    path = write_tree(tmp_path, OLD) / "vocab.txt"
    os.chown(path, 1234, 5678)
    path.chmod(0o640)
    write_files(tmp_path, NEW)
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode & 0o777) == (
        1234,
        5678,
        0o640,
    )


@pytest.mark.slow
def test_output_goes_through_a_link_into_a_pipe_and_to_stdout(tmp_path):
    def check(output):
        return support.tokmend("check", MERGES, "--format", "json", "--output", output).stdout

    (link := tmp_path / "link").symlink_to("real.json")
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert check(link) == check(pipe) == ""
        assert check("-") == reader.read() == (tmp_path / "real.json").read_text()
    assert link.is_symlink() and pipe.is_fifo() and not Path("-").exists()


@pytest.mark.slow
def test_a_file_is_fixed_into_a_file_or_a_folder(tmp_path):
    source = MERGES / "tokenizer.json"
    tokmend.fix(source, output=tmp_path / "fixed.json")
    tokmend.fix(source, output=tmp_path / "folder")
    fixed = (tmp_path / "fixed.json").read_text()
    assert fixed == (tmp_path / "folder" / "tokenizer.json").read_text() != source.read_text()
    assert support.tokmend("fix", source, "--output", "-").stdout == fixed


def test_a_change_to_several_files_needs_a_folder(tmp_path):
    source = write_tree(tmp_path / "repo", RESERVED) / "tokenizer.json"
    with pytest.raises(RefusedError, match="has to change too"):
        tokmend.rename(source, {"<reserved_7>": "<new>"}, output=tmp_path / "renamed.json")
