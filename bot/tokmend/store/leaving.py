"""Leave repos that are gone or excluded out of every count, until a scan reaches them again."""

from collections.abc import Callable

from sqlalchemy import Connection, select

from tokmend.core.findings import Status
from tokmend.core.repos import LeftOut
from tokmend.store.columns import now
from tokmend.store.filters import Condition
from tokmend.store.repo_rows import update_rows
from tokmend.store.schema import IS_COUNTED, repo_history, repos
from tokmend.store.totals import keeping_totals

_CHANGES = {
    LeftOut.GONE: {
        "status": Status.NOT_FOUND.value,
        "reason": "no longer in its owner's listing: deleted, moved or made private",
    },
    LeftOut.EXCLUDED: {},
}


def leave_out(
    connection: Connection,
    why: LeftOut,
    applies: Callable[[str], bool],
    scan: int,
    *among: Condition,
) -> int:
    """Mark the repos whose names `applies` accepts. Returns how many."""
    query = select(repos.c.id, repos.c.name, repos.c.revision).where(IS_COUNTED, *among)
    leaving = [row for row in connection.execute(query) if applies(row.name)]
    change = _CHANGES[why]
    ids = [row.id for row in leaving]
    with keeping_totals(connection, ids):
        update_rows(connection, repos, dict.fromkeys(ids, change | {"left_out": why.value}))
    if leaving and change:
        entry = change | {"scan": scan, "seen_at": now()}
        history = [
            entry | {"repo_id": row.id, "name": row.name, "revision": row.revision}
            for row in leaving
        ]
        connection.execute(repo_history.insert(), history)
    return len(leaving)
