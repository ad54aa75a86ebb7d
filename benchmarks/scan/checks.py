"""`check` of one folder, against a process that only loads it."""

import subprocess
import sys
import time

from benchmarks.scan import corpora
from benchmarks.scan.harness import Row, environment, loader_pythons
from tests.support import write_tree

_REPEATS = 2
_LOAD = "import sys, transformers; transformers.AutoTokenizer.from_pretrained(sys.argv[1])"


def one_folder(bench):
    first, again = {}, {}
    for base in corpora.BASES:
        folder = write_tree(bench.scratch / base, corpora.real_files(base))
        load = [loader_pythons()[-1], "-I", "-c", _LOAD, folder]
        check = [sys.executable, "-m", "tokmend", "check", folder]
        rounds = []
        for number in range(_REPEATS):
            home = bench.home(f"{base}-{number}")
            rounds.append([_seconds(command, home) for command in (load, check, check)])
        baseline, cold, warm = map(min, zip(*rounds, strict=True))
        first[base], again[base] = (cold, baseline), (warm, baseline)
    rows = [_row(f"`check` of {base}, against loading it", *first[base], 1.3) for base in first]
    worst = max(again, key=lambda base: again[base][0] / again[base][1])
    return [*rows, _row(f"The same again, unchanged; the worst is {worst}", *again[worst], 0.3)]


def _row(measure, ours, baseline, most):
    result = f"{ours:.2f} s against {baseline:.2f} s: {ours / baseline:.2f} times"
    figures = {"seconds": ours, "baseline_seconds": baseline}
    return Row(measure, result, f"at most {most} times", ours <= most * baseline, figures)


def _seconds(command, home):
    started = time.monotonic()
    subprocess.run(command, env=environment(home), cwd=home, check=True, capture_output=True)
    return time.monotonic() - started
