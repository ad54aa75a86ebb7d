"""List stored findings."""

from collections.abc import Iterator
from datetime import date, datetime
from typing import Any

from msgspec import Struct, convert
from sqlalchemy import ColumnElement, Connection, case, exists, func, select

from tokmend.core.arguments import choose
from tokmend.core.findings import Evidence, FixLevel, Severity, Status
from tokmend.store.filters import HAS_STANDING, Condition, FindingFilter
from tokmend.store.pull_tables import fix_standings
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
    fix: FixLevel | None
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
    recommended: bool
    # Where its fix stands, the gate that holds it and why, and its pull request.
    standing: str | None
    gate: str | None
    standing_reason: str | None
    pull_url: str | None
    # Why it is accepted, and the last day of that.
    reason: str | None
    until: date | None
    # For `ids-changed`: the commit whose tokenizer the weights went with.
    earlier_commit: str | None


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


def _of_standing(name: str) -> ColumnElement[Any]:
    """Read a column of the standings by subquery, as a join makes SQLite build the view."""
    return select(fix_standings.c[name]).where(HAS_STANDING).correlate(findings).scalar_subquery()


def severity_rank(severity: ColumnElement[Any]) -> ColumnElement[int]:
    return case({known.value: known.rank for known in Severity}, value=severity, else_=0)


_COLUMNS: dict[str, ColumnElement[Any]] = {
    **dict(repos.c.items()),
    **dict(findings.c.items()),
    "repo": repos.c.name,
    "inherited_from": _inherited_from(),
    "standing": _of_standing("standing"),
    "gate": _of_standing("gate"),
    "standing_reason": _of_standing("reason"),
    "pull_url": _of_standing("url"),
    "reason": findings.c.accepted_reason,
    "until": findings.c.accepted_until,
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
    return (_finding(dict(zip(_FIELDS, row, strict=True))) for row in rows)


def _finding(row: dict[str, Any]) -> StoredFinding:
    for evidence in row["evidence"]:
        # Release 0.1.0 did not store this.
        evidence.setdefault("observed", evidence["loader"] in row["runtimes"])
    return convert(row, StoredFinding)


def find(
    connection: Connection, wanted: FindingFilter, sort: str = "severity", limit: int | None = None
) -> Iterator[StoredFinding]:
    """Stream the matching findings. Read them before the connection closes."""
    return select_findings(connection, *wanted.conditions(connection), sort=sort, limit=limit)


def is_stored_rule(connection: Connection, rule: str) -> bool:
    current = exists().where(findings.c.rule == rule, findings.c.resolved_scan.is_(None))
    return bool(connection.scalar(select(current)))


def count_findings(connection: Connection, *conditions: Condition) -> int:
    query = select(func.count()).select_from(findings).where(*conditions)
    return connection.execute(query).scalar_one()
