"""What the publisher did about one repo or pull request."""

from collections import Counter
from collections.abc import Iterable, Iterator
from enum import StrEnum

from msgspec import Struct

from tokmend.core.text import printable
from tokmend.publish.policy import Gate, Hold

_SHOWN_BY_GATE = 25


class Action(StrEnum):
    OPENED = "opened"
    WOULD_OPEN = "would-open"
    HELD = "held"
    FAILED = "failed"
    # An open pull request of ours that the database did not have as open.
    FOUND = "found"
    PLANNED = "planned"
    MERGED = "merged"
    DECLINED = "declined"
    WITHDRAWN = "withdrawn"
    WOULD_WITHDRAW = "would-withdraw"
    LEFT_ALONE = "left-alone"
    DROPPED = "dropped"


class PullEvent(Struct, frozen=True):
    repo: str
    action: Action
    rules: tuple[str, ...] = ()
    url: str | None = None
    gate: Gate | None = None
    reason: str | None = None

    def line(self) -> str:
        details = (self.url, ", ".join(self.rules), self.gate and f"[{self.gate}]", self.reason)
        return printable(" ".join([f"{self.action:<14} {self.repo} ", *filter(None, details)]))


def held(repo: str, hold: Hold) -> PullEvent:
    unknown = hold.gate in (Gate.NOT_CHECKED, Gate.HUB_FAILURE, Gate.COUNT_UNKNOWN)
    rules = (hold.rule,) if hold.rule else ()
    action = Action.FAILED if unknown else Action.HELD
    return PullEvent(repo, action, rules, gate=hold.gate, reason=hold.reason)


def lines(events: Iterable[PullEvent]) -> Iterator[str]:
    """A line for each event as it comes, but only a few for each gate."""
    by_gate: Counter[Gate] = Counter()
    for event in events:
        if event.gate:
            by_gate[event.gate] += 1
        if not event.gate or by_gate[event.gate] <= _SHOWN_BY_GATE:
            yield event.line()
    for gate, count in by_gate.items():
        if count > _SHOWN_BY_GATE:
            yield f"… and {count - _SHOWN_BY_GATE:,} more at [{gate}]; see `tokmend pr why REPO`"


def count_actions(events: Iterable[PullEvent]) -> str:
    """`2 opened, 5 held`."""
    counts = Counter(event.action for event in events)
    parts = [
        f"{counts[action]:,} {action.replace('-', ' ')}" for action in Action if counts[action]
    ]
    return ", ".join(parts) or "nothing to do"
