"""Whole scans, against the loop that a user would write."""

import json
import subprocess
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.scan import corpora
from benchmarks.scan.harness import LATENCY, Row, environment
from tests.loopback.server import LoopbackHub
from tokmend.core.paths import cache_dir

_SAMPLES = {1: 18, 8: 24}


def fine_tunes(bench):
    with LoopbackHub(latency=LATENCY, keep_log=False) as hub:
        names = corpora.publish(hub, "acme", bench.scaled(1000), corpora.fine_tune)
        cold = bench.scan(hub, "state", "acme")
        same = bench.scan(hub, "state", "acme")
        # A rule's severity is part of the fingerprint, as its code is, so no result is reused.
        settings = bench.scratch / "state" / "tokmend.toml"
        settings.write_text('[lint.severity]\ninvalid-json = "note"\n')
        changed = bench.scan(hub, "state", "acme")
        rows = _against_loops(bench, hub, names, cold, "fine-tunes", times=30)
    each = cold.requests / len(names)
    traffic = f"{cold.counts['bytes'] / len(names) / 1000:.0f} kB"
    rows.append(
        Row("Requests for a cold repo", f"{each:.2f}, {traffic}", "at most 3.2", each <= 3.2)
    )
    for measure, run, target, allowed in (
        ("Rescan with nothing changed", same, "the listing alone", {"list"}),
        ("Rescan after a rule changes", changed, "no downloads", {"list", "tree"}),
    ):
        kinds = {kind: count for kind, count in run.counts.items() if kind != "bytes"}
        sent = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        result = f"{run.seconds:.1f} s; requests: {sent}"
        rows.append(Row(measure, result, target, kinds.keys() <= allowed, asdict(run)))
    return rows


def distinct(bench):
    with LoopbackHub(latency=LATENCY, keep_log=False) as hub:
        names = corpora.publish(hub, "acme", bench.scaled(120), corpora.distinct)
        cold = bench.scan(hub, "state", "acme")
        return _against_loops(bench, hub, names, cold, "distinct tokenizers", times=3)


def _against_loops(bench, hub, names, run, corpus, times):
    rows = []
    for threads, sample in _SAMPLES.items():
        baseline = _loop(bench, hub, threads, names[: len(corpora.BASES) + sample])
        seconds = baseline["seconds_a_repo"] * len(names)
        ratio, figures = seconds / run.seconds, asdict(run) | {"baseline": baseline}
        result = f"{run.seconds:.1f} s against {seconds:,.0f} s: {ratio:.1f} times as fast"
        if threads == 1:
            measure = f"Cold scan of {len(names):,} {corpus}, against the loop"
            rows.append(Row(measure, result, f"at least {times} times", ratio >= times, figures))
        else:
            rows.append(Row(f"The same, against {threads} threads", result, figures=figures))
    return rows


def _loop(bench, hub, threads, names):
    python = bench.baseline_python or _install_transformers()
    warm_up = min(len(corpora.BASES), len(names) // 2)
    command = [
        python,
        "-I",
        Path(__file__).with_name("loop.py"),
        str(threads),
        str(warm_up),
        *names,
    ]
    home = Path(tempfile.mkdtemp(dir=bench.scratch))
    ended = subprocess.run(command, env=environment(hub, home), capture_output=True, text=True)
    if ended.returncode:
        sys.exit(f"the baseline failed:\n{ended.stderr}")
    return json.loads(ended.stdout)


def _install_transformers():
    folder, uv = cache_dir() / "benchmark-baseline", [sys.executable, "-m", "uv", "--quiet"]
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    packages = ["transformers", "sentencepiece", "protobuf", "jinja2"]
    install = ["pip", "install", "--compile-bytecode", "--python", python, *packages]
    subprocess.run([*uv, *install], check=True)
    return python
