"""Record a scan, batch by batch, so that it can stop anywhere and be resumed."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from typing import Self

from sqlalchemy import ColumnElement, Connection, exists, func, select

from tokmend import __version__
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.repos import KnownRepo, LeftOut, RepoOutcome, Viewer
from tokmend.store import drift
from tokmend.store.accepting import apply_acceptances, expire_acceptances
from tokmend.store.changes import store_changes
from tokmend.store.columns import batches, now
from tokmend.store.database import Store
from tokmend.store.finding_rows import store_findings
from tokmend.store.leaving import leave_out
from tokmend.store.repo_rows import hub_id, repo_key, store_repos
from tokmend.store.scan_counts import ScanSummary, summarise
from tokmend.store.schema import IS_COUNTED, manifests, repos, scan_repos, scans
from tokmend.store.sightings import SIGHTING_COLUMNS, why_out_of_reach

_BATCH = 500


class ScanRecorder:
    def __init__(self, database: Store, scan_id: int, checkpoint: str | None) -> None:
        self._database = database
        self.scan_id = scan_id
        # The crawler's own resume state.
        self.checkpoint = checkpoint
        self.viewer = Viewer()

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
        """Return the basis of each stored verdict, by lower-cased name."""
        columns = repos.c["key", "revision", "fingerprint", "status", *SIGHTING_COLUMNS]
        query = select(*columns, manifests.c.manifest).outerjoin_from(repos, manifests)
        with self._database.read() as connection:
            return {
                row.key: KnownRepo(
                    row.revision,
                    row.fingerprint or "",
                    row.manifest,
                    Status(row.status).is_verdict,
                    why_out_of_reach(row._asdict(), self.viewer),
                )
                for keys in batches(map(repo_key, names))
                for row in connection.execute(query.where(repos.c.key.in_(keys)))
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
        """Mark as gone what an owner's whole listing lacks and would have shown."""
        with self._database.write() as connection:
            missed = self._missed(connection, owner)
            ids = [row_id for row_id, name, hidden in missed if admits(name) and not hidden]
            count = 0
            for batch in batches(ids):
                among = repos.c.id.in_(batch)
                first = func.coalesce(repos.c.first_missed_scan, self.scan_id)
                miss = {"first_missed_scan": first, "last_missed_scan": self.scan_id}
                connection.execute(repos.update().where(among).values(miss))
                count += leave_out(connection, LeftOut.GONE, bool, self.scan_id, among)
            return count

    def out_of_reach(self, owner: str) -> dict[str, str]:
        """Return the repos that an owner's whole listing lacks and may be hiding, with why."""
        with self._database.read() as connection:
            missed = self._missed(connection, owner, IS_COUNTED)
        return {name: hidden for _, name, hidden in missed if hidden}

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

    def _missed(
        self, connection: Connection, owner: str, *among: ColumnElement[bool]
    ) -> list[tuple[int, str, str | None]]:
        """Return each unlisted repo's id and name, and why it may be out of reach."""
        was_seen = func.coalesce(repos.c.revision, repos.c.hub_id).is_not(None)
        query = select(*repos.c["id", "name", *SIGHTING_COLUMNS]).where(
            repos.c.owner_key == repo_key(owner),
            (repos.c.status != Status.NOT_FOUND) | was_seen | ~IS_COUNTED,
            ~repos.c.key.contains("@"),
            self._unreached(),
            *among,
        )
        return [
            (row.id, row.name, why_out_of_reach(row._asdict(), self.viewer))
            for row in connection.execute(query)
        ]

    def _reached(self) -> ColumnElement[bool]:
        return scan_repos.c.scan_id == self.scan_id

    def _unreached(self) -> ColumnElement[bool]:
        # If an overlapping run has finished this scan, its list of repos may be gone.
        running = exists().where(scans.c.id == self.scan_id, scans.c.finished_at.is_(None))
        return running & ~exists().where(self._reached(), scan_repos.c.repo_id == repos.c.id)

    def _update_scan(self, connection: Connection, **values: object) -> None:
        connection.execute(scans.update().where(scans.c.id == self.scan_id).values(values))

    def _store(self, connection: Connection, batch: list[RepoOutcome], moment: datetime) -> None:
        former_revisions = _revisions(connection, batch)
        ids = store_repos(connection, batch, self.scan_id, moment, self.viewer)
        outcomes = dict(zip(ids, batch, strict=True))
        self._note_reached(connection, outcomes)
        checked = {repo_id: outcome for repo_id, outcome in outcomes.items() if outcome.is_analysed}
        if checked:
            mains = (drift.main_tokenizer(outcome.tokenizers) for outcome in checked.values())
            drift.store_tokenizers(connection, filter(None, mains))
            store_findings(connection, checked, former_revisions, self.scan_id, moment)
            store_changes(connection, checked, self.scan_id, moment)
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


def _revisions(connection: Connection, batch: list[RepoOutcome]) -> dict[int, str | None]:
    """Return the stored commit of each analysed repo, by row. One that is renamed may be missed."""
    keys = [repo_key(outcome.info.name) for outcome in batch if outcome.is_analysed]
    query = select(repos.c.id, repos.c.revision).where(repos.c.key.in_(keys))
    return {row.id: row.revision for row in connection.execute(query)} if keys else {}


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
