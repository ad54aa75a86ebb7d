"""Keep, for each rule of a repo, its pull request or the gate that holds its fix back."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection
from sqlalchemy.dialects import postgresql, sqlite

from tokmend.store.pull_records import Pull, PullState
from tokmend.store.pull_tables import standings

# By repo id and rule: the gate and its reason, or two Nones where nothing holds the fix back.
Decisions = Mapping[tuple[int, str], tuple[str | None, str | None]]

_STANDING = (PullState.OPEN, PullState.DECLINED, PullState.MERGED)


def link_pull(connection: Connection, repo_id: int, pull: Pull) -> None:
    """Let a pull request speak for its rules, in place of any earlier decision."""
    if pull.state in _STANDING:
        link = {"repo_id": repo_id, "pull_id": pull.id, "gate": None, "decided_at": None}
        _upsert(connection, [link | {"rule": rule} for rule in pull.rules])


def note_decisions(connection: Connection, decisions: Decisions, now: datetime) -> None:
    rows = [
        {"repo_id": repo_id, "rule": rule, "gate": gate, "reason": reason, "decided_at": now}
        for (repo_id, rule), (gate, reason) in decisions.items()
    ]
    _upsert(connection, rows)


def _upsert(connection: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(standings)
        given = {name: insert.excluded[name] for name in rows[0].keys() - {"repo_id", "rule"}}
        upsert = insert.on_conflict_do_update(index_elements=standings.primary_key, set_=given)
        connection.execute(upsert, rows)
