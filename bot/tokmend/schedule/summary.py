"""What a scheduled run did, as text and as JSON."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

from tokmend.core.text import printable
from tokmend.crawl.summary import ScanResult
from tokmend.publish.events import Action, PullEvent, count_actions

_ENDINGS = {
    "finished": None,
    "out-of-time": "The time budget is used up. The next run carries on.",
    "stopped": "Stopped early. The next run carries on.",
    "overlap": "Another run is using this database, so this one did nothing.",
}
_POSTS = {
    "posted": "Posted what is new to the webhook.",
    "nothing-new": "Nothing new for the webhook.",
    "failed": "The webhook failed; the next run posts this news.",
}
# A later pass over the pull requests reaches these again.
_DECISIONS = (
    Action.HELD,
    Action.FAILED,
    Action.WOULD_OPEN,
    Action.WOULD_WITHDRAW,
    Action.LEFT_ALONE,
)


@dataclass(kw_only=True)
class RunResult:
    status: Literal["finished", "out-of-time", "stopped", "overlap"]
    submit: bool
    account: str | None = None
    scan: ScanResult | None = None
    outcomes: list[PullEvent] = field(default_factory=list)
    reports: list[str] = field(default_factory=list)
    webhook: Literal["posted", "nothing-new", "failed"] | None = None
    # Steps that failed as a whole.
    problems: list[str] = field(default_factory=list)

    @property
    def cut_short(self) -> bool:
        return self.status in ("out-of-time", "stopped")

    @property
    def failed(self) -> bool:
        """Whether something was tried and did not work."""
        return bool(
            self.problems
            or (self.scan and (self.scan.problems or self.scan.not_checked))
            or any(outcome.action is Action.FAILED for outcome in self.outcomes)
        )

    def forget_decisions(self) -> None:
        self.outcomes = [each for each in self.outcomes if each.action not in _DECISIONS]

    def as_text(self) -> str:
        lines = []
        if self.scan:
            lines += [str(self.scan), f"Pull requests: {count_actions(self.outcomes)}."]
        if gates := self._gates():
            lines.append(f"Held by: {', '.join(f'{n:,} {gate}' for gate, n in gates.items())}.")
        if self.scan and not self.submit:
            lines.append("This was a preview: nothing was written to the Hub.")
        lines += [printable(f"Report: {path}") for path in self.reports]
        return "\n".join(
            filter(None, [*lines, _POSTS.get(self.webhook or ""), _ENDINGS[self.status]])
        )

    def as_json(self) -> dict[str, object]:
        scan = self.scan and {
            "id": self.scan.scan_id,
            "complete": self.scan.complete,
            "repos": self.scan.statuses,
            "findings": self.scan.severities,
            "new": self.scan.new,
            "resolved": self.scan.resolved,
        }
        return {
            "event": "summary",
            "status": self.status,
            "submit": self.submit,
            "account": self.account,
            "scan": scan,
            "pull_requests": Counter(outcome.action for outcome in self.outcomes),
            "held_by": self._gates(),
            "reports": self.reports,
            "webhook": self.webhook,
            "problems": [*(self.scan.problems if self.scan else ()), *self.problems],
        }

    def _gates(self) -> dict[str, int]:
        gates = Counter(str(each.gate) for each in self.outcomes if each.action is Action.HELD)
        return dict(gates.most_common())
