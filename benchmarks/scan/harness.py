"""Run the real command against a loopback Hub, and take its measurements."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import psutil

import tokmend
from tests.loopback.server import LoopbackHub
from tests.support import FOUNDING
from tokmend.loaders.consumers import OLDER_RELEASE

LATENCY = 0.05
STATIC = ("--runtime", "none")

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
    # Of the coordinator, its workers and their loaders together.
    cpu_seconds: float
    coordinator_cpu_seconds: float
    coordinator_mb: float
    # Of all processes together, if it was sampled.
    total_mb: float
    # By kind of request, plus "bytes".
    counts: dict

    @property
    def requests(self):
        return sum(count for kind, count in self.counts.items() if kind != "bytes")


@dataclass
class Bench:
    scratch: Path
    size: float
    # Each has a real tokenizer in every subfolder.
    folders: list[Path] = field(default_factory=list)

    def scaled(self, repos):
        return max(6, round(repos * self.size))

    def home(self, state):
        """A folder for a cache and a database. The loaders are already installed in it."""
        home = self.scratch / state
        if not home.exists():
            (home / "cache/tokmend").mkdir(parents=True)
            (home / "cache/tokmend/runtimes").symlink_to(loader_pythons()[0].parents[2])
        return home

    def scan(self, hub, state, *arguments, **options):
        return self.command(hub, state, "scan", *arguments, **options)

    def command(self, hub, state, *arguments, sample_every=None, gaps_allowed=False):
        """Run with the cache and database called `state`, which are empty at first."""
        home = self.home(state)
        command = [sys.executable, "-c", _MEASURED, home / "usage.json", *arguments]
        counts = hub.counts if hub else {}
        counts.clear()
        cpu, started, peak = _children_cpu(), time.monotonic(), 0
        with (home / "output").open("w") as output:
            streams = {"stdout": output, "stderr": output}
            process = subprocess.Popen(command, env=environment(home, hub), cwd=home, **streams)
        while process.returncode is None:
            try:
                process.wait(sample_every)
            except subprocess.TimeoutExpired:
                peak = max(peak, resident_mb())
        seconds, cpu = time.monotonic() - started, _children_cpu() - cpu
        if process.returncode not in ((0, 1, 3) if gaps_allowed else (0, 1)):
            raise RuntimeError(f"not everything was checked:\n{(home / 'output').read_text()}")
        usage = json.loads((home / "usage.json").read_text())
        return Run(seconds, cpu, *usage, peak, dict(counts))


@cache
def loader_pythons():
    """Those of transformers 4 and 5, which also run the baselines. Installing is not timed."""
    tokmend.install_runtimes([OLDER_RELEASE])  # Some proofs would install it.
    return [Path(runtime.path, "bin/python") for runtime in tokmend.install_runtimes()]


def warm_up():
    """Compile the bytecode, which any installation has after its first run."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with LoopbackHub() as hub, tempfile.TemporaryDirectory() as scratch:
        hub.add_repo("acme/model", FOUNDING / "reserved-tokens")
        Bench(Path(scratch), 1).scan(hub, "state", "acme")


def environment(home, hub=None):
    """Without the user's token, settings or cache, and with no Hub but the given one."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("HF_", "HUGGING", "TOKMEND"))}
    return kept | {
        **({"HF_ENDPOINT": hub.endpoint} if hub else {"HF_HUB_OFFLINE": "1"}),
        "HF_HOME": str(home / "huggingface"),
        "XDG_CACHE_HOME": str(home / "cache"),
        "HF_HUB_DISABLE_XET": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        "no_proxy": "127.0.0.1",
    }


def resident_mb():
    """Of every process below this one. A page that forks share counts for each of them."""
    resident = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            resident += child.memory_info().rss
    return resident / 2**20


def _children_cpu():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
