"""Lay out the HTML report's charts. Widths are percentages, so text keeps its size on a phone."""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec import Struct

from tokmend.core.findings import Severity, Status
from tokmend.store.details import Record
from tokmend.store.overview import Overview

HEALTH = {
    "error": "with errors",
    "warning": "with warnings",
    "note": "with notes only",
    "accepted": "with accepted findings only",
    "clean": "clean",
    "no-tokenizer": "without a tokenizer",
    "partly-checked": "partly checked",
    "not-checked": "not checked",
}
PLOT_HEIGHT = 170
_MOST_SCANS = 30
# A slot is never wider than this share of the plot, so that one scan is a bar and not a wall.
_FEWEST_SLOTS = 6
_PLOT_LEFT = 12.0
_THINNEST = 0.6


class Segment(Struct, frozen=True):
    # Names the colour, and the rows that a click opens.
    kind: str
    label: str
    count: int
    start: float
    size: float


class Column(Struct, frozen=True):
    scan: Record
    x: float
    width: float
    # Here `start` and `size` are pixels from the top.
    segments: list[Segment]
    labelled: bool


class Trend(Struct, frozen=True):
    columns: list[Column]
    # Each grid line's value and height.
    grid: list[tuple[int, float]]


def health(status: str, worst: str | None, has_skips: bool, has_accepted: bool) -> str:
    """Return the one key of HEALTH under which a repo is counted."""
    if worst or not Status(status).is_verdict:
        return worst or "not-checked"
    if status == Status.NO_TOKENIZER:
        return "no-tokenizer"
    return "partly-checked" if has_skips else "accepted" if has_accepted else "clean"


def repo_health(overview: Overview) -> list[Segment]:
    """Count every repo once: by its worst finding, or by why it has none."""
    counts, worst = overview.counts.repos, overview.counts.worst
    failed = {row["repo"] for row in overview.not_checked}
    partly = {repo for row in overview.skipped for repo in row["repos"]}
    counts["not-checked"] = len(failed - worst.keys())
    counts["partly-checked"] = len(partly - failed - worst.keys())
    counts["no-tokenizer"] = overview.statuses[Status.NO_TOKENIZER] - len(overview.counts.emptied)
    counts["accepted"] = len(overview.accepting - partly - worst.keys())
    counts["clean"] = sum(overview.statuses.values()) - counts.total()
    return _stack([(name, label, counts[name]) for name, label in HEALTH.items()])


def pull_outcomes(overview: Overview) -> list[Segment]:
    states = Counter(pull["state"] for pull in overview.pull_requests)
    order = dict.fromkeys(["merged", "open", "declined", "withdrawn", *sorted(states)])
    return _stack([(state, state, states[state]) for state in order])


def _stack(parts: Sequence[tuple[str, str, int]]) -> list[Segment]:
    """Lay counts out as a bar, in which one error among 10,000 repos still shows."""
    parts = [part for part in parts if part[2] > 0]
    total = sum(count for _, _, count in parts)
    shares = [max(100 * count / total, _THINNEST) for _, _, count in parts]
    segments, start = [], 0.0
    for part, share in zip(parts, shares, strict=True):
        size = 100 * share / sum(shares)
        segments.append(Segment(*part, round(start, 2), round(size, 2)))
        start += size
    return segments


def trend(scans: list[Record]) -> Trend:
    """Current findings after each scan; of a long history, evenly spaced scans up to the last."""
    shown = scans[:: -(math.ceil(len(scans) / _MOST_SCANS) or 1)][::-1]
    highest = max((sum(scan[f"{name}s"] for name in Severity) for scan in shown), default=0)
    step = _round_step(highest / 4)
    top = step * max(math.ceil(highest / step), 1)
    slot = (100 - _PLOT_LEFT) / max(len(shown), _FEWEST_SLOTS)
    every = math.ceil(max(len(shown), _FEWEST_SLOTS) / 3)
    columns = [
        Column(
            scan,
            round(_PLOT_LEFT + slot * (index + 0.15), 2),
            round(slot * 0.7, 2),
            _pile(scan, top),
            labelled=index % every == 0 and _PLOT_LEFT + slot * (index + 0.5) < 88,
        )
        for index, scan in enumerate(shown)
    ]
    grid = [(value, round(PLOT_HEIGHT * (1 - value / top), 1)) for value in range(0, top + 1, step)]
    return Trend(columns, grid)


def _pile(scan: Record, top: int) -> list[Segment]:
    segments, y = [], float(PLOT_HEIGHT)
    for severity in Severity:
        if count := scan[f"{severity}s"]:
            height = max(PLOT_HEIGHT * count / top, 1.5)
            y -= height
            segments.append(Segment(severity, severity, count, round(y, 1), round(height, 1)))
    return segments


def _round_step(least: float) -> int:
    """Return the first of 1, 2, 5, 10, 20, ... that is large enough."""
    power: int = 10 ** math.floor(math.log10(max(least, 1)))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)
