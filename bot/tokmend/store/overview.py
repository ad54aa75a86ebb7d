"""Everything that a report says, gathered from one snapshot of the database."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, func, or_, select

from tokmend.core.findings import FixLevel, Severity, Status
from tokmend.store import coverage
from tokmend.store.causes import CauseFinder, SharedCause
from tokmend.store.change_tables import change_history
from tokmend.store.changes import select_changes
from tokmend.store.columns import now
from tokmend.store.details import Record, drifted, pull_requests, records, replies
from tokmend.store.filters import FindingFilter, Since, has_returned, is_first_scan, latest_scan
from tokmend.store.groups import Group, group_findings
from tokmend.store.queries import StoredFinding, count_findings, find, select_findings
from tokmend.store.review_news import open_reviews
from tokmend.store.schema import (
    IS_ACCEPTED,
    IS_COUNTED,
    STILL_ACCEPTED,
    finding_history,
    findings,
    repos,
    scans,
)

_CHANGES_LISTED = 100


class Entry(Struct, frozen=True):
    finding: StoredFinding
    # Only a current finding has one.
    cause: SharedCause | None = None
    # Whether it appeared, or was resolved, in the report's period.
    is_recent: bool = False


class Counts(Struct):
    """Of the current findings."""

    severities: Counter[str] = field(default_factory=Counter)
    levels: Counter[FixLevel | None] = field(default_factory=Counter)
    # Each repo's worst severity, and the repos' downloads by it.
    worst: dict[str, Severity] = field(default_factory=dict)
    downloads: Counter[str] = field(default_factory=Counter)
    # Repos that have no tokenizer now, but keep findings whose rules have not run since.
    emptied: set[str] = field(default_factory=set)
    new: int = 0
    # By standing and gate, the findings in each repo. Both are None for a fix not yet judged.
    standings: dict[tuple[str | None, str | None], Counter[str]] = field(default_factory=dict)
    # For each of them, the reason in the first of those repos.
    reasons: dict[tuple[str | None, str | None], str | None] = field(default_factory=dict)

    @property
    def repos(self) -> Counter[str]:
        return Counter(self.worst.values())


class Overview(Struct, frozen=True, kw_only=True):
    generated_at: datetime
    since: Since
    # Whether the period is these repos' first scan, in which nothing is news.
    is_first: bool
    # The largest first.
    owners: list[str]
    latest_scan: Record | None
    # The real loaders of the latest scan; None if that is not known.
    loaders: list[str] | None
    statuses: dict[Status, int]
    counts: Counts
    causes: list[SharedCause]
    rules: list[Group]
    # Each scan, with the findings of each severity that were current after it.
    scans: list[Record]
    # These four hold the worst only.
    entries: list[Entry]
    new: list[StoredFinding]
    resolved: list[StoredFinding]
    returned: list[StoredFinding]
    resolved_count: int
    returned_count: int
    # Each `reason` and `until`, with the number of its `findings` and `repos`.
    acceptances: list[Record]
    # The checked repos that have accepted findings.
    accepting: set[str]
    not_checked: list[Record]
    left_out: list[Record]
    skipped: list[Record]
    drift: list[Record]
    # The changes to tokenizers' files in the report's period, the latest first.
    changes: list[Record]
    pull_requests: list[Record]
    replies: list[Record]
    # The verdicts on other people's open pull requests.
    reviews: list[Record]

    @property
    def accepted_count(self) -> int:
        return sum(row["findings"] for row in self.acceptances)

    def standings(self) -> list[Record]:
        """Return where the fixes stand, the most common first."""
        rows: list[Record] = [
            {"standing": name, "gate": gate, "findings": found.total(), "repos": list(found)}
            | {"reason": self.counts.reasons[name, gate]}
            for (name, gate), found in self.counts.standings.items()
        ]
        return sorted(rows, key=lambda row: -len(row["repos"]))


class Listing(Struct, frozen=True):
    """What only the HTML report's table needs."""

    repos: list[Record]
    # Accepted findings, and all that were ever resolved.
    past: list[Entry]
    # The names of each team's repos.
    teams: dict[str, set[str]]


def gather(connection: Connection, scope: FindingFilter, since: Since, limit: int) -> Overview:
    """Read all that a report shows of `scope`. `since` says what is new and resolved."""
    in_scope = scope.on_repos()
    resolved = replace(scope, resolved_since=since).conditions(connection)
    ended = since.condition(connection, finding_history.c.scan, finding_history.c.at)
    returned = *scope.conditions(connection), has_returned(ended)
    owners = select(func.min(repos.c.owner)).where(*in_scope, IS_COUNTED, repos.c.owner != "")
    owners = owners.group_by(repos.c.owner_key).order_by(func.count().desc(), repos.c.owner_key)
    accepting = select(repos.c.name).join_from(findings, repos).where(STILL_ACCEPTED, *in_scope)
    accepting = accepting.where(repos.c.status == Status.CHECKED.value)
    changed = since.condition(connection, change_history.c.scan, change_history.c.seen_at)
    causes = CauseFinder(connection)
    counts, entries = _read_findings(connection, scope, since, causes, limit)
    history, latest = _scans(connection, scope), latest_scan(connection)
    return Overview(
        generated_at=now(),
        since=since,
        is_first=is_first_scan(connection, latest, *in_scope),
        owners=list(connection.scalars(owners)),
        latest_scan=next((scan for scan in history if scan["scan"] == latest), None),
        loaders=connection.scalar(select(scans.c.loaders).where(scans.c.id == latest)),
        statuses=coverage.count_statuses(connection, *in_scope),
        counts=counts,
        causes=causes.ranked(),
        rules=group_findings(connection, scope, "rule"),
        scans=history,
        entries=entries,
        new=list(find(connection, replace(scope, new_since=since), limit=_CHANGES_LISTED)),
        resolved=list(select_findings(connection, *resolved, limit=_CHANGES_LISTED)),
        returned=list(select_findings(connection, *returned, limit=limit)),
        resolved_count=count_findings(connection, *resolved),
        returned_count=count_findings(connection, *returned),
        acceptances=_acceptances(connection, scope),
        accepting=set(connection.scalars(accepting)),
        not_checked=coverage.not_checked(connection, *in_scope),
        left_out=coverage.left_out(connection, *in_scope),
        skipped=coverage.skipped(connection, *in_scope),
        drift=drifted(connection, *in_scope),
        changes=records(connection, select_changes(*in_scope, IS_COUNTED, changed)),
        pull_requests=pull_requests(connection, *in_scope),
        replies=replies(connection, *in_scope),
        reviews=open_reviews(connection, *in_scope),
    )


