"""Record a scan, batch by batch, so that it can stop anywhere and be resumed."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Self

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Select, exists, func, literal, select

from tokmend import __version__
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Severity, Status
from tokmend.core.repos import KnownRepo, RepoOutcome
from tokmend.store import drift
from tokmend.store.columns import Timestamp, batches, now
from tokmend.store.database import Store
from tokmend.store.finding_rows import store_findings
from tokmend.store.repo_rows import hub_id, repo_key, store_repos
from tokmend.store.schema import (
    findings,
    manifests,
    repo_history,
    repos,
    scan_repos,
    scans,
    tokenizer_comparisons,
    tokenizers,
)

_BATCH = 500
_MISSING = "no longer in its owner's listing: deleted, moved or made private"


class ScanSummary(Struct, frozen=True, kw_only=True):
    """A scan so far, the runs that it resumed included."""

    scan_id: int
    complete: bool
    # The repos that the scan reached. Both dictionaries have every key.
    statuses: dict[Status, int]
    # The current findings of those repos.
    severities: dict[Severity, int]
    # Repos whose stored result stood.
    unchanged: int
    new: int
    resolved: int

    @property
    def repos(self) -> int:
        return sum(self.statuses.values())

    @property
    def not_checked(self) -> int:
        return sum(count for status, count in self.statuses.items() if not status.is_verdict)


class ScanRecorder:
    def __init__(self, database: Store, scan_id: int, checkpoint: str | None) -> None:
        self._database = database
        self.scan_id = scan_id
        # The crawler's own resume state.
        self.checkpoint = checkpoint

    @classmethod
    def start(cls, database: Store, targets: str) -> Self:
        """Resume the unfinished scan of the same targets, or begin a new one."""
        same = scans.c.targets == targets
        with database.write() as connection:
            unfinished = select(scans).where(same, scans.c.finished_at.is_(None))
            if row := connection.execute(unfinished.order_by(scans.c.id.desc())).first():
                return cls(database, row.id, row.checkpoint)
            earlier = scan_repos.c.scan_id.in_(select(scans.c.id).where(same))
            connection.execute(scan_repos.delete().where(earlier))
            new = scans.insert().values(targets=targets, version=__version__, started_at=now())
            return cls(database, connection.execute(new.returning(scans.c.id)).scalar_one(), None)

    def known(self, names: Sequence[str]) -> dict[str, KnownRepo]:
        """The basis of each stored verdict, by lower-cased name."""
        query = select(
            repos.c.key, repos.c.revision, repos.c.fingerprint, manifests.c.manifest, repos.c.status
        ).outerjoin_from(repos, manifests)
        with self._database.read() as connection:
            return {
                key: KnownRepo(revision, fingerprint or "", manifest, Status(status).is_verdict)
                for keys in batches(map(repo_key, names))
                for key, revision, fingerprint, manifest, status in connection.execute(
                    query.where(repos.c.key.in_(keys))
                )
            }

    def record(self, outcomes: Sequence[RepoOutcome], checkpoint: str | None = None) -> None:
        """Store the outcomes and the checkpoint, all or nothing. None keeps the last checkpoint."""
        with self._database.write() as connection:
            if not connection.scalar(select(exists().where(scans.c.id == self.scan_id))):
                raise TokmendError(f"scan {self.scan_id} was pruned while it ran; scan again")
            for batch in _distinct_batches(outcomes):
                self._store(connection, batch, now())
            if checkpoint is not None:
                self._update_scan(connection, checkpoint=checkpoint)
        if checkpoint is not None:
            self.checkpoint = checkpoint

    def mark_missing(self, owner: str) -> int:
        """After an owner's whole listing: its repos that this scan did not see are not found."""
        gone = (
            repos.c.owner_key == repo_key(owner),
            repos.c.status != Status.NOT_FOUND,
            ~repos.c.key.contains("@"),
            ~exists().where(self._reached(), scan_repos.c.repo_id == repos.c.id),
            # If an overlapping run has finished this scan, its list of repos may be gone.
            exists().where(scans.c.id == self.scan_id, scans.c.finished_at.is_(None)),
        )
        change = {"status": Status.NOT_FOUND.value, "reason": _MISSING}
        entry: dict[str, ColumnElement[Any]] = {
            "repo_id": repos.c.id,
            "scan": literal(self.scan_id),
            "seen_at": literal(now(), Timestamp),
            "name": repos.c.name,
            "revision": repos.c.revision,
        } | {column: literal(value) for column, value in change.items()}
        with self._database.write() as connection:
            entries = select(*entry.values()).where(*gone)
            connection.execute(repo_history.insert().from_select(list(entry), entries))
            return connection.execute(repos.update().where(*gone).values(change)).rowcount

    def finish(self, complete: bool) -> ScanSummary:
        """Sum the scan up. An incomplete one stays open, for the next run to resume."""
        with self._database.write() as connection:
            drift.compare_with_bases(connection)
            if complete:
                self._update_scan(connection, finished_at=now(), checkpoint=None)
            return self._summary(connection, complete)

    def _reached(self) -> ColumnElement[bool]:
        return scan_repos.c.scan_id == self.scan_id

    def _update_scan(self, connection: Connection, **values: object) -> None:
        connection.execute(scans.update().where(scans.c.id == self.scan_id).values(values))

    def _store(self, connection: Connection, batch: list[RepoOutcome], moment: datetime) -> None:
        ids = store_repos(connection, batch, self.scan_id, moment)
        outcomes = dict(zip(ids, batch, strict=True))
        self._note_reached(connection, outcomes)
        checked = {
            repo_id: outcome
            for repo_id, outcome in outcomes.items()
            if outcome.result and outcome.result.status.is_verdict
        }
        if checked:
            mains = (drift.main_tokenizer(outcome.tokenizers) for outcome in checked.values())
            drift.store_tokenizers(connection, filter(None, mains))
            store_findings(connection, checked, self.scan_id, moment)
        # A manifest belongs to the stored revision, which a failed attempt leaves as it is.
        standing = {key: one for key, one in outcomes.items() if one.manifest and not one.result}
        _store_manifests(connection, checked | standing)

    def _note_reached(self, connection: Connection, outcomes: dict[int, RepoOutcome]) -> None:
        among = scan_repos.c.repo_id.in_(outcomes)
        seen = set(connection.scalars(select(scan_repos.c.repo_id).where(self._reached(), among)))
        rows = [
            {"scan_id": self.scan_id, "repo_id": repo_id, "unchanged": outcome.result is None}
            for repo_id, outcome in outcomes.items()
            if repo_id not in seen
        ]
        if rows:
            connection.execute(scan_repos.insert(), rows)

    def _summary(self, connection: Connection, complete: bool) -> ScanSummary:
        reached = select(scan_repos.c.repo_id).where(self._reached())
        statuses = _count_each(connection, select(repos.c.status).where(repos.c.id.in_(reached)))
        severities = _count_each(
            connection,
            select(findings.c.severity).where(
                findings.c.repo_id.in_(reached), findings.c.resolved_scan.is_(None)
            ),
        )

        def count(*conditions: ColumnElement[bool]) -> int:
            return connection.execute(select(func.count()).where(*conditions)).scalar_one()

        return ScanSummary(
            scan_id=self.scan_id,
            complete=complete,
            statuses={status: statuses.get(status, 0) for status in Status},
            severities={severity: severities.get(severity, 0) for severity in Severity},
            unchanged=count(self._reached(), scan_repos.c.unchanged),
            new=count(findings.c.first_scan == self.scan_id),
            resolved=count(findings.c.resolved_scan == self.scan_id),
        )


