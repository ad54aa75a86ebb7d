"""Run the real command against a loopback Hub, and take its measurements."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from tests.loopback.server import LoopbackHub
from tests.support import FOUNDING

LATENCY = 0.05

# The command, which at its end notes the CPU and peak memory of the coordinator alone.
_MEASURED = """
import atexit, json, re, sys, time
def note(path=sys.argv.pop(1)):
    peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
    open(path, "w").write(json.dumps([time.process_time(), int(peak) / 1024]))
atexit.register(note)
from tokmend.cli.app import main
main()
"""


@dataclass
class Row:
    measure: str
    result: str
    target: str = ""
    met: bool | None = None
    figures: dict = field(default_factory=dict)


@dataclass
class Run:
    seconds: float
    # Of the coordinator and its workers together.
    cpu_seconds: float
    coordinator_cpu_seconds: float
    coordinator_mb: float
    # By kind of request, plus "bytes".
    counts: dict

    @property
    def requests(self):
        return sum(count for kind, count in self.counts.items() if kind != "bytes")


@dataclass
class Bench:
    scratch: Path
    size: float
    baseline_python: str | None

    def scaled(self, repos):
        return max(6, round(repos * self.size))

    def scan(self, hub, state, *arguments):
        return self.command(hub, state, "scan", *arguments)

    def command(self, hub, state, *arguments):
        """Run with the cache and database called `state`, which are empty at first."""
        home = self.scratch / state
        home.mkdir(exist_ok=True)
        command = [sys.executable, "-c", _MEASURED, home / "usage.json", *arguments]
        hub.counts.clear()
        cpu, started = _children_cpu(), time.monotonic()
        ended = subprocess.run(
            command, env=environment(hub, home), cwd=home, capture_output=True, text=True
        )
        seconds, cpu = time.monotonic() - started, _children_cpu() - cpu
        if ended.returncode not in (0, 1):
            sys.exit(f"the scan did not check every repo:\n{ended.stderr}")
        return Run(seconds, cpu, *json.loads((home / "usage.json").read_text()), dict(hub.counts))


def warm_up():
    """Compile the bytecode, which any installation has after its first run."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with LoopbackHub() as hub, tempfile.TemporaryDirectory() as scratch:
        hub.add_repo("acme/model", FOUNDING / "reserved-tokens")
        Bench(Path(scratch), 1, None).scan(hub, "state", "acme")


def environment(hub, home):
    """Without the user's token, settings or cache."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING", "TOKMEND"))}
    return kept | {
        "HF_ENDPOINT": hub.endpoint,
        "HF_HOME": str(home / "huggingface"),
        "XDG_CACHE_HOME": str(home / "cache"),
        "HF_HUB_DISABLE_XET": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        "no_proxy": "127.0.0.1",
    }


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
