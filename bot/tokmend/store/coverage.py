"""Which repos were checked, which were not or only in part, and which are left out."""

from sqlalchemy import Connection, func, select

from tokmend.core.findings import Status
from tokmend.core.repos import LeftOut
from tokmend.store.details import Record, records
from tokmend.store.filters import Condition
from tokmend.store.schema import IS_COUNTED, MOST_USED, repos

_REPOS = select(repos.c.name.label("repo"), repos.c.status, repos.c.reason, repos.c.downloads)
_ORDER = MOST_USED, repos.c.key
_IS_REMEMBERED = repos.c.left_out.is_distinct_from(LeftOut.FORGOTTEN.value)


def count_statuses(connection: Connection, *scope: Condition) -> dict[Status, int]:
    query = select(repos.c.status, func.count()).where(IS_COUNTED, *scope).group_by(repos.c.status)
    counts = {row[0]: row[1] for row in connection.execute(query)}
    return {status: counts.get(status, 0) for status in Status}


def not_checked(connection: Connection, *scope: Condition) -> list[Record]:
    failed = repos.c.status.in_([status.value for status in Status if not status.is_verdict])
    return records(connection, _REPOS.where(IS_COUNTED, failed, *scope).order_by(*_ORDER))


def left_out(connection: Connection, *scope: Condition) -> list[Record]:
    query = _REPOS.add_columns(repos.c.left_out).where(~IS_COUNTED, _IS_REMEMBERED, *scope)
    return records(connection, query.order_by(*_ORDER))


def skipped(connection: Connection, *scope: Condition) -> list[Record]:
    """List each reason for a skip, with the rules and the repos that it concerns."""
    query = select(repos.c.name, repos.c.skipped).order_by(repos.c.key)
    query = query.where(repos.c.skipped.is_not(None), IS_COUNTED, *scope)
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


def list_repos(connection: Connection, limit: int, *scope: Condition) -> list[Record]:
    """Return the most downloaded repos, with what a report says about each."""
    names = ("left_out", "private", "revision", "checked_at", "skipped", "base_model")
    query = _REPOS.add_columns(*(repos.c[name] for name in names), repos.c.former_name)
    return records(connection, query.where(_IS_REMEMBERED, *scope).order_by(*_ORDER).limit(limit))
