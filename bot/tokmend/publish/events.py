"""What the publisher did about one repo or pull request."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from tokmend.core.text import printable
from tokmend.publish.policy import Gate, Hold

_FAILURES = (
    Gate.NOT_CHECKED,
    Gate.HUB_FAILURE,
    Gate.COUNT_UNKNOWN,
    Gate.MARKER_MISSING,
    Gate.LOADERS_MISSING,
)


class Action(StrEnum):
    OPENED = "opened"
    WOULD_OPEN = "would-open"
    # A commit with more fixes, on an open pull request.
    AMENDED = "amended"
    WOULD_AMEND = "would-amend"
    HELD = "held"
    FAILED = "failed"
    # An open pull request of ours that the database did not have as open.
    FOUND = "found"
    REPLIED = "replied"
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


class PatchGroup(Struct):
    """One distinct patch of a preview."""

    name: str
    title: str
    description: str
    # Each repo that gets it, with the reason why it waits for a later run, if it does.
    repos: dict[str, str | None] = {}


class PublishResult(Struct, frozen=True):
    events: tuple[PullEvent, ...]
    patches: tuple[PatchGroup, ...] = ()
    # True when it was asked to stop early. The same call carries on.
    stopped: bool = False

    @property
    def failed(self) -> bool:
        """Whether the Hub failed for some repo. A gate that holds is no failure."""
        return any(event.action is Action.FAILED for event in self.events)

    def summary(self) -> str:
        return count_actions(self.events)


def held(repo: str, hold: Hold) -> PullEvent:
    rules = (hold.rule,) if hold.rule else ()
    action = Action.FAILED if hold.gate in _FAILURES else Action.HELD
    return PullEvent(repo, action, rules, hold.url, hold.gate, hold.reason)


def count_actions(events: Iterable[PullEvent]) -> str:
    """Count the events by action, as in `2 opened, 5 held`."""
    counts = Counter(event.action for event in events)
    parts = [
        f"{counts[action]:,} {action.replace('-', ' ')}" for action in Action if counts[action]
    ]
    return ", ".join(parts) or "nothing to do"
