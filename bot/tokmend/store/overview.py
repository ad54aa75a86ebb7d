"""Everything that a report says, gathered from one snapshot of the database."""

from collections import Counter
from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import replace
from sqlalchemy import Connection, exists, func, select

from tokmend.core.findings import Severity, Status
from tokmend.store.causes import CauseFinder, SharedCause
from tokmend.store.columns import now
from tokmend.store.details import Record, drifted, pull_requests, records
from tokmend.store.filters import FindingFilter, Since, latest_scan
from tokmend.store.groups import Group, group_findings
from tokmend.store.queries import StoredFinding, count_statuses, find
from tokmend.store.schema import MOST_USED, findings, repos, scans

_VERDICTS = [status.value for status in Status if status.is_verdict]
_CHANGES_LISTED = 100


class Entry(Struct, frozen=True):
    finding: StoredFinding
    cause: SharedCause
    is_new: bool


class Counts(Struct):
    """Of the current findings."""

    severities: Counter[str] = field(default_factory=Counter)
    fixes: Counter[str | None] = field(default_factory=Counter)
    # Repos whose latest attempt succeeded, and their downloads, by their worst severity.
    repos: Counter[str] = field(default_factory=Counter)
    downloads: Counter[str] = field(default_factory=Counter)
    new: int = 0
    # Repos without findings in which some rule could not run.
    partly_checked: int = 0


class Overview(Struct, frozen=True, kw_only=True):
    generated_at: datetime
    since: Since
    # The largest first.
    owners: list[str]
    latest_scan: Record | None
    statuses: dict[Status, int]
    counts: Counts
    causes: list[SharedCause]
    rules: list[Group]
    # Each scan, with the findings of each severity that were current after it.
    scans: list[Record]
    # These three hold the worst only.
    entries: list[Entry]
    new: list[StoredFinding]
    resolved: list[StoredFinding]
    resolved_count: int
    not_checked: list[Record]
    skipped: list[Record]
    drift: list[Record]
    pull_requests: list[Record]


def gather(connection: Connection, scope: FindingFilter, since: Since, limit: int) -> Overview:
    """`scope` names owners and repos; `since` says what counts as new and as resolved."""
    in_scope = scope.on_repos()
    resolved = replace(scope, resolved_since=since)
    resolved_count = select(func.count()).select_from(findings.join(repos))
    owners = select(func.min(repos.c.owner)).where(*in_scope, repos.c.owner != "")
    owners = owners.group_by(repos.c.owner_key).order_by(func.count().desc(), repos.c.owner_key)
    causes = CauseFinder(connection)
    counts, entries = _read_findings(connection, scope, since, causes, limit)
    counts.partly_checked = _count_partly_checked(connection, scope)
    history, latest = _scans(connection, scope), latest_scan(connection)
    return Overview(
        generated_at=now(),
        since=since,
        owners=list(connection.scalars(owners)),
        latest_scan=next((scan for scan in history if scan["scan"] == latest), None),
        statuses=count_statuses(connection, scope),
        counts=counts,
        causes=causes.ranked(),
        rules=group_findings(connection, scope, "rule"),
        scans=history,
        entries=entries,
        new=list(find(connection, replace(scope, new_since=since), limit=_CHANGES_LISTED)),
        resolved=list(find(connection, resolved, limit=_CHANGES_LISTED)),
        resolved_count=connection.execute(
            resolved_count.where(*in_scope, *resolved.on_findings(connection))
        ).scalar_one(),
        not_checked=_not_checked(connection, scope),
        skipped=_skipped(connection, scope),
        drift=drifted(connection, *in_scope),
        pull_requests=pull_requests(connection, *in_scope),
    )


def _read_findings(
    connection: Connection, scope: FindingFilter, since: Since, causes: CauseFinder, limit: int
) -> tuple[Counts, list[Entry]]:
    births = findings.c.first_scan, findings.c.first_seen_at
    recent = select(*births).where(since.condition(connection, *births)).distinct()
    new_births = set(map(tuple, connection.execute(recent)))
    counts, seen = Counts(), set()
    entries: list[Entry] = []
    for finding in find(connection, scope):
        # Nobody can fix a repo that is gone; it is listed among those that were not checked.
        if finding.status == Status.NOT_FOUND:
            continue
        is_new = (finding.first_scan, finding.first_seen_at) in new_births
        cause = causes.add(finding)
        counts.severities[finding.severity] += 1
        counts.fixes[finding.fix] += 1
        counts.new += is_new
        if finding.repo not in seen and finding.status in _VERDICTS:
            seen.add(finding.repo)
            counts.repos[finding.severity] += 1
            counts.downloads[finding.severity] += finding.downloads or 0
        if len(entries) < limit:
            entries.append(Entry(finding, cause, is_new))
    return counts, entries


def _scans(connection: Connection, scope: FindingFilter) -> list[Record]:
    changes: list[tuple[int, str, int]] = []
    for scan, sign in ((findings.c.first_scan, 1), (findings.c.resolved_scan, -1)):
        query = (
            select(scan, findings.c.severity, func.count())
            .join_from(findings, repos)
            .where(scan.is_not(None), *scope.on_repos())
            .group_by(scan, findings.c.severity)
        )
        changes += [(row[0], row[1], sign * row[2]) for row in connection.execute(query)]
    changes.sort(reverse=True)
    listed = select(scans.c.id.label("scan"), scans.c.started_at, scans.c.finished_at)
    history = records(connection, listed.order_by(scans.c.id))
    current: Counter[str] = Counter()
    for record in history:
        while changes and changes[-1][0] <= record["scan"]:
            _, severity, change = changes.pop()
            current[severity] += change
        record |= {f"{severity}s": max(current[severity], 0) for severity in Severity}
    return history


def _not_checked(connection: Connection, scope: FindingFilter) -> list[Record]:
    query = select(repos.c.name.label("repo"), repos.c.status, repos.c.reason, repos.c.downloads)
    query = query.where(repos.c.status.not_in(_VERDICTS), *scope.on_repos())
    return records(connection, query.order_by(MOST_USED, repos.c.key))


def _count_partly_checked(connection: Connection, scope: FindingFilter) -> int:
    current = exists().where(findings.c.repo_id == repos.c.id, findings.c.resolved_scan.is_(None))
    partly = repos.c.status == Status.CHECKED, repos.c.skipped.is_not(None), ~current
    return connection.execute(select(func.count()).where(*partly, *scope.on_repos())).scalar_one()


def _skipped(connection: Connection, scope: FindingFilter) -> list[Record]:
    """For each reason, the rules that it kept from running and the repos where it did."""
    query = select(repos.c.name, repos.c.skipped).order_by(repos.c.key)
    query = query.where(repos.c.skipped.is_not(None), *scope.on_repos())
    rules: dict[str, set[str]] = {}
    names: dict[str, dict[str, None]] = {}
    for name, skips in connection.execute(query):
        for skip in skips:
            rules.setdefault(skip["reason"], set()).add(skip["rule"])
            names.setdefault(skip["reason"], {})[name] = None
    return [
        {"reason": reason, "rules": sorted(rules[reason]), "repos": list(names[reason])}
        for reason in sorted(names, key=lambda reason: -len(names[reason]))
    ]
