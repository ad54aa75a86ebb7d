"""What a scheduled run did, as text and as JSON."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from tokmend.core.text import listed, printable
from tokmend.crawl.summary import ScanResult
from tokmend.publish.events import Action, PullEvent, count_actions
from tokmend.reviews.results import ReviewResult
from tokmend.store.scan_counts import MOST_NAMED

_SHOWN = 10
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
    Action.WOULD_AMEND,
    Action.WOULD_WITHDRAW,
    Action.LEFT_ALONE,
)


@dataclass(kw_only=True)
class RunResult:
    status: Literal["finished", "out-of-time", "stopped", "overlap"]
    submit: bool
    account: str | None = None
    scan: ScanResult | None = None
    # For each of the scan's counts, its repos: the 1,000 most downloaded, at most.
    repos: dict[str, list[str]] = field(default_factory=dict)
    outcomes: list[PullEvent] = field(default_factory=list)
    # Of other people's pull requests; empty unless the setting `review` is on.
    reviews: ReviewResult = field(default_factory=ReviewResult)
    reports: list[str] = field(default_factory=list)
    webhook: Literal["posted", "nothing-new", "failed"] | None = None
    # Steps that failed as a whole.
    problems: list[str] = field(default_factory=list)
    # Of the scan and the pull requests together.
    requests: int = 0
    seconds: float = 0

    @property
    def cut_short(self) -> bool:
        return self.status in ("out-of-time", "stopped")

    @property
    def failed(self) -> bool:
        """Whether something was tried and did not work."""
        return bool(
            self.problems
            or self.reviews.failed
            or (self.scan and (self.scan.problems or self.scan.not_checked))
            or any(outcome.action is Action.FAILED for outcome in self.outcomes)
        )

    @property
    def all_problems(self) -> list[str]:
        return [*(self.scan.problems if self.scan else ()), *self.problems]

    def forget_decisions(self) -> None:
        self.outcomes = [outcome for outcome in self.outcomes if outcome.action not in _DECISIONS]

    def as_text(self) -> str:
        lines = []
        if self.scan:
            whole = replace(self.scan, requests=self.requests, seconds=self.seconds)
            *scanned, took = str(whole).split("\n")
            # In a first scan, the new findings are all of them.
            named = {k: v for k, v in self.repos.items() if not (k == "new" and whole.is_first)}
            lines += [*scanned, *_name_repos(named)]
            lines.append(f"Pull requests: {count_actions(self.outcomes)}.")
            lines += _name_repos({k: v for k, v in self._by_action().items() if k != Action.HELD})
            if gates := self._by_gate():
                counts = ", ".join(f"{len(repos):,} {gate}" for gate, repos in gates.items())
                lines += [f"Held by: {counts}.", *_name_repos(gates)]
            lines += [
                printable(f"Reply on {reply.url} from {reply.reason}") for reply in self._replies()
            ]
            if self.reviews.reviews or self.reviews.unrelated:
                lines.append(f"Reviews: {self.reviews.summary()}.")
                lines += (f"  {review.line()}" for review in self.reviews.reviews if review.comment)
            lines.append(took)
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
            "accepted": self.scan.accepted,
            "returned": self.scan.returned,
            "unconfirmed": self.scan.unconfirmed,
        }
        return {
            "event": "summary",
            "status": self.status,
            "submit": self.submit,
            "account": self.account,
            "scan": scan,
            "pull_requests": Counter(outcome.action for outcome in self.outcomes),
            "held_by": {gate: len(repos) for gate, repos in self._by_gate().items()},
            "repos": {
                "scan": self.repos,
                "pull_requests": _distinct(self._by_action()),
                "held_by": _distinct(self._by_gate()),
            },
            "replies": [
                {"repo": reply.repo, "url": reply.url, "text": reply.reason}
                for reply in self._replies()
            ],
            "reviews": [review.brief() for review in self.reviews.reviews],
            "requests": self.requests,
            "reports": self.reports,
            "webhook": self.webhook,
            "problems": self.all_problems,
        }

    def _by_action(self) -> dict[str, list[str]]:
        return _group((outcome.action, outcome.repo) for outcome in self.outcomes)

    def _by_gate(self) -> dict[str, list[str]]:
        held = (outcome for outcome in self.outcomes if outcome.action is Action.HELD)
        return _group((str(outcome.gate), outcome.repo) for outcome in held)

    def _replies(self) -> list[PullEvent]:
        return [outcome for outcome in self.outcomes if outcome.action is Action.REPLIED]


def _group(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Return the repos under each name, the longest list first."""
    groups: dict[str, list[str]] = {}
    for name, repo in pairs:
        groups.setdefault(name, []).append(repo)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def _distinct(groups: dict[str, list[str]]) -> dict[str, list[str]]:
    return {name: list(dict.fromkeys(repos)) for name, repos in groups.items()}


def _name_repos(groups: dict[str, list[str]]) -> Iterator[str]:
    for name, repos in _distinct(groups).items():
        is_cut = len(repos) == MOST_NAMED
        names = f"{', '.join(repos[:_SHOWN])} and many more" if is_cut else listed(repos, _SHOWN)
        yield printable(f"  {name}: {names}")
