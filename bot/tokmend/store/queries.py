"""List stored findings."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec import Struct, convert
from sqlalchemy import ColumnElement, Connection, case, exists, func, select

from tokmend.core.arguments import choose
from tokmend.core.findings import Evidence, Safety, Severity, Status
from tokmend.store.filters import Condition, FindingFilter
from tokmend.store.schema import MOST_USED, findings, repos


class StoredFinding(Struct, frozen=True):
    """A finding with its repo and its dates. The fields are those of `findings --format json`."""

    repo: str
    owner: str
    rule: str
    severity: Severity
    file: str
    pointer: str
    message: str
    fix: Safety | None
    count: int
    help: str
    downloads: int | None
    # Of the repo's latest attempt; after a failed one, the finding is from `revision`.
    status: Status
    revision: str | None
    private: bool | None
    base_model: str | None
    # The base model, if it has or had the same defect in the same place.
    inherited_from: str | None
    tokenizer: str | None
    first_scan: int
    first_seen_at: datetime
    resolved_scan: int | None
    resolved_at: datetime | None
    runtimes: tuple[str, ...]
    evidence: tuple[Evidence, ...]


def _inherited_from() -> ColumnElement[Any]:
    base, same = repos.alias("base"), findings.alias("same")
    in_base = exists().where(
        same.c.repo_id == base.c.id,
        *(same.c[name] == findings.c[name] for name in ("rule", "file", "pointer")),
    )
    return (
        select(base.c.name)
        .where(base.c.key == repos.c.base_key, base.c.id != repos.c.id)
        .where(in_base.correlate(base, findings))
        .scalar_subquery()
    )


def severity_rank(severity: ColumnElement[Any]) -> ColumnElement[int]:
    return case({known.value: known.rank for known in Severity}, value=severity, else_=0)


_COLUMNS: dict[str, ColumnElement[Any]] = {
    **dict(repos.c.items()),
    **dict(findings.c.items()),
    "repo": repos.c.name,
    "inherited_from": _inherited_from(),
}
_FIELDS = StoredFinding.__struct_fields__
_FINDINGS = select(*(_COLUMNS[name].label(name) for name in _FIELDS)).join_from(findings, repos)

_WORST = severity_rank(findings.c.severity).desc()
_ORDERS: dict[str, tuple[ColumnElement[Any], ...]] = {
    "severity": (_WORST, MOST_USED, repos.c.key),
    "downloads": (MOST_USED, repos.c.key, _WORST),
    "repo": (repos.c.key, _WORST),
    "rule": (findings.c.rule, MOST_USED, repos.c.key),
    "newest": (findings.c.first_scan.desc(), _WORST, MOST_USED, repos.c.key),
}


def select_findings(
    connection: Connection, *conditions: Condition, sort: str = "severity", limit: int | None = None
) -> Iterator[StoredFinding]:
    order = _ORDERS[choose("order", sort, _ORDERS)]
    query = _FINDINGS.where(*conditions).order_by(*order, findings.c.id).limit(limit)
    rows = connection.execute(query.execution_options(yield_per=1000))
    return (convert(dict(zip(_FIELDS, row, strict=True)), StoredFinding) for row in rows)


def find(
    connection: Connection, wanted: FindingFilter, sort: str = "severity", limit: int | None = None
) -> Iterator[StoredFinding]:
    """Streams, so read it before the connection closes."""
    conditions = wanted.on_findings(connection)
    if scope := wanted.on_repos():
        conditions.append(findings.c.repo_id.in_(select(repos.c.id).where(*scope).correlate(None)))
    return select_findings(connection, *conditions, sort=sort, limit=limit)


def is_stored_rule(connection: Connection, rule: str) -> bool:
    current = exists().where(findings.c.rule == rule, findings.c.resolved_scan.is_(None))
    return bool(connection.scalar(select(current)))


def count_statuses(connection: Connection, wanted: FindingFilter) -> dict[Status, int]:
    """How many of the repos that the filter covers have each status."""
    query = select(repos.c.status, func.count()).where(*wanted.on_repos()).group_by(repos.c.status)
    counts = {row[0]: row[1] for row in connection.execute(query)}
    return {status: counts.get(status, 0) for status in Status}
