"""Previews of pull requests: what they cost when nothing has changed, and with many repos."""

from dataclasses import asdict

from benchmarks.scan import corpora
from benchmarks.scan.harness import Row
from tests.loopback.server import LoopbackHub
from tests.support import FOUNDING, read_tree

_FIXABLE = [read_tree(FOUNDING / "merges-with-spaces")]


def previews(bench):
    few, many = bench.scaled(200), bench.scaled(10_000)
    (nightly, small), (_, large) = _repeated(bench, few), _repeated(bench, many)
    return [
        Row(
            f"Requests of a repeated `run` that previews {few:,} unchanged, fixable repos",
            f"{nightly.requests}",
            "at most 60",
            nightly.requests <= 60,
            asdict(nightly),
        ),
        Row(
            f"`pr open` as a preview of {few:,} and {many:,} repos with one patch",
            f"{small.requests} and {large.requests} requests; "
            f"{small.cpu_seconds:.1f} s and {large.cpu_seconds:.1f} s of CPU",
            "in proportion to the cap and the distinct patches",
            large.requests == small.requests,
            {few: asdict(small), many: asdict(large)},
        ),
    ]


def _repeated(bench, repos):
    """After a first `run`: the second one, and a `pr open` that shows every patch."""
    with LoopbackHub(keep_log=False) as hub:
        corpora.publish(hub, "acme", repos, corpora.fine_tune, _FIXABLE)
        state = f"state-{repos}"
        bench.command(hub, state, "run", "acme")
        nightly = bench.command(hub, state, "run", "acme")
        return nightly, bench.command(hub, state, "pr", "open", "--allow", "acme")
