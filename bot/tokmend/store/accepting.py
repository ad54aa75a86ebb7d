"""Mark findings as accepted, let them return, and keep a history of both."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, select

from tokmend.core.acceptance import Acceptance, longest
from tokmend.store.columns import storable
from tokmend.store.repo_rows import update_rows
from tokmend.store.schema import IS_ACCEPTED, finding_history, findings
from tokmend.store.totals import keeping_totals

_NAMES = ("id", "repo_id", "rule", "file", "accepted_reason", "accepted_until")
# `+ 0` keeps SQLite on the indexes by repo.
_UNRESOLVED = select(*(findings.c[name] for name in _NAMES)).where(
    (findings.c.resolved_scan + 0).is_(None)
)


def apply_acceptances(
    connection: Connection, by_repo: Mapping[int, Sequence[Acceptance]], scan: int, moment: datetime
) -> None:
    """Bring these repos' findings in line with today's settings."""
    deciding = [repo_id for repo_id, acceptances in by_repo.items() if acceptances]
    others = [repo_id for repo_id, acceptances in by_repo.items() if not acceptances]
    rows = [
        *connection.execute(_UNRESOLVED.where(findings.c.repo_id.in_(deciding))),
        *connection.execute(_UNRESOLVED.where(findings.c.repo_id.in_(others), IS_ACCEPTED)),
    ]
    wanted = ((row, longest(by_repo[row.repo_id], row.rule, row.file)) for row in rows)
    _change(connection, wanted, scan, moment)


def expire_acceptances(connection: Connection, scan: int, moment: datetime) -> None:
    """Let findings return after their last day, also in repos that the scan did not reach."""
    expired = _UNRESOLVED.where(IS_ACCEPTED, findings.c.accepted_until < moment.date())
    _change(connection, [(row, None) for row in connection.execute(expired)], scan, moment)


def _change(
    connection: Connection,
    wanted: Iterable[tuple[Row[Any], Acceptance | None]],
    scan: int,
    moment: datetime,
) -> None:
    changes, history, repo_ids = {}, [], set()
    for row, acceptance in wanted:
        reason, until = (
            (storable(acceptance.reason), acceptance.until) if acceptance else (None, None)
        )
        if (row.accepted_reason, row.accepted_until) != (reason, until):
            changes[row.id] = {"accepted_reason": reason, "accepted_until": until}
            entry = {"finding_id": row.id, "scan": scan, "at": moment}
            history.append(entry | {"reason": reason, "until": until})
            repo_ids.add(row.repo_id)
    if changes:
        with keeping_totals(connection, repo_ids):
            update_rows(connection, findings, changes)
        connection.execute(finding_history.insert(), history)
