"""CPU for one repo, and the command's start-up."""

import subprocess
import sys
import time
from concurrent.futures import wait
from pathlib import Path
from statistics import median

import psutil
from tokenizers import Tokenizer

from benchmarks.scan import corpora
from benchmarks.scan.harness import LATENCY, Row, resident_mb
from tests.loopback.server import LoopbackHub
from tests.support import write_tree
from tokmend.analysis.jobs import AnalysisRequest, analyse
from tokmend.core.folders import FileRef, Folder, blob_id
from tokmend.core.options import LintOptions
from tokmend.workers.pool import LocalWorkers

_REPEATS = 3
_EMPTY_PROGRAM = """
import typer
app = typer.Typer(add_completion=False, rich_markup_mode=None)
app.command()(lambda: None)
app()
"""


def further_fine_tune(bench):
    """Everything that a further repo adds to a cold scan: requests, analysis and storing."""
    few, more = len(corpora.BASES), bench.scaled(1800)
    with LoopbackHub(latency=LATENCY, keep_log=False) as hub:
        corpora.publish(hub, "few", few, corpora.fine_tune)
        corpora.publish(hub, "many", few + more, corpora.fine_tune)
        small, large = (bench.scan(hub, each, each, "--workers", "1") for each in ("few", "many"))
    total = (large.cpu_seconds - small.cpu_seconds) / more * 1000
    own = (large.coordinator_cpu_seconds - small.coordinator_cpu_seconds) / more * 1000
    result = f"{total:.1f} ms, {own:.1f} of them in the coordinator"
    figures = {"total_ms": total, "coordinator_ms": own}
    return [Row("CPU for a further fine-tune", result, "under 10 ms", total < 10, figures)]


def new_tokenizer(bench):
    rows = []
    for base in corpora.BASES:
        variants = [corpora.distinct(corpora.real_files(base), n) for n in range(_REPEATS)]
        rows.append(_all_rules(bench, base, variants))
    large = corpora.large_bpe()
    name = f"a {len(large['tokenizer.json']) / 1e6:.0f} MB BPE"
    return [*rows, _all_rules(bench, name, [large], most_mb=1024)]


def _all_rules(bench, name, variants, most_mb=None):
    request = AnalysisRequest(options=LintOptions(), identify=True)
    folders = [_folder(bench, f"{name}-{n}", files) for n, files in enumerate(variants)]
    # A scan's worker has long since started and imported its rules.
    warm_up = corpora.distinct(corpora.real_files("bert-base-uncased"), _REPEATS)
    spent, peak = [], 0
    with LocalWorkers(1) as workers:
        for folder in (_folder(bench, "warm-up", warm_up), *folders):
            before = _workers_cpu_ms()
            job = workers.submit(analyse, folder, request)
            while wait([job], timeout=0.02).not_done:
                peak = max(peak, resident_mb())
            spent.append(_workers_cpu_ms() - before)
            assert not job.result().failure, job.result().failure
    rules, load = median(spent[1:]), _load_ms(folders[0])
    return Row(
        f"CPU for the static rules on {name}",
        f"{rules:,.0f} ms, {rules / load:.1f} times `from_file` ({load:,.0f} ms); {peak:,.0f} MB",
        f"at most 3 times, within {most_mb:,} MB" if most_mb else "at most 3 times",
        rules <= 3 * load and peak <= (most_mb or peak),
        {"rules_ms": rules, "from_file_ms": load, "peak_mb": peak},
    )


def start_up(bench):
    commands = ([Path(sys.executable).with_name("tokmend")], [sys.executable, "-c", _EMPTY_PROGRAM])
    rounds = [[_wall_ms([*command, "--help"]) for command in commands] for _ in range(15)]
    ours, empty = map(min, zip(*rounds, strict=True))
    result = f"{ours:.0f} ms against {empty:.0f} ms: {ours / empty:.2f} times"
    figures = {"tokmend_ms": ours, "empty_ms": empty}
    return [Row("`tokmend --help`", result, "at most 1.5 times", ours <= 1.5 * empty, figures)]


def _folder(bench, name, files):
    directory = write_tree(bench.scratch / name, files)
    refs = {n: FileRef(str(directory / n), len(data), blob_id(data)) for n, data in files.items()}
    return Folder(files=refs)


def _load_ms(folder):
    def once():
        started = time.process_time()
        # The name keeps the tokenizer alive, so that freeing it is not counted.
        _tokenizer = Tokenizer.from_file(folder.files["tokenizer.json"].path)
        return (time.process_time() - started) * 1000

    return median(once() for _ in range(_REPEATS))


def _workers_cpu_ms():
    """Of every process below this one, those that have ended included."""
    own = psutil.Process()
    living = sum(sum(child.cpu_times()[:4]) for child in own.children(recursive=True))
    return (living + sum(own.cpu_times()[2:4])) * 1000


def _wall_ms(command):
    started = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    return (time.monotonic() - started) * 1000