def list_all(
    connection: Connection,
    scope: FindingFilter,
    since: Since,
    teams: Mapping[str, Sequence[str]],
    limit: int,
) -> Listing:
    is_recent = _in_period(connection, since, findings.c.resolved_scan, findings.c.resolved_at)
    past = list(map(Entry, find(connection, replace(scope, accepted=True), limit=limit)))
    resolved = find(connection, replace(scope, resolved_since=Since(scan=0)), limit=limit)
    past += (Entry(f, None, is_recent(f.resolved_scan, f.resolved_at)) for f in resolved)
    names = select(repos.c.name).where(*scope.on_repos())
    members = {
        team: set(connection.scalars(names.where(*FindingFilter(repos=tuple(patterns)).on_repos())))
        for team, patterns in teams.items()
    }
    return Listing(coverage.list_repos(connection, limit, *scope.on_repos()), past, members)


def _in_period(
    connection: Connection, since: Since, scan: ColumnElement[Any], moment: ColumnElement[Any]
) -> Callable[[int | None, datetime | None], bool]:
    """Return a cached test of whether a scan and a moment fall in the period."""
    recent = select(scan, moment).where(since.condition(connection, scan, moment)).distinct()
    pairs = set(map(tuple, connection.execute(recent)))
    return lambda *pair: pair in pairs


def _read_findings(
    connection: Connection, scope: FindingFilter, since: Since, causes: CauseFinder, limit: int
) -> tuple[Counts, list[Entry]]:
    is_recent = _in_period(connection, since, findings.c.first_scan, findings.c.first_seen_at)
    counts = Counts()
    entries: list[Entry] = []
    for finding in find(connection, scope):
        is_new = is_recent(finding.first_scan, finding.first_seen_at)
        cause = causes.add(finding)
        counts.severities[finding.severity] += 1
        counts.levels[finding.fix] += 1
        counts.new += is_new
        if finding.repo not in counts.worst:
            counts.worst[finding.repo] = finding.severity
            counts.downloads[finding.severity] += finding.downloads or 0
        if finding.status is Status.NO_TOKENIZER:
            counts.emptied.add(finding.repo)
        if finding.fix or finding.standing:
            standing = finding.standing, finding.gate
            counts.standings.setdefault(standing, Counter())[finding.repo] += 1
            counts.reasons.setdefault(standing, finding.standing_reason)
        if len(entries) < limit:
            entries.append(Entry(finding, cause, is_new))
    return counts, entries


def _acceptances(connection: Connection, scope: FindingFilter) -> list[Record]:
    """List the reasons for accepting findings, the first to end first."""
    decision = findings.c.accepted_reason.label("reason"), findings.c.accepted_until.label("until")
    query = select(
        *decision,
        func.count().label("findings"),
        func.count(findings.c.repo_id.distinct()).label("repos"),
    ).where(*replace(scope, accepted=True).conditions(connection))
    rows = records(connection, query.group_by(*decision))
    return sorted(rows, key=lambda row: (row["until"] or date.max, row["reason"]))


def _scans(connection: Connection, scope: FindingFilter) -> list[Record]:
    """Count the findings after each scan.

    What is accepted or left out today counts in no scan, or it would look like progress.
    """
    first, last = findings.c.first_scan, findings.c.resolved_scan
    # A scan that was resumed late can resolve what a later one found.
    counted = IS_COUNTED, ~IS_ACCEPTED, or_(last.is_(None), last > first), *scope.on_repos()
    query = select(first, last, findings.c.severity, func.count()).join_from(findings, repos)
    changes: list[tuple[int, str, int]] = []
    for start, end, severity, count in connection.execute(
        query.where(*counted).group_by(first, last, findings.c.severity)
    ):
        changes += [(start, severity, count), *([(end, severity, -count)] if end else ())]
    changes.sort(reverse=True)
    listed = select(scans.c.id.label("scan"), scans.c.started_at, scans.c.finished_at)
    history = records(connection, listed.order_by(scans.c.id))
    current: Counter[str] = Counter()
    for record in history:
        while changes and changes[-1][0] <= record["scan"]:
            _, severity, change = changes.pop()
            current[severity] += change
        record |= {f"{severity}s": current[severity] for severity in Severity}
    return history
