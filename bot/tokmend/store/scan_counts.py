"""What a scan found: its counts, and the repos behind each."""

from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, Select, func, select

from tokmend.core.findings import Severity, Status
from tokmend.core.repos import LeftOut
from tokmend.store.database import Store
from tokmend.store.filters import Condition, has_returned, is_first_scan
from tokmend.store.queries import count_findings
from tokmend.store.schema import (
    IN_COUNTED_REPO,
    IS_CURRENT,
    MOST_USED,
    STILL_ACCEPTED,
    finding_history,
    findings,
    repo_history,
    repos,
    scan_repos,
)

MOST_NAMED = 1000


class ScanSummary(Struct, frozen=True, kw_only=True):
    """A scan so far, the runs that it resumed included."""

    scan_id: int
    complete: bool
    # The repos that the scan reached. Both dictionaries have every key.
    statuses: dict[Status, int]
    # The current findings of those repos, but for the unconfirmed ones.
    severities: dict[Severity, int]
    # Repos whose stored result stood.
    unchanged: int
    new: int
    resolved: int
    # Findings that the settings accept, and those whose acceptance ended in this scan.
    accepted: int
    returned: int
    # Findings of an earlier commit, whose rule has not run on the latest.
    unconfirmed: int
    # Whether no repo of it was scanned before, so that `new` is simply all that was found.
    is_first: bool

    @property
    def repos(self) -> int:
        return sum(self.statuses.values())

    @property
    def not_checked(self) -> int:
        return sum(count for status, count in self.statuses.items() if not status.is_verdict)


def summarise(connection: Connection, scan: int, complete: bool) -> ScanSummary:
    reached = _reached(scan)
    by_status = select(repos.c.status, func.count()).where(repos.c.id.in_(reached))
    statuses = {row[0]: row[1] for row in connection.execute(by_status.group_by(repos.c.status))}
    unchanged = reached.with_only_columns(func.count()).where(scan_repos.c.unchanged)
    counts = {name: count_findings(connection, which) for name, which in _findings(scan).items()}
    return ScanSummary(
        scan_id=scan,
        complete=complete,
        statuses={status: statuses.get(status, 0) for status in Status},
        severities={severity: counts.pop(severity) for severity in Severity},
        unchanged=connection.execute(unchanged).scalar_one(),
        is_first=is_first_scan(connection, scan, repos.c.id.in_(reached)),
        **counts,
    )


def repos_behind(database: Store, scan: int) -> dict[str, list[str]]:
    """Return the most downloaded repos behind each count that calls for a look."""
    reached = repos.c.id.in_(_reached(scan))
    changed = repos.c.id.in_(select(repo_history.c.repo_id).where(repo_history.c.scan == scan))
    failures = [status.value for status in Status if not status.is_verdict]
    groups = {
        f"{name}s" if name in list(Severity) else name: repos.c.id.in_(
            select(findings.c.repo_id).where(which)
        )
        for name, which in _findings(scan).items()
    }
    groups_of_repos = {status: reached & (repos.c.status == status) for status in failures}
    groups_of_repos["gone"] = changed & (repos.c.left_out == LeftOut.GONE.value)
    names = select(repos.c.name).order_by(MOST_USED, repos.c.key).limit(MOST_NAMED)
    with database.read() as connection:
        return {
            name: found
            for name, which in {**groups, **groups_of_repos}.items()
            if (found := list(connection.scalars(names.where(which))))
        }


def _reached(scan: int) -> Select[Any]:
    return select(scan_repos.c.repo_id).where(scan_repos.c.scan_id == scan)


def _findings(scan: int) -> dict[str, Condition]:
    """Return the findings that each count stands for."""
    reached = findings.c.repo_id.in_(_reached(scan))
    confirmed = reached & IS_CURRENT & ~findings.c.unconfirmed
    return {
        **{level.value: confirmed & (findings.c.severity == level.value) for level in Severity},
        "unconfirmed": reached & IS_CURRENT & findings.c.unconfirmed,
        "new": (findings.c.first_scan == scan) & IS_CURRENT,
        "resolved": (findings.c.resolved_scan == scan) & IN_COUNTED_REPO,
        "returned": has_returned(finding_history.c.scan == scan) & IS_CURRENT,
        "accepted": reached & STILL_ACCEPTED,
    }
