"""Query, report on and prune what scans have stored."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack, overload

from msgspec import Struct
from msgspec.structs import replace

from tokmend.core.arguments import StrPath, choose, option
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.settings.loading import load_settings as load_settings
from tokmend.settings.model import Settings
from tokmend.store import coverage, queries
from tokmend.store.database import open_database
from tokmend.store.details import RepoDetails, repo_details
from tokmend.store.file_cache import FileCache
from tokmend.store.filters import STANDINGS, FindingFilter, Names, Since, When
from tokmend.store.groups import Group, group_findings
from tokmend.store.pruning import count_gone, prune_repos, prune_scans
from tokmend.store.queries import StoredFinding
from tokmend.store.readonly import Result, run_query


class Filters(TypedDict, total=False):
    """The filters of `tokmend findings`. Each that is `Names` takes one value or several."""

    owner: Names
    repo: Names
    team: Names
    rule: Names
    severity: Names
    fix: Names
    runtime: Names
    tokenizer: Names
    standing: Names
    fixable: bool
    accepted: bool
    new_since: When | None
    resolved_since: When | None


class PruneResult(Struct, frozen=True):
    # How many were forgotten; None if that was not asked for.
    scans: int | None
    repos: int | None
    freed_bytes: int
    # Gone repos that stay until a second scan has found them missing.
    waiting: int = 0


class Database:
    """The database of earlier scans, by its path or URL. Closing it is optional."""

    def __init__(self, db: StrPath | None = None, *, config: StrPath | None = None) -> None:
        self._settings = load_settings(config)
        self._location = self._settings.database(db)
        self._store = open_database(self._location, create=False)
        # The path, or the URL without its password.
        self.name = self._store.name
        weakref.finalize(self, self._store.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    @overload
    def findings(
        self, *, sort: str = ..., limit: int | None = ..., **filters: Unpack[Filters]
    ) -> list[StoredFinding]: ...
    @overload
    def findings(
        self, *, group_by: str, sort: str = ..., limit: int | None = ..., **filters: Unpack[Filters]
    ) -> list[Group]: ...
    def findings(
        self,
        *,
        group_by: str | None = None,
        sort: str = "severity",
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> list[StoredFinding] | list[Group]:
        """List current findings or, with `group_by`, count them in groups."""
        if group_by is None:
            return list(self.iter_findings(sort=sort, limit=limit, **filters))
        wanted = self._filter(filters)
        with self._store.read() as connection:
            return group_findings(connection, wanted, group_by, sort)[:limit]

    def iter_findings(
        self, *, sort: str = "severity", limit: int | None = None, **filters: Unpack[Filters]
    ) -> Iterator[StoredFinding]:
        """Yield findings one by one, without holding them all in memory."""
        wanted = self._filter(filters)
        with self._store.read() as connection:
            yield from queries.find(connection, wanted, sort, limit)

    def coverage(
        self, *, owner: Names = None, repo: Names = None, team: Names = None
    ) -> dict[Status, int]:
        """Count repos by status. One that was not checked has no findings, and is not clean."""
        scope = self._filter(Filters(owner=owner, repo=repo, team=team))
        with self._store.read() as connection:
            return coverage.count_statuses(connection, *scope.on_repos())

    def show(self, repo: str) -> RepoDetails:
        """Get one repo's status, findings, history and pull requests."""
        with self._store.read() as connection:
            return repo_details(connection, repo)

    def sql(self, query: str, params: Mapping[str, object] | None = None) -> list[dict[str, Any]]:
        """Run a read-only query, in which `:name` stands for one of `params`."""
        with self.stream_sql(query, params) as (_, rows):
            return list(rows)

    def stream_sql(
        self, query: str, params: Mapping[str, object] | None = None
    ) -> AbstractContextManager[Result]:
        """Run a query in a `with` block, which gets the column names and an iterator of rows."""
        return run_query(self._store, query, params or {})

    def report(
        self,
        format: str | None = None,
        *,
        output: StrPath | None = None,
        owner: Names = None,
        repo: Names = None,
        team: Names = None,
        since: When = "last",
    ) -> str:
        """Render the report as html, markdown, csv or json, and also save it as `output`."""
        from tokmend.report.render import format_of, render_report
        from tokmend.targets.writing import write_output

        path = None if output is None else Path(output).expanduser()
        if path and self._store.is_at(path):
            raise TokmendError(f"{path} is the database; give {option('output')} another name")
        format = format or (path and format_of(path)) or "markdown"
        scope = self._filter(Filters(owner=owner, repo=repo, team=team))
        text = render_report(self._store, format, scope, Since.parse(since), self._settings.teams)
        if path:
            write_output(path, text.encode())
        return text

    def prune(
        self, *, keep_scans: int | None = None, gone: bool = False, cache_size: str | None = None
    ) -> PruneResult:
        """Forget old scans, and repos that are gone or excluded, and shrink the file cache."""
        return prune(self._settings, self._location, keep_scans, gone, cache_size)

    def _filter(self, filters: Filters) -> FindingFilter:
        """Turn keyword filters into a FindingFilter.

        A stored rule may come from another release; any other name must be one of today's.
        """
        wanted = FindingFilter.parse(self._settings.teams, **filters)
        if wanted.standings:
            from tokmend.publish.policy import Gate

            for name in wanted.standings:
                choose("standing or gate", name, (*STANDINGS, *Gate))
        with self._store.read() as connection:
            absent = [name for name in wanted.rules if not queries.is_stored_rule(connection, name)]
        if absent:
            from tokmend.lint.selection import rule_names

            return replace(wanted, rules=(*wanted.rules, *rule_names(absent)))
        return wanted


def prune(
    settings: Settings, db: str | None, keep_scans: int | None, gone: bool, cache_size: str | None
) -> PruneResult:
    """Open the database only to forget something: the cache can be shrunk without one."""
    limits = settings.scan.overridden(keep_scans=keep_scans, cache_size=cache_size)
    scans = repos = None
    waiting = 0
    if limits.keep_scans or gone:
        with open_database(settings.database(db), create=False) as store:
            scans = limits.keep_scans and prune_scans(store, limits.keep_scans)
            if gone:
                repos, waiting = prune_repos(store), count_gone(store)
    with closing(FileCache()) as cache:
        return PruneResult(scans, repos, cache.trim(limits.cache_bytes), waiting)
