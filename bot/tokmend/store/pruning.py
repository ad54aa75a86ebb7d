"""Forget old scans, and repos that are gone or excluded."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, Select, func, select

from tokmend.core.repos import LeftOut
from tokmend.store.change_tables import change_history
from tokmend.store.database import Store
from tokmend.store.pull_tables import pulls
from tokmend.store.repo_rows import NOT_CHECKED_YET
from tokmend.store.schema import (
    findings,
    repo_history,
    repos,
    scan_repos,
    scans,
    tokenizer_comparisons,
    tokenizers,
)
from tokmend.store.upgrading import declared_schema

# One listing may have been incomplete, and one 404 a mistake.
_MISSED_TWICE = func.coalesce(repos.c.last_missed_scan - repos.c.first_missed_scan, 0) != 0
_FORGETTABLE = (repos.c.left_out != LeftOut.GONE) | (repos.c.left_out.is_not(None) & _MISSED_TWICE)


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
        connection.execute(change_history.delete().where(change_history.c.scan <= last))
        old = select(scans.c.id).where(scans.c.id <= last, scans.c.finished_at.is_not(None))
        connection.execute(scan_repos.delete().where(scan_repos.c.scan_id.in_(old)))
        _drop_unused_tokenizers(connection)
        return connection.execute(scans.delete().where(scans.c.id.in_(old))).rowcount


def prune_repos(database: Store) -> int:
    """Forget the repos that are excluded, or that two scans found gone. Returns how many went.

    One that had a pull request keeps that record and its name, because a decline is final.
    """
    left_out = select(repos.c.id).where(_FORGETTABLE)
    unknown = dict.fromkeys(("revision", "fingerprint", "skipped", "tokenizer_id"))
    with database.write() as connection:
        _drop_all_but_pulls(connection, left_out)
        without_pulls = repos.c.id.not_in(select(pulls.c.repo_id))
        count = connection.execute(repos.delete().where(_FORGETTABLE, without_pulls)).rowcount
        remembered = repos.update().where(_FORGETTABLE, repos.c.left_out != LeftOut.FORGOTTEN)
        count += connection.execute(
            remembered.values(left_out=LeftOut.FORGOTTEN, **unknown)
        ).rowcount
        _drop_unused_tokenizers(connection)
        return count


def count_gone(database: Store) -> int:
    with database.read() as connection:
        return connection.scalar(select(func.count()).where(repos.c.left_out == LeftOut.GONE)) or 0


def forget_unscanned(database: Store, ids: Collection[int]) -> None:
    """Forget those of these repos that no scan has reached and that have no pull request."""
    unscanned = repos.c.id.in_(ids), repos.c.reason == NOT_CHECKED_YET
    unused = *unscanned, repos.c.id.not_in(select(pulls.c.repo_id))
    with database.write() as connection:
        _drop_all_but_pulls(connection, select(repos.c.id).where(*unused))
        connection.execute(repos.delete().where(*unused))


def _drop_all_but_pulls(connection: Connection, repo_ids: Select[Any]) -> None:
    for table in declared_schema().sorted_tables:
        if "repo_id" in table.c and table is not pulls:
            connection.execute(table.delete().where(table.c.repo_id.in_(repo_ids)))


def _drop_unused_tokenizers(connection: Connection) -> None:
    in_use = select(repos.c.tokenizer_id).where(repos.c.tokenizer_id.is_not(None))
    for column in (tokenizers.c.id, *tokenizer_comparisons.primary_key):
        connection.execute(column.table.delete().where(column.not_in(in_use)))
