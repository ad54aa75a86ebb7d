"""Pull requests in the database: their records, the counts behind the caps, and the write log."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, exists, func, or_, select

from tokmend.core.repos import RepoInfo
from tokmend.store.database import Store
from tokmend.store.pull_records import (
    History,
    OptOut,
    Pull,
    PullState,
    Reply,
    ScannedRepo,
    Usage,
    owner_of,
)
from tokmend.store.pull_tables import hub_writes, pull_replies, pull_repos, pulls
from tokmend.store.repo_rows import repo_key
from tokmend.store.reviews import ReviewStore
from tokmend.store.schema import repos
from tokmend.store.standings import Decisions, link_pull, note_decisions

_FIELDS = [pulls.c[name] for name in Pull.__struct_fields__]


class PullStore:
    """One transaction. In a writing one, what it reads holds until it commits."""

    def __init__(self, connection: Connection, now: datetime) -> None:
        self._connection = connection
        self._now = now
        self.reviews = ReviewStore(connection, now)

    def pulls(self, repo: ScannedRepo) -> list[Pull]:
        """Return the repo's records, the oldest first."""
        query = select(*_FIELDS).where(_of_repo(repo)).order_by(pulls.c.created_at, pulls.c.id)
        rows = self._connection.execute(query)
        return [msgspec.convert(row, Pull, from_attributes=True) for row in rows]

    def history(self, repo: ScannedRepo) -> History:
        owner = owner_of(repo.name)
        asked = exists().where(_of_owner(owner), pulls.c.opt_out == OptOut.OWNER)
        opted_out = bool(self._connection.scalar(select(asked)))
        opted_out = opted_out or self.reviews.owner_opted_out(owner)
        return History(self.pulls(repo), opted_out, self._usage(owner), self.reviews.stops(repo))

    def scanned_or_blank(self, info: RepoInfo) -> ScannedRepo:
        """Return the repo with its row's id or, if it has no row, an id that matches nothing."""
        same = repos.c.hub_id == info.hub_id if info.hub_id else repos.c.key == repo_key(info.name)
        row_id = self._connection.scalar(select(repos.c.id).where(same).limit(1))
        return ScannedRepo(id=row_id or 0, name=info.name, hub_id=info.hub_id)

    def repos_with_pulls(self) -> set[int | str]:
        """Return the ids and lower-case names of the repos that have a history."""
        rows = self._connection.execute(select(pulls.c.repo_id, pulls.c.repo_key))
        return {value for row in rows for value in row} | self.reviews.stopped_repos()

    def _usage(self, owner: str) -> Usage:
        landed = or_(pulls.c.number.is_not(None), pulls.c.state == PullState.SUBMITTING)
        recent = pulls.c.created_at > self._now - timedelta(days=1)
        by_state = select(pulls.c.state, func.count()).where(_of_owner(owner))
        rows = self._connection.execute(by_state.group_by(pulls.c.state))
        states = Counter(dict(rows.all()))
        unmarked = select(pulls.c.url).where(pulls.c.state == PullState.OPEN, ~pulls.c.marked)
        opened = self._connection.scalar(select(func.count()).where(landed, recent)) or 0
        return Usage(
            unmarked=self._connection.scalar(unmarked.limit(1)),
            last_day=opened + self.reviews.comments_in_last_day(),
            open=states[PullState.OPEN] + states[PullState.SUBMITTING],
            merged=states[PullState.MERGED],
            declined=states[PullState.DECLINED],
        )

    def begin_submission(self, repo: ScannedRepo, pull: Pull) -> Pull:
        """Store the attempt, in place of an earlier one that came to nothing."""
        void = pulls.c.state.in_([PullState.PLANNED, PullState.DROPPED])
        alike = pulls.c.number.is_(None), pulls.c.request == pull.request
        earlier = select(pulls.c.id).where(_of_repo(repo), void, *alike)
        if (row_id := self._connection.scalar(earlier.limit(1))) is None:
            return self._insert(repo, pull)
        values = self._values(pull) | _place(repo)
        self._connection.execute(pulls.update().where(pulls.c.id == row_id).values(values))
        return msgspec.structs.replace(pull, id=row_id)

    def advance(self, repo: ScannedRepo, before: Pull | None, after: Pull) -> bool:
        """Store a change, unless another publisher has changed the record since it was read."""
        if before is None:
            unplaced = pulls.c.number.is_(None)
            same = (pulls.c.nonce == after.nonce, or_(unplaced, pulls.c.number == after.number))
            if self._connection.scalar(select(exists().where(_of_repo(repo), *same))):
                return False
            return self._adopt(repo, after) or bool(self._insert(repo, after))
        unchanged = pulls.update().where(
            pulls.c.id == before.id, pulls.c.state == before.state, pulls.c.nonce == before.nonce
        )
        values = self._values(after)
        # The claim to add a commit is another publisher's to keep or give up.
        del values["amending_since"]
        changed = self._connection.execute(unchanged.values(values)).rowcount > 0
        if changed:
            link_pull(self._connection, repo.id, after)
        return changed

    def set_amending(self, pull: Pull, since: datetime | None) -> None:
        claim = pulls.update().where(pulls.c.id == pull.id).values(amending_since=since)
        self._connection.execute(claim)

    def add_replies(self, pull: Pull, replies: Sequence[Reply]) -> list[Reply]:
        """Store the replies that are new, and return them."""
        stored = select(pull_replies.c.position).where(pull_replies.c.pull_id == pull.id)
        known = set(self._connection.scalars(stored)) if replies else set()
        if new := [reply for reply in replies if reply.position not in known]:
            rows = [{"pull_id": pull.id, **msgspec.structs.asdict(reply)} for reply in new]
            self._connection.execute(pull_replies.insert(), rows)
        return new

    def mark_listed(self, repo: ScannedRepo) -> None:
        self._note(repo.id, listed_at=self._now)

    def note_standings(self, decisions: Decisions) -> None:
        note_decisions(self._connection, decisions, self._now)

    def note_decision(self, repo_id: int, gate: str | None, reason: str | None) -> None:
        self._note(repo_id, gate=gate, reason=reason, decided_at=self._now)

    def last_hold(self, repo: ScannedRepo) -> tuple[str, str, datetime] | None:
        """Return the gate, the reason and the time, if the repo was last held back."""
        row = self._connection.execute(
            select(pull_repos).where(pull_repos.c.repo_id == repo.id)
        ).first()
        return (row.gate, row.reason, row.decided_at) if row and row.gate else None

    def log_write(
        self, account: str, repo: str, action: str, outcome: str, number: int | None, detail: str
    ) -> None:
        entry = {"account": account, "repo": repo, "action": action, "outcome": outcome}
        self._connection.execute(
            hub_writes.insert().values(at=self._now, number=number, detail=detail, **entry)
        )

    def _adopt(self, repo: ScannedRepo, pull: Pull) -> bool:
        """Move a renamed repo's records to the new row that it gets where the Hub gives no ids."""
        anonymous = select(repos.c.id).where(repos.c.hub_id.is_(None))
        same = pulls.update().where(
            pulls.c.nonce == pull.nonce,
            pulls.c.number == pull.number,
            pulls.c.basis == pull.basis,
            pulls.c.basis != "",
            pulls.c.repo_id.in_(anonymous),
        )
        values = self._values(msgspec.structs.replace(pull, recovered=False)) | _place(repo)
        for row_id in self._connection.scalars(same.values(values).returning(pulls.c.id)).all():
            link_pull(self._connection, repo.id, msgspec.structs.replace(pull, id=row_id))
            return True
        return False

    def _note(self, repo_id: int, **values: Any) -> None:
        change = pull_repos.update().where(pull_repos.c.repo_id == repo_id).values(values)
        if not self._connection.execute(change).rowcount:
            self._connection.execute(pull_repos.insert().values(repo_id=repo_id, **values))

    def _insert(self, repo: ScannedRepo, pull: Pull) -> Pull:
        new = pulls.insert().values(self._values(pull) | _place(repo)).returning(pulls.c.id)
        stored = msgspec.structs.replace(pull, id=self._connection.execute(new).scalar_one())
        link_pull(self._connection, repo.id, stored)
        return stored

    def _values(self, pull: Pull) -> dict[str, Any]:
        values = msgspec.structs.asdict(pull)
        del values["id"]
        return values | {"options": msgspec.to_builtins(pull.options), "updated_at": self._now}


@contextmanager
def open_pull_store(database: Store, now: datetime, *, write: bool = False) -> Iterator[PullStore]:
    with database.write() if write else database.read() as connection:
        yield PullStore(connection, now)


def _place(repo: ScannedRepo) -> dict[str, Any]:
    return {"repo_id": repo.id, "repo_key": repo_key(repo.name), "owner_key": owner_of(repo.name)}


def _of_repo(repo: ScannedRepo) -> ColumnElement[bool]:
    """Match a repo's pull requests.

    Where the Hub gives no ids, a renamed repo can have a second row, known only by name.
    """
    anonymous = select(repos.c.id).where(repos.c.id == pulls.c.repo_id, repos.c.hub_id.is_(None))
    namesake = (pulls.c.repo_key == repo_key(repo.name)) & anonymous.exists()
    return or_(pulls.c.repo_id == repo.id, namesake)


def _of_owner(owner: str) -> ColumnElement[bool]:
    """Match an owner's pull requests. A repo that has moved counts for both owners."""
    moved = select(repos.c.id).where(repos.c.id == pulls.c.repo_id, repos.c.owner_key == owner)
    return or_(pulls.c.owner_key == owner, moved.exists())
