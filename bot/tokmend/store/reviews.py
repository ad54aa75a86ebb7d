"""Keep what tokmend has read, judged and commented on among other people's pull requests."""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, exists, func, or_, select

from tokmend.core.changes import ChangeResult
from tokmend.core.findings import Severity
from tokmend.core.repos import RepoInfo
from tokmend.store.pull_records import OptOut, ScannedRepo, Stop, owner_of
from tokmend.store.repo_rows import repo_key
from tokmend.store.review_tables import reviewed_pulls

_ROW = reviewed_pulls.c
_Repo = RepoInfo | ScannedRepo


class Verdict(StrEnum):
    # It introduces an error or a warning.
    HARMFUL = "harmful"
    HARMLESS = "harmless"
    # It touches no file that tokmend reads.
    UNRELATED = "unrelated"
    NOT_CHECKED = "not-checked"


class ReviewRecord(Struct, frozen=True, kw_only=True):
    number: int
    # open, merged or closed.
    state: str
    closed_at: datetime | None = None
    comment_id: str | None = None
    # Set from just before a comment is sent until it is known whether it arrived.
    sending_since: datetime | None = None
    # None if only its replies were read. It holds for this commit, and these rules and settings.
    verdict: Verdict | None = None
    head: str | None = None
    fingerprint: str | None = None
    result: Any = None
    # Of what a comment would say; empty if there is nothing to say.
    digest: str | None = None

    def result_for(self, head: str | None, fingerprint: str) -> ChangeResult | None:
        """Return the stored result if it still holds. Another release's has another fingerprint."""
        is_settled = self.verdict not in (None, Verdict.NOT_CHECKED)
        if is_settled and (self.head, self.fingerprint) == (head, fingerprint):
            return msgspec.convert(self.result, ChangeResult)
        return None


class ReviewStore:
    """One transaction's view. Each write sets only its own columns, since runs may overlap."""

    def __init__(self, connection: Connection, now: datetime) -> None:
        self._connection = connection
        self._now = now

    def of_repo(self, repo: _Repo) -> dict[int, ReviewRecord]:
        query = select(*_ROW[ReviewRecord.__struct_fields__]).where(_of_repo(repo))
        rows = self._connection.execute(query)
        return {
            row.number: msgspec.convert(row, ReviewRecord, from_attributes=True) for row in rows
        }

    def note_thread(self, repo: _Repo, number: int, **seen: Any) -> None:
        """Store what the Hub shows of a pull request. This makes its row."""
        seen |= {"repo": repo.name, "owner_key": owner_of(repo.name)}
        if not self.update(repo, number, **seen):
            key = {"repo_ref": _reference(repo), "number": number}
            self._connection.execute(reviewed_pulls.insert().values(key | seen))

    def note_verdict(
        self, repo: _Repo, number: int, verdict: Verdict, result: ChangeResult, **basis: Any
    ) -> None:
        serious = [finding for finding in result.findings if finding.severity >= Severity.WARNING]
        if verdict is not Verdict.HARMFUL:
            serious = []
        self.update(
            repo,
            number,
            verdict=verdict,
            reason=result.reason,
            severity=max((finding.severity for finding in serious), default=None),
            rules=sorted({finding.rule for finding in serious}),
            head=result.revision,
            result=msgspec.to_builtins(result),
            reviewed_at=self._now,
            **basis,
        )

    def update(self, repo: _Repo, number: int, /, **values: Any) -> bool:
        change = reviewed_pulls.update().where(_of_repo(repo), _ROW.number == number)
        return self._connection.execute(change.values(values)).rowcount > 0

    def stops(self, repo: _Repo) -> list[Stop]:
        query = select(_ROW.opt_out, _ROW.url).where(_of_repo(repo), _ROW.opt_out.is_not(None))
        return [Stop(OptOut(row.opt_out), row.url) for row in self._connection.execute(query)]

    def stopped_repos(self) -> set[str]:
        """Return the Hub id, or else the lower-case name, of each repo with a request to stop."""
        return set(self._connection.scalars(select(_ROW.repo_ref).where(_ROW.opt_out.is_not(None))))

    def owner_opted_out(self, owner: str) -> bool:
        asked = exists().where(_ROW.owner_key == owner, _ROW.opt_out == OptOut.OWNER)
        return bool(self._connection.scalar(select(asked)))

    def comments_in_last_day(self) -> int:
        """Count the new comments of 24 hours, with those whose outcome is unknown."""
        since = self._now - timedelta(days=1)
        recent = or_(_ROW.commented_at > since, _ROW.sending_since > since)
        return self._connection.scalar(select(func.count()).where(recent)) or 0


def _reference(repo: _Repo) -> str:
    return repo.hub_id or repo_key(repo.name)


def _of_repo(repo: _Repo) -> ColumnElement[bool]:
    return _ROW.repo_ref == _reference(repo)
