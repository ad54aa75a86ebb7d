"""Keep running totals of the current findings by rule, so that reading them takes no time."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, select

from tokmend.core.findings import FixLevel
from tokmend.store.columns import batches
from tokmend.store.schema import findings, repos, rule_totals

# A repo's share of a sum, which must stay within 64 bits.
_MOST_DOWNLOADS = 10**12

_Totals = defaultdict[tuple[str, str], Counter[str]]


@contextmanager
def keeping_totals(connection: Connection, repo_ids: Collection[int]) -> Iterator[None]:
    """Wrap every change to these repos' findings, downloads or `left_out`."""
    changes: _Totals = defaultdict(Counter)
    _add_shares(connection, repo_ids, changes, -1)
    yield
    _add_shares(connection, repo_ids, changes, 1)
    if changed := {key: change for key, change in changes.items() if any(change.values())}:
        _apply(connection, changed)


def _add_shares(
    connection: Connection, repo_ids: Collection[int], totals: _Totals, sign: int
) -> None:
    column = findings.c
    query = select(
        column.repo_id, column.rule, column.severity, column.fix, column.recommended
    ).add_columns(repos.c.downloads)
    # `+ 0` keeps SQLite on the repo's index.
    query = query.join_from(findings, repos).where(
        (column.resolved_scan + 0).is_(None),
        column.accepted_reason.is_(None),
        repos.c.left_out.is_(None),
    )
    for batch in batches(repo_ids):
        seen = set()
        rows = connection.execute(query.where(column.repo_id.in_(batch)))
        for repo_id, rule, severity, fix, recommended, downloads in rows:
            total = totals[rule, severity]
            total["findings"] += sign
            total["recommended_fixes"] += sign * recommended
            # `recommended_fixes` counts all that `--fixes recommended` mends, safe fixes too.
            if fix in (FixLevel.SAFE, FixLevel.UNSAFE):
                total[f"{fix}_fixes"] += sign
            if (repo_id, rule, severity) not in seen:
                seen.add((repo_id, rule, severity))
                total["repos"] += sign
                total["downloads"] += sign * max(0, min(downloads or 0, _MOST_DOWNLOADS))


def _apply(connection: Connection, changes: dict[tuple[str, str], Counter[str]]) -> None:
    """Write the totals anew. There is only a row for each rule and severity."""
    names = [column.name for column in rule_totals.c if not column.primary_key]
    totals: _Totals = defaultdict(Counter, changes)
    for rule, severity, *counts in connection.execute(select(rule_totals)):
        totals[rule, severity].update(dict(zip(names, counts, strict=True)))
    connection.execute(rule_totals.delete())
    rows = [
        {"rule": rule, "severity": severity} | {name: total[name] for name in names}
        for (rule, severity), total in totals.items()
        if total["findings"]
    ]
    if rows:
        connection.execute(rule_totals.insert(), rows)
