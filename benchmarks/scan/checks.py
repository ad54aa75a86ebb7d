"""`check` of local folders, against processes that only load them."""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.scan import corpora
from benchmarks.scan.harness import Row, environment, loader_pythons
from tests.support import write_tree
from tokmend.tokenizer.probes import spread

_REPEATS = 2
_LOAD = "import sys, transformers; transformers.AutoTokenizer.from_pretrained(sys.argv[1])"


def real_folders(bench):
    """One cold call on many distinct folders, against loading each under 4 and 5."""
    if not bench.folders:
        return [Row("Cold `check` of real folders", "not measured: give --folders")]
    found = (path for parent in bench.folders for path in parent.absolute().iterdir())
    if not (folders := sorted(filter(Path.is_dir, found))):
        raise RuntimeError("--folders holds no subfolder")
    folders = spread(folders, bench.scaled(len(folders)))
    # The first round also brings the files into the page cache.
    baseline = min(_load_side_by_side(folders, bench.home("baseline")) for _ in range(_REPEATS))
    run = bench.command(None, "state", "check", *folders, sample_every=0.25, gaps_allowed=True)
    measure = f"Cold `check` of {len(folders)} real, distinct folders, against loading each"
    memory = f"{run.total_mb:,.0f} MB"
    return [
        _row(measure, run.seconds, baseline, 2),
        Row("Peak memory of that call", memory, "under 4,000 MB", run.total_mb < 4000),
    ]


def big_families(bench):
    folders = {name: corpora.big_family(name, bench.scratch) for name in corpora.BIG_FAMILIES}
    return _one_by_one(bench, folders)[:-1]


def small_models(bench):
    folders = {
        name: write_tree(bench.scratch / name, corpora.real_files(name)) for name in corpora.BASES
    }
    return _one_by_one(bench, folders)


def _one_by_one(bench, folders):
    """A row for each folder's cold check, and a last one for the slowest repeated check."""
    first, again = {}, {}
    for name, folder in folders.items():
        load = [loader_pythons()[-1], "-I", "-c", _LOAD, folder]
        check = [sys.executable, "-m", "tokmend", "check", folder]
        rounds = []
        for number in range(_REPEATS if bench.size >= 1 else 1):
            home = bench.home(f"{name}-{number}")
            rounds.append([_seconds(command, home) for command in (load, check, check)])
        baseline, cold, warm = map(min, zip(*rounds, strict=True))
        first[name], again[name] = (cold, baseline), (warm, baseline)
    rows = [_row(f"`check` of {name}, against loading it", *first[name], 1.3) for name in first]
    worst = max(again, key=lambda name: again[name][0] / again[name][1])
    return [*rows, _row(f"The same again, unchanged; the worst is {worst}", *again[worst], 0.3)]


def _load_side_by_side(folders, home):
    """The seconds until both releases have loaded every folder, without their imports."""
    script = Path(__file__).with_name("load_each.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    loaders = [
        subprocess.Popen([python, "-I", script, *folders], env=environment(home), **pipes)
        for python in loader_pythons()
    ]
    for loader in loaders:
        loader.stdout.readline()
    started = time.monotonic()
    for loader in loaders:
        loader.stdin.write(b"\n")
        loader.stdin.flush()
    for loader in loaders:
        loader.communicate()
    if any(loader.returncode for loader in loaders):
        raise RuntimeError("the baseline died on one of the folders")
    return time.monotonic() - started


def _row(measure, ours, baseline, most):
    result = f"{ours:.2f} s against {baseline:.2f} s: {ours / baseline:.2f} times"
    figures = {"seconds": ours, "baseline_seconds": baseline}
    return Row(measure, result, f"at most {most} times", ours <= most * baseline, figures)


def _seconds(command, home):
    started = time.monotonic()
    ended = subprocess.run(command, env=environment(home), cwd=home, capture_output=True, text=True)
    # `check` exits with 1 on a finding, and so does Python on an exception.
    if ended.returncode not in (0, 1) or "Traceback" in ended.stderr:
        raise RuntimeError(f"{command} failed:\n{ended.stderr}")
    return time.monotonic() - started
