"""What holds for the Python API as a whole."""

import asyncio
import inspect
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
import typing
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

import tokmend
from tests.support import FOUNDING, read_tree, write_tree
from tokmend import Severity
from tokmend.cli.app import app

BROKEN = FOUNDING / "merges-with-spaces"


def reachable(kind, found):
    """tokmend's classes that a caller can get hold of, starting from a type or a function."""
    for inner in typing.get_args(kind):
        reachable(inner, found)
    if inspect.isfunction(kind):
        reachable(typing.get_type_hints(kind).get("return"), found)
    elif inspect.isclass(kind) and kind.__module__.startswith("tokmend") and kind not in found:
        found.add(kind)
        members = typing.get_type_hints(kind) | dict(inspect.getmembers(kind, inspect.isfunction))
        for name, member in members.items():
            if not name.startswith("_"):
                reachable(member, found)
    return found


def test_every_result_type_is_exported():
    exported = {getattr(tokmend, name) for name in tokmend.__all__}
    found = set()
    for each in exported:
        reachable(each, found)
    assert sorted(f"{kind.__module__}.{kind.__name__}" for kind in found - exported) == []


def test_severities_compare_by_rank_and_equal_their_strings():
    assert Severity.ERROR >= Severity.WARNING > Severity.NOTE
    assert Severity.NOTE < "warning" <= Severity.WARNING < "error"
    assert sorted(Severity) == ["note", "warning", "error"] and max(Severity) is Severity.ERROR
    assert {"error": 1}[Severity.ERROR] == 1


def test_errors_survive_the_way_back_from_a_process_pool():
    result = tokmend.TargetResult(target="model", status=tokmend.Status.CHECKED)
    error = pickle.loads(pickle.dumps(tokmend.CheckFailedError("defects", result)))
    assert (type(error), error.result, str(error)) == (tokmend.CheckFailedError, result, "defects")
    error = pickle.loads(pickle.dumps(tokmend.NotCheckedError(tokmend.Status.DENIED, "gated")))
    assert (error.status, str(error)) == ("denied", "gated")


def test_rules_are_listed():
    (rule,) = tokmend.list_rules("Merge_With_Space")
    assert (rule.name, rule.severity) == ("merge-with-space", "error")
    assert rule in tokmend.list_rules()


def in_a_running_loop(call):
    async def cell():
        return call()

    return asyncio.run(cell())


def in_a_thread(call):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()


@pytest.mark.slow
@pytest.mark.parametrize("caller", [in_a_running_loop, in_a_thread])
def test_a_scan_and_a_preview_work_anywhere_and_print_nothing(hub, tmp_path, capfd, caller):
    hub.add_repo("acme/bpe", BROKEN)
    db = tmp_path / "scan.db"
    result = caller(lambda: tokmend.scan("acme", db=db, include="b*"))
    assert (result.repos, result.covered, result.reaches(Severity.ERROR)) == (1, True, True)
    preview = caller(lambda: tokmend.open_pull_requests(db=db, allow="acme"))
    assert [event.action for event in preview.events] == ["would-open"]
    assert capfd.readouterr() == ("", "")


def test_ctrl_c_reaches_the_caller_and_the_scan_resumes(hub, tmp_path):
    hub.add_repo("acme/bpe", BROKEN)
    main = threading.main_thread().ident
    hub.fail("list", call=lambda _: (signal.pthread_kill(main, signal.SIGINT), time.sleep(0.3)))
    with pytest.raises(KeyboardInterrupt):
        tokmend.scan(["acme"], db=tmp_path / "scan.db")
    assert tokmend.scan(["acme"], db=tmp_path / "scan.db").scan_id == 1


def test_a_warning_is_a_log_record(tmp_path, caplog, capfd):
    write_tree(tmp_path, read_tree(BROKEN) | {"tokmend.toml": '[lint]\ncorpus = "texts.txt"'})
    tokmend.check(tmp_path)
    assert [(r.levelno, "`config`" in r.message) for r in caplog.records] == [
        (logging.WARNING, True)
    ]
    assert capfd.readouterr().err == ""


def test_errors_name_keywords_in_python_and_flags_in_commands():
    with pytest.raises(tokmend.TokmendError, match="`quota_reserve`"):
        tokmend.scan("acme", quota_reserve=5)
    result = CliRunner().invoke(app, ["scan", "acme", "--quota-reserve", "5"])
    assert "--quota-reserve" in str(result.exception)
    with pytest.raises(tokmend.TokmendError, match=r"`tags`.* `whole_hub`"):
        tokmend.scan("acme/bpe", tags="gguf")


def test_a_subfolder_whose_name_is_not_utf8_is_not_passed_over(tmp_path):
    odd = os.fsdecode(b"caf\xe9")
    write_tree(tmp_path / "sound", read_tree(BROKEN) | {f"{odd}.md": "", f"{odd}/notes.md": ""})
    assert tokmend.check(tmp_path).status == "checked"
    write_tree(tmp_path / odd, read_tree(BROKEN))
    for target in (tmp_path, tmp_path / odd):
        result = tokmend.check(target)
        assert result.status == "error" and r"caf\xe9/tokenizer.json is not UTF-8" in result.reason
    assert tokmend.check(tmp_path).findings


@pytest.mark.parametrize("command", ["check .", "run"])
def test_an_unsupported_platform_is_named(command):
    without_posix = "import sys; sys.modules['fcntl'] = sys.modules['resource'] = None"
    program = f"{without_posix}; from tokmend.cli.app import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", program, *command.split()], capture_output=True, text=True
    )
    assert done.returncode == 2 and "is not supported" in done.stderr and "WSL" in done.stderr
