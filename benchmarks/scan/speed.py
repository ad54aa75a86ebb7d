"""Whole scans, against the loop that a user would write."""

import subprocess
import tempfile
from dataclasses import asdict
from pathlib import Path

from benchmarks.scan import corpora
from benchmarks.scan.harness import LATENCY, STATIC, Row, environment, loader_pythons
from tests.loopback.server import LoopbackHub

# The loop is timed on this many repos, after one for each base to warm up.
_SAMPLE = 12


def fine_tunes(bench):
    with LoopbackHub(latency=LATENCY, keep_log=False) as hub:
        names = corpora.publish(hub, "acme", bench.scaled(1000), corpora.fine_tune)
        cold = bench.scan(hub, "state", "acme")
        same = bench.scan(hub, "state", "acme")
        # A rule's severity is part of the fingerprint, as its code is, so no result is reused.
        settings = bench.scratch / "state" / "tokmend.toml"
        settings.write_text('[lint.severity]\ninvalid-json = "note"\n')
        changed = bench.scan(hub, "state", "acme")
        static = bench.scan(hub, "static", "acme", *STATIC)
        loop = _loop(bench, hub, names, loader_pythons()[-1])
    each = cold.requests / len(names)
    traffic = f"{cold.counts['bytes'] / len(names) / 1000:.0f} kB"
    rows = [
        _against(f"Cold scan of {len(names):,} fine-tunes, against the loop", cold, loop, 80),
        _against("The same with `--runtime none`", static, loop, 100),
        Row("Requests for a cold repo", f"{each:.2f}, {traffic}", "at most 3.2", each <= 3.2),
    ]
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
        names = corpora.publish(hub, "acme", bench.scaled(60), corpora.distinct)
        cold = bench.scan(hub, "state", "acme")
        static = bench.scan(hub, "static", "acme", *STATIC)
        loops = [_loop(bench, hub, names, python) for python in loader_pythons()]
    measure = f"Cold scan of {len(names):,} distinct tokenizers, against the loop under 4 and 5"
    return [
        _against(measure, cold, sum(loops), 1.5),
        _against("The same with `--runtime none`, against the loop under 5", static, loops[-1], 3),
    ]


def _against(measure, run, loop_seconds, times):
    ratio, figures = loop_seconds / run.seconds, asdict(run) | {"loop_seconds": loop_seconds}
    result = f"{run.seconds:.1f} s against {loop_seconds:,.0f} s: {ratio:.1f} times as fast"
    return Row(measure, result, f"at least {times} times", ratio >= times, figures)


def _loop(bench, hub, names, python):
    """The seconds that it would take for all the names."""
    warm_up = min(len(corpora.BASES), len(names) // 2)
    script = Path(__file__).with_name("loop.py")
    command = [python, "-I", script, str(warm_up), *names[: warm_up + _SAMPLE]]
    home = Path(tempfile.mkdtemp(dir=bench.scratch))
    ended = subprocess.run(command, env=environment(home, hub), capture_output=True, text=True)
    if ended.returncode:
        raise RuntimeError(f"the baseline failed:\n{ended.stderr}")
    return float(ended.stdout) * len(names)
