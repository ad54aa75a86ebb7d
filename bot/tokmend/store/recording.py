"""Record a scan, batch by batch, so that it can stop anywhere and be resumed."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Self

from sqlalchemy import ColumnElement, Connection, exists, select

from tokmend import __version__
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.repos import KnownRepo, LeftOut, RepoOutcome
from tokmend.store import drift
from tokmend.store.accepting import apply_acceptances, expire_acceptances
from tokmend.store.columns import batches, now
from tokmend.store.database import Store
from tokmend.store.finding_rows import store_findings
from tokmend.store.leaving import leave_out
from tokmend.store.repo_rows import hub_id, repo_key, store_repos
from tokmend.store.scan_counts import ScanSummary, summarise
from tokmend.store.schema import IS_COUNTED, manifests, repos, scan_repos, scans

_BATCH = 500


class ScanRecorder:
    def __init__(self, database: Store, scan_id: int, checkpoint: str | None) -> None:
        self._database = database
        self.scan_id = scan_id
        # The crawler's own resume state.
        self.checkpoint = checkpoint

    @classmethod
    def start(cls, database: Store, targets: str, loaders: Sequence[str] | None = None) -> Self:
        """Resume the unfinished scan of the same targets, or begin a new one."""
        same = scans.c.targets == targets
        with database.write() as connection:
            unfinished = select(scans).where(same, scans.c.finished_at.is_(None))
            if row := connection.execute(unfinished.order_by(scans.c.id.desc())).first():
                connection.execute(scans.update().where(scans.c.id == row.id), {"loaders": loaders})
                return cls(database, row.id, row.checkpoint)
            earlier = scan_repos.c.scan_id.in_(select(scans.c.id).where(same))
            connection.execute(scan_repos.delete().where(earlier))
            new = scans.insert().values(
                targets=targets, version=__version__, started_at=now(), loaders=loaders
            )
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

    def mark_missing(self, owner: str, admits: Callable[[str], bool] = bool) -> int:
        """After an owner's whole listing: the admitted repos that this scan missed are gone."""
        with self._database.write() as connection:
            return leave_out(connection, LeftOut.GONE, admits, self.scan_id, *self._missed(owner))

    def missed_private(self, owner: str) -> list[str]:
        """The owner's stored private repos that this scan has not reached."""
        query = select(repos.c.name).where(IS_COUNTED, repos.c.private, *self._missed(owner))
        with self._database.read() as connection:
            return list(connection.scalars(query))

    def mark_excluded(self, excludes: Callable[[str], bool]) -> int:
        """Leave out the stored repos that this scan would have covered, but for `exclude`."""
        with self._database.write() as connection:
            unreached = self._unreached()
            return leave_out(connection, LeftOut.EXCLUDED, excludes, self.scan_id, unreached)

    def finish(self, complete: bool) -> ScanSummary:
        """Sum the scan up. An incomplete one stays open, for the next run to resume."""
        with self._database.write() as connection:
            drift.compare_with_bases(connection)
            expire_acceptances(connection, self.scan_id, now())
            if complete:
                self._update_scan(connection, finished_at=now(), checkpoint=None)
            return summarise(connection, self.scan_id, complete)

    def _missed(self, owner: str) -> tuple[ColumnElement[bool], ...]:
        return (
            repos.c.owner_key == repo_key(owner),
            repos.c.status != Status.NOT_FOUND,
            ~repos.c.key.contains("@"),
            self._unreached(),
        )

    def _reached(self) -> ColumnElement[bool]:
        return scan_repos.c.scan_id == self.scan_id

    def _unreached(self) -> ColumnElement[bool]:
        # If an overlapping run has finished this scan, its list of repos may be gone.
        running = exists().where(scans.c.id == self.scan_id, scans.c.finished_at.is_(None))
        return running & ~exists().where(self._reached(), scan_repos.c.repo_id == repos.c.id)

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
        acceptances = {repo_id: outcome.acceptances for repo_id, outcome in outcomes.items()}
        apply_acceptances(connection, acceptances, self.scan_id, moment)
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
