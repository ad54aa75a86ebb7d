"""The changes that scans saw in tokenizers, and the versions against which they are judged."""

from datetime import datetime
from typing import Any

from msgspec.structs import asdict
from sqlalchemy import Connection, Select, select

from tokmend.core.changes import IDS_CHANGED
from tokmend.core.repos import RepoInfo, RepoOutcome
from tokmend.store.change_tables import change_history, trusted_versions
from tokmend.store.database import Store
from tokmend.store.filters import Condition
from tokmend.store.pull_records import PullState
from tokmend.store.pull_tables import pulls
from tokmend.store.repo_rows import hub_id
from tokmend.store.schema import findings, manifests, repos


class ChangeRecords:
    """What a scan needs to know of the past in order to judge a change."""

    def __init__(self, database: Store) -> None:
        self._database = database
        with database.read() as connection:
            self._is_first_scan = connection.scalar(select(repos.c.id).limit(1)) is None

    def trusted(self) -> dict[str, bytes]:
        """Return the stored versions, by the repo's name in lower case."""
        query = select(repos.c.key, trusted_versions.c.versions).join_from(trusted_versions, repos)
        with self._database.read() as connection:
            return {row.key: row.versions for row in connection.execute(query)}

    def under_former_name(self, info: RepoInfo) -> tuple[str, str | None, bytes | None] | None:
        """Find the stored key, commit and manifest of a repo that has been renamed since."""
        if self._is_first_scan or not (identity := hub_id(info)):
            return None
        query = select(repos.c.key, repos.c.revision, manifests.c.manifest)
        query = query.outerjoin_from(repos, manifests).where(repos.c.hub_id == identity)
        with self._database.read() as connection:
            row = connection.execute(query).first()
        return (row.key, row.revision, row.manifest) if row else None

    def recent_pulls(self, key: str) -> list[int]:
        """List the numbers of our pull requests that may have been merged since the last scan."""
        just_merged = (pulls.c.state == PullState.MERGED) & (
            pulls.c.updated_at >= repos.c.checked_at
        )
        query = select(pulls.c.number).join_from(pulls, repos).order_by(pulls.c.number)
        query = query.where(repos.c.key == key, pulls.c.number.is_not(None))
        with self._database.read() as connection:
            unsettled = query.where((pulls.c.state == PullState.OPEN) | just_merged)
            return list(connection.scalars(unsettled))


def store_changes(
    connection: Connection, checked: dict[int, RepoOutcome], scan: int, moment: datetime
) -> None:
    """Store what a scan found in the repos that it analysed. Call this after their findings."""
    connection.execute(trusted_versions.delete().where(trusted_versions.c.repo_id.in_(checked)))
    for repo_id, outcome in checked.items():
        if outcome.trusted:
            row = {"repo_id": repo_id, "versions": outcome.trusted}
            connection.execute(trusted_versions.insert(), row)
        for change in outcome.changes:
            identity = {"repo_id": repo_id} | asdict(change)
            # Two scans that overlap see the same change.
            if connection.execute(change_history.select().filter_by(**identity)).first():
                continue
            cured = _cured_rules(connection, repo_id, change.folder, scan)
            seen = {"scan": scan, "seen_at": moment, "cured": cured}
            connection.execute(change_history.insert(), identity | seen)


def _cured_rules(connection: Connection, repo_id: int, folder: str, scan: int) -> list[str]:
    query = select(findings.c.rule, findings.c.file).where(
        findings.c.repo_id == repo_id,
        findings.c.resolved_scan == scan,
        findings.c.rule != IDS_CHANGED,
    )
    resolved = connection.execute(query)
    return sorted({row.rule for row in resolved if row.file.rpartition("/")[0] == folder})


def select_changes(*conditions: Condition) -> Select[Any]:
    """Select the changes in some repos, the latest first."""
    columns = (column for column in change_history.c if column.name not in ("id", "repo_id"))
    query = select(repos.c.name.label("repo"), *columns).join_from(change_history, repos)
    return query.where(*conditions).order_by(change_history.c.id.desc())
