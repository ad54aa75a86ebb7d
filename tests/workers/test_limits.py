"""Hostile files get a verdict, and cost no other target its result."""

import json
import os
import signal
import time
from pathlib import Path

import pytest
from msgspec import Struct

from tests.rules.cases import BASES, folder_of
from tests.support import BAD_FILES, tokmend
from tokmend.core.errors import RefusedError
from tokmend.core.folders import Folder
from tokmend.core.limits import MAX_FILE_BYTES, Limits
from tokmend.core.snapshots import NotCheckedError
from tokmend.processes.guard import StepError, guarded
from tokmend.workers.pool import LocalWorkers

# These load and encode, in the library as it is; everything else in the folder is an error.
NOT_ERRORS = {
    *("ok", "crlf", "added_empty", "bpe_no_unk", "dropout_half", "id_2e7", "id_4e9", "id_gap"),
    *("merge_duplicate", "nest_decoder_40", "regex_slow", "replace_empty_pattern"),
    *("decoder_bpe_empty", "maxlen_0", "pad_1e7"),
}


class Misbehaviour(Struct):
    kind: str
    marker: str = ""


def misbehave(folder: Folder, request: Misbehaviour) -> str:
    """A job for the tests below."""
    if request.kind == "refuse":
        raise RefusedError("no")
    if request.kind == "environment":
        return Path("/proc/self/environ").read_text() + str(os.environ)
    if request.kind == "poison":
        os.environ["POISONED"] = "1"
    if request.kind == "innocent" and "POISONED" in os.environ:
        request.kind = "abort"
    if request.kind == "killed" and not Path(request.marker).exists():
        Path(request.marker).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    try:
        with guarded("step", "detail"):
            if request.kind == "abort":
                os.abort()
            if request.kind == "always killed":
                os.kill(os.getpid(), signal.SIGKILL)
            if request.kind == "memory":
                bytearray(64 * 1024**3)
            while request.kind == "spin":
                time.process_time()
    except StepError as error:
        return f"{error} on {error.detail}"
    return "done"


@pytest.fixture
def run():
    with LocalWorkers(1) as workers:
        folder = folder_of(BASES / "bert")
        yield lambda *how: workers.submit(misbehave, folder, Misbehaviour(*how)).result()


@pytest.mark.slow
def test_a_step_that_ends_the_process_fails_like_any_other(run, monkeypatch):
    monkeypatch.setattr(Limits, "for_input", lambda size: Limits(2**30, 1, 60))
    assert run("abort") == "aborts the process on detail"
    assert run("memory") == "needs more memory than the limit on detail"
    assert run("spin") == "does not finish within the CPU limit on detail"
    assert run("nothing") == "done"


@pytest.mark.slow
def test_a_kill_from_outside_is_retried_and_never_blamed_on_the_file(run, tmp_path):
    assert run("killed", str(tmp_path / "once")) == "done"
    with pytest.raises(NotCheckedError, match="killed by signal 9"):
        run("always killed")


def test_a_crash_that_an_earlier_job_caused_is_not_blamed_on_this_one(run):
    assert [run("poison"), run("innocent")] == ["done", "done"]


def test_a_refusal_crosses_the_process_boundary(run):
    with pytest.raises(RefusedError, match="no"):
        run("refuse")


@pytest.mark.skipif(not Path("/proc/self/environ").exists(), reason="needs /proc")
def test_workers_start_without_secrets(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    with LocalWorkers(1) as workers:
        seen = workers.submit(misbehave, Folder(files={}), Misbehaviour("environment")).result()
    assert "PATH=" in seen
    assert "hf_secret" not in seen


def test_modules_in_the_checked_folder_are_never_imported(tmp_path):
    for module in ("tokenizers.py", "msgspec.py", "sitecustomize.py"):
        (tmp_path / module).write_text("open('ran', 'w')")
    (tmp_path / "tokenizer.json").write_bytes((BAD_FILES / "ok.json").read_bytes())
    assert tokmend("check", ".", cwd=tmp_path, env={"PYTHONSAFEPATH": "1"}).returncode == 0
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_every_bad_file_gets_a_verdict():
    done = tokmend("check", *sorted(BAD_FILES.iterdir()), "--format", "json")
    targets = {Path(each["target"]).stem: each for each in json.loads(done.stdout)["targets"]}
    assert (done.returncode, done.stderr) == (1, "")
    assert {each["status"] for each in targets.values()} == {"checked"}
    with_errors = {
        n for n, t in targets.items() if any(f["severity"] == "error" for f in t["findings"])
    }
    assert set(targets) - with_errors == NOT_ERRORS


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "tokenizer.json").open("wb") as sparse:
        sparse.truncate(MAX_FILE_BYTES + 1)
    done = tokmend("check", tmp_path, BASES / "bert", "--format", "json")
    statuses = [each["status"] for each in json.loads(done.stdout)["targets"]]
    assert (done.returncode, statuses) == (3, ["too-large", "checked"])
