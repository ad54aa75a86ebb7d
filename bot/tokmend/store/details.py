"""What is stored about repos besides their findings: status, drift, history and pull requests."""

from datetime import datetime
from typing import Any

from msgspec import Struct, convert
from sqlalchemy import Connection, Executable, column, func, select, table

from tokmend.core.arguments import option
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Skipped, Status
from tokmend.core.repos import LeftOut
from tokmend.store.changes import select_changes
from tokmend.store.columns import JsonText, Timestamp
from tokmend.store.filters import Condition, FindingFilter, typed_key
from tokmend.store.queries import StoredFinding, select_findings
from tokmend.store.schema import MOST_USED, finding_history, findings, repo_history, repos

Record = dict[str, Any]

_drift = table("id_drift", *map(column, ("repo", "base_model", "drift", "downloads")))
_pulls = table(
    "pull_requests",
    *map(column, ("repo", "state", "number", "url", "title", "reason")),
    column("rules", JsonText),
    column("created_at", Timestamp),
    column("updated_at", Timestamp),
)
_replies = table(
    "replies", *map(column, ("repo", "number", "url", "author", "text")), column("at", Timestamp)
)


class RepoDetails(Struct, frozen=True):
    """One repo in full. The fields are those of `show --format json`."""

    repo: str
    owner: str
    status: Status
    reason: str | None
    revision: str | None
    checked_at: datetime | None
    skipped: tuple[Skipped, ...]
    downloads: int | None
    private: bool | None
    gated: bool | None
    base_model: str | None
    base_relation: str | None
    former_name: str | None
    drift: str | None
    findings: list[StoredFinding]
    resolved: list[StoredFinding]
    history: list[Record]
    pull_requests: list[Record]
    # Set when the repo is in no count. Its findings are then the last that were known.
    left_out: LeftOut | None
    accepted: list[StoredFinding]
    # Each time that a finding was accepted or, with no `reason`, returned.
    decisions: list[Record]
    replies: list[Record]
    # Each change to a tokenizer's files that a scan saw, the latest first.
    changes: list[Record]


def records(connection: Connection, query: Executable) -> list[Record]:
    return [dict(row) for row in connection.execute(query).mappings()]


def drifted(connection: Connection, *scope: Condition) -> list[Record]:
    """Return the repos whose ids differ from their base model's, most downloaded first."""
    query = select(_drift).join(repos, repos.c.name == _drift.c.repo).where(*scope)
    return records(connection, query.order_by(MOST_USED, repos.c.key))


def pull_requests(connection: Connection, *scope: Condition) -> list[Record]:
    """List tokmend's pull requests, the latest change first."""
    query = select(_pulls).order_by(_pulls.c.updated_at.desc())
    if scope:
        query = query.where(_pulls.c.repo.in_(select(repos.c.name).where(*scope)))
    return records(connection, query)


def replies(connection: Connection, *scope: Condition) -> list[Record]:
    """Return what others wrote on our pull requests, the latest first."""
    query = select(_replies).order_by(_replies.c.at.desc())
    if scope:
        query = query.where(_replies.c.repo.in_(select(repos.c.name).where(*scope)))
    return records(connection, query)


def repo_details(connection: Connection, typed: str) -> RepoDetails:
    repo_id = _look_up(connection, typed)
    this = repos.c.id == repo_id
    row = connection.execute(select(repos).where(this)).one()
    stored = list(select_findings(connection, findings.c.repo_id == repo_id))
    unresolved = [finding for finding in stored if finding.resolved_scan is None]
    decision = (finding_history.c[name] for name in ("scan", "at", "reason", "until"))
    decisions = (
        select(findings.c.rule, findings.c.file, *decision)
        .join_from(finding_history, findings)
        .where(findings.c.repo_id == repo_id)
        .order_by(finding_history.c.id)
    )
    entries = (
        select(*(c for c in repo_history.c if c.name not in ("id", "repo_id")))
        .where(repo_history.c.repo_id == repo_id)
        .order_by(repo_history.c.id)
    )
    details = {
        "repo": row.name,
        "skipped": row.skipped or (),
        "drift": next((drift["drift"] for drift in drifted(connection, this)), None),
        "findings": [finding for finding in unresolved if finding.reason is None],
        "accepted": [finding for finding in unresolved if finding.reason is not None],
        "decisions": records(connection, decisions),
        "replies": replies(connection, this),
        "changes": records(connection, select_changes(this)),
        "resolved": [finding for finding in stored if finding.resolved_scan is not None],
        "history": records(connection, entries),
        "pull_requests": pull_requests(connection, this),
    }
    return convert({str(key): value for key, value in row._mapping.items()} | details, RepoDetails)


def _look_up(connection: Connection, typed: str) -> int:
    """Find a repo's id by its name, a former name, or its name without the owner."""
    key = typed_key(typed)
    once_named = select(repo_history.c.repo_id).where(func.lower(repo_history.c.name) == key)
    for conditions in (
        [repos.c.key == key],
        [(func.lower(repos.c.former_name) == key) | repos.c.id.in_(once_named)],
        FindingFilter(repos=(typed,)).on_repos(),
    ):
        query = select(repos.c.id, repos.c.name).where(*conditions).order_by(repos.c.key).limit(4)
        found = connection.execute(query).all()
        if len(found) == 1:
            return int(found[0].id)
        if found:
            names = ", ".join(row.name for row in found)
            raise TokmendError(f"'{typed}' fits several repos, such as {names}; name one")
    if connection.scalar(select(repos.c.id).where(repos.c.owner_key == key).limit(1)):
        raise TokmendError(f"'{typed}' is an owner. Try `findings` with {option('owner', key)}.")
    raise TokmendError(f"'{typed}' is not in the database. Run `tokmend scan {typed}` first.")
