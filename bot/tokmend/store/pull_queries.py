"""Which repos the publisher has to look at, and the list of its pull requests."""

from collections.abc import Collection, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Boolean, ColumnElement, column, exists, func, literal, or_, select, table

from tokmend.core.errors import TokmendError
from tokmend.core.findings import FixLevel, Severity, Status
from tokmend.core.repos import RepoInfo, RepoOutcome
from tokmend.core.targets import parse_hub_target
from tokmend.store.columns import JsonText, Timestamp, now
from tokmend.store.database import Store
from tokmend.store.pull_records import Fixable, OptOut, PullState, ScannedRepo
from tokmend.store.pull_tables import pull_replies, pull_repos, pulls, standings
from tokmend.store.repo_rows import repo_key, store_repos
from tokmend.store.schema import IS_ACCEPTED, IS_COUNTED, findings, manifests, repos, scans

_VIEW = table(
    "pull_requests",
    *map(column, ("repo", "owner", "state", "number", "url", "title")),
    column("rules", JsonText),
    column("reason"),
    column("confirmed", Boolean),
    column("author"),
    *(column(name, Timestamp) for name in ("created_at", "updated_at", "closed_at")),
    column("repo_key"),
)
_HAS_FIX = (
    (findings.c.repo_id == repos.c.id)
    & findings.c.resolved_scan.is_(None)
    & findings.c.fix.is_not(None)
)
_FIXABLE = _HAS_FIX & ~IS_ACCEPTED
# A row such as `owner/name@revision` is not about the head, so nothing is published for it.
_PUBLISHABLE = (
    IS_COUNTED & ~repos.c.key.contains("@") & repos.c.status.in_([Status.CHECKED, Status.ERROR])
)
_LISTED = select(pull_repos.c.repo_id).where(pull_repos.c.listed_at.is_not(None))
_MOST_DOWNLOADED = (func.coalesce(repos.c.downloads, 0).desc(), repos.c.key)


def fixable_repos(database: Store, allowed: Collection[str]) -> list[ScannedRepo]:
    """List the allowed repos that have a fix, the most downloaded first.

    `allowed` holds owners and repos in lower case.
    """
    has_fix = exists().where(_FIXABLE).correlate(repos)
    return _scanned(database, _named(allowed), _PUBLISHABLE, has_fix)


def unscanned(database: Store, allowed: Collection[str]) -> list[str]:
    """Return the allowed owners and repos of which the database has nothing."""
    with database.read() as connection:
        return [
            name
            for name in allowed
            if not connection.scalar(
                select(exists().where(or_(repos.c.owner_key == name, repos.c.key == name)))
            )
        ]


def named_repo(database: Store, typed: str) -> ScannedRepo:
    """Return the repo with this name or address today, or else formerly."""
    key = repo_key(name := parse_hub_target(typed).name)
    since_scan = repos.c.id.in_(select(pulls.c.repo_id).where(pulls.c.repo_key == key))
    for named in (repos.c.key == key, since_scan, func.lower(repos.c.former_name) == key):
        if found := _scanned(database, named):
            return found[0]
    raise TokmendError(f"{name} is not in the database; run `tokmend scan {name}` first")


def enter_repo(database: Store, info: RepoInfo) -> ScannedRepo:
    """Return the repo's row. One that was never scanned gets a row that says so."""
    # The stored revision is that of the last check, so it must stay.
    named = RepoOutcome(info=replace(info, revision=None), result=None)
    with database.write() as connection:
        last_scan = connection.scalar(select(func.max(scans.c.id))) or 0
        [row_id] = store_repos(connection, [named], last_scan, now())
    return _scanned(database, repos.c.id == row_id)[0]


def scan_status(database: Store, repo: ScannedRepo) -> tuple[Status, str | None]:
    with database.read() as connection:
        row = connection.execute(select(repos).where(repos.c.id == repo.id)).one()
    return Status(row.status), row.reason


def followed_repos(database: Store, closed_since: datetime) -> list[ScannedRepo]:
    """List repos with a pull request that is unfinished, may get a reply, or stops an owner."""
    unfinished = pulls.c.state.in_([PullState.PLANNED, PullState.SUBMITTING, PullState.OPEN])
    reasons = unfinished, pulls.c.closed_at > closed_since, pulls.c.opt_out == OptOut.OWNER
    return _scanned(database, repos.c.id.in_(select(pulls.c.repo_id).where(or_(*reasons))))


def repos_with_pulls(database: Store, owner: str) -> list[ScannedRepo]:
    opened = select(pulls.c.repo_id).where(pulls.c.number.is_not(None))
    return _scanned(database, repos.c.owner_key == owner, repos.c.id.in_(opened))