def _count_each(connection: Connection, query: Select[Any]) -> dict[str, int]:
    counts = query.add_columns(func.count()).group_by(*query.selected_columns)
    return {row[0]: row[1] for row in connection.execute(counts)}


def _distinct_batches(outcomes: Sequence[RepoOutcome]) -> Iterator[list[RepoOutcome]]:
    """Short runs, in order, in which no repo comes twice."""
    batch: list[RepoOutcome] = []
    seen: set[str] = set()
    for outcome in outcomes:
        marks = set(filter(None, (repo_key(outcome.info.name), hub_id(outcome.info))))
        if len(batch) == _BATCH or marks & seen:
            yield batch
            batch, seen = [], set()
        batch.append(outcome)
        seen |= marks
    if batch:
        yield batch


def _store_manifests(connection: Connection, outcomes: dict[int, RepoOutcome]) -> None:
    if outcomes:
        connection.execute(manifests.delete().where(manifests.c.repo_id.in_(outcomes)))
    rows = [
        {"repo_id": repo_id, "manifest": outcome.manifest}
        for repo_id, outcome in outcomes.items()
        if outcome.manifest is not None
    ]
    if rows:
        connection.execute(manifests.insert(), rows)


def prune_scans(database: Store, keep: int) -> int:
    """Forget all but the latest `keep` scans, with their history and the findings they resolved.

    Current findings, repos, pull requests and unfinished scans stay. Returns how many went.
    """
    with database.write() as connection:
        newest_first = select(scans.c.id).order_by(scans.c.id.desc())
        last = connection.scalar(newest_first.offset(min(keep, 2**31 - 1)).limit(1))
        if last is None:
            return 0
        connection.execute(findings.delete().where(findings.c.resolved_scan <= last))
        connection.execute(repo_history.delete().where(repo_history.c.scan <= last))
        old = select(scans.c.id).where(scans.c.id <= last, scans.c.finished_at.is_not(None))
        connection.execute(scan_repos.delete().where(scan_repos.c.scan_id.in_(old)))
        in_use = select(repos.c.tokenizer_id).where(repos.c.tokenizer_id.is_not(None))
        for column in (tokenizers.c.id, *tokenizer_comparisons.primary_key):
            connection.execute(column.table.delete().where(column.not_in(in_use)))
        return connection.execute(scans.delete().where(scans.c.id.in_(old))).rowcount