def never_listed(database: Store, among: Sequence[ScannedRepo]) -> list[ScannedRepo]:
    """Return those of a few hundred repos whose pull requests have never been listed."""
    query = _LISTED.where(pull_repos.c.repo_id.in_([repo.id for repo in among]))
    with database.read() as connection:
        listed = set(connection.scalars(query))
    return [repo for repo in among if repo.id not in listed]


def owners_with_pulls(database: Store, *, recovered: bool = False) -> set[str]:
    query = select(pulls.c.owner_key).distinct()
    with database.read() as connection:
        return set(connection.scalars(query.where(pulls.c.recovered) if recovered else query))


def unlisted_repos(database: Store, owner: str | None, first: int | None) -> list[ScannedRepo]:
    """Take the `first` likeliest to have a pull request of ours, and keep those never listed.

    Without an owner, they come from all owners.
    """
    has_fix = exists().where(_FIXABLE).correlate(repos)
    likely = select(repos.c.id).where(_PUBLISHABLE).order_by(has_fix.desc(), *_MOST_DOWNLOADED)
    if owner is not None:
        likely = likely.where(repos.c.owner_key == owner)
    among = repos.c.id.in_(likely.limit(first).correlate(None))
    return _scanned(database, among, repos.c.id.not_in(_LISTED))


def note_outsiders(database: Store, allowed: Collection[str], gate: str, reason: str) -> None:
    """Give this gate to the fixes of the repos that are not allowed."""
    outside = select(repos.c.id).where(~_named(allowed))
    stale = standings.c.repo_id.in_(outside), standings.c.gate.is_distinct_from(gate)
    decided = exists().where(standings.c.repo_id == repos.c.id, standings.c.rule == findings.c.rule)
    values = literal(gate), literal(reason), literal(now(), Timestamp)
    rows = select(repos.c.id, findings.c.rule, *values).join_from(repos, findings, _FIXABLE)
    rows = rows.where(~_named(allowed), _PUBLISHABLE, ~decided).distinct()
    columns = ["repo_id", "rule", "gate", "reason", "decided_at"]
    with database.write() as connection:
        change = standings.update().values(gate=gate, reason=reason, decided_at=now())
        connection.execute(change.where(*stale))
        connection.execute(standings.insert().from_select(columns, rows))


def last_seen(database: Store, ids: Collection[int]) -> dict[int, tuple[RepoInfo, bytes | None]]:
    """Return each repo as its last scan saw it, with that scan's manifest."""
    fields = "name", "hub_id", "revision", "private", "gated", "base_model", "base_relation"
    query = select(repos.c.id, manifests.c.manifest, *(repos.c[name] for name in fields))
    query = query.outerjoin_from(repos, manifests).where(repos.c.id.in_(ids))
    with database.read() as connection:
        return {
            row_id: (RepoInfo(**dict(zip(fields, values, strict=True))), manifest)
            for row_id, manifest, *values in connection.execute(query)
        }


def list_pulls(database: Store) -> list[dict[str, Any]]:
    """Return the rows of the view `pull_requests`, newest first, each with its replies."""
    shown = [field for field in _VIEW.c if field.name != "repo_key"]
    query = select(*shown).order_by(_VIEW.c.created_at.desc(), _VIEW.c.repo_key)
    said = select(pulls.c.url, pull_replies.c.author, pull_replies.c.text)
    said = said.join_from(pull_replies, pulls).order_by(pull_replies.c.position)
    replies: dict[str, list[str]] = {}
    with database.read() as connection:
        for url, author, text in connection.execute(said):
            replies.setdefault(url, []).append(f"{author}: {text}")
        rows = connection.execute(query)
        return [row._asdict() | {"replies": replies.get(row.url, [])} for row in rows]


def _named(allowed: Collection[str]) -> ColumnElement[bool]:
    return or_(repos.c.owner_key.in_(allowed), repos.c.key.in_(allowed))


def _scanned(database: Store, *conditions: ColumnElement[bool]) -> list[ScannedRepo]:
    described = "rule", "fix", "severity", "file", "accepted_reason"
    details = "pointer", "message", "help", "tokenizer"
    query = (
        select(*repos.c["id", "name", "hub_id", "left_out"], *findings.c[*described, *details])
        .outerjoin_from(repos, findings, _HAS_FIX)
        .where(*conditions)
        .order_by(*_MOST_DOWNLOADED, findings.c.rule, findings.c.file, findings.c.pointer)
    )
    found = []
    with database.read() as connection:
        for (row_id, name, hub_id, out), rows in groupby(
            connection.execute(query), lambda row: row[:4]
        ):
            fixes = tuple(
                Fixable(
                    row.rule,
                    FixLevel(row.fix),
                    Severity(row.severity),
                    row.file,
                    row.accepted_reason is not None,
                    tuple(row[-len(details) :]),
                )
                for row in rows
                if row.rule
            )
            found.append(
                ScannedRepo(id=row_id, name=name, hub_id=hub_id, fixes=fixes, is_left_out=bool(out))
            )
    return found
