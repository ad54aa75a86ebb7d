"""Trace findings to their causes, so that 300 fine-tunes of one broken base read as one."""

import hashlib
from collections.abc import Iterable
from posixpath import basename

from msgspec import Struct, field
from sqlalchemy import Connection, select

from tokmend.store.queries import StoredFinding, select_findings
from tokmend.store.repo_rows import repo_key
from tokmend.store.schema import findings, repos

_Place = tuple[str, str, str, str]


class SharedCause(Struct):
    """One defect, and the repos that have it from one source."""

    # The same in next week's report, so that a link to it lasts.
    id: str
    # The finding at the source, which may be resolved or outside the query.
    source: StoredFinding
    # The base model's own finding if it was added, and otherwise the first that was.
    example: StoredFinding
    # The source's base model, if that has not been checked.
    unchecked_base: str | None
    # Whether the findings lead back to more than one repo.
    has_siblings: bool = False
    # Where the fix stands in each repo, the most downloaded first.
    repos: dict[str, str | None] = field(default_factory=dict)
    findings: int = 0
    # How many of the repos have the defect from a base model.
    inheritors: int = 0
    downloads: int = 0

    @property
    def origin(self) -> str:
        """Return the repo to look at first."""
        if self.unchecked_base and self.has_siblings:
            return self.unchecked_base
        return self.source.repo

    @property
    def relation(self) -> str:
        """Return what ties the repos together."""
        if self.unchecked_base and self.has_siblings:
            return "same-base"
        if self.inheritors:
            return "inherited"
        return "identical" if len(self.repos) > 1 else "own"


class CauseFinder:
    """Sorts findings into causes. Add them with the most downloaded first."""

    def __init__(self, connection: Connection) -> None:
        is_base = repos.c.key.in_(select(repos.c.base_key).correlate(None))
        checked = select(repos.c.key).where(is_base, repos.c.checked_at.is_not(None))
        self._checked_bases = set(connection.scalars(checked))
        base_ids = select(repos.c.id).where(is_base).correlate(None)
        self._in_bases: dict[_Place, StoredFinding] = {}
        for finding in select_findings(connection, findings.c.repo_id.in_(base_ids)):
            place = _place(finding.repo, finding)
            if place not in self._in_bases or finding.resolved_scan is None:
                self._in_bases[place] = finding
        self._causes: dict[tuple[str, ...], SharedCause] = {}

    def add(self, finding: StoredFinding) -> SharedCause:
        source = self._source(finding)
        base = source.base_model
        if base and repo_key(base) in self._checked_bases:
            base = None
        if base:
            shared: tuple[str, ...] = ("base", repo_key(base), source.message)
        elif source.tokenizer:
            shared = ("tokenizer", source.tokenizer, source.message)
        else:
            shared = ("repo", source.repo, source.message)
        # Copies of a file in several folders have one cause.
        key = (finding.rule, finding.severity, basename(finding.file), finding.pointer, *shared)
        cause = self._causes.get(key)
        if cause is None:
            digest = hashlib.sha256(ascii(key).encode()).hexdigest()[:10]
            cause = self._causes[key] = SharedCause(digest, source, finding, base)
        cause.has_siblings |= source.repo != cause.source.repo
        if finding.inherited_from and not cause.inheritors:
            cause.source = source
        cause.findings += 1
        if finding.repo not in cause.repos:
            cause.repos[finding.repo] = finding.standing
            cause.inheritors += finding.inherited_from is not None
            cause.downloads += finding.downloads or 0
        if cause.source.repo in cause.repos and cause.source.resolved_scan is None:
            cause.example = cause.source
        return cause

    def ranked(self) -> list[SharedCause]:
        """Sort the causes by severity, then downloads, then the number of repos."""
        return sorted(
            self._causes.values(),
            key=lambda cause: (
                -cause.example.severity.rank,
                -cause.downloads,
                -len(cause.repos),
            ),
        )

    def _source(self, finding: StoredFinding) -> StoredFinding:
        """Return the same finding in the furthest ancestor that has it."""
        chain = {finding.repo: finding}
        while base := finding.inherited_from:
            if base in chain:
                # Repos can name each other as their base; all of them get one source.
                names = list(chain)
                return chain[min(names[names.index(base) :])]
            finding = chain[base] = self._in_bases[_place(base, finding)]
        return finding


def find_causes(connection: Connection, stored: Iterable[StoredFinding]) -> list[SharedCause]:
    causes = CauseFinder(connection)
    for finding in stored:
        causes.add(finding)
    return causes.ranked()


def _place(repo: str, finding: StoredFinding) -> _Place:
    return repo, finding.rule, finding.file, finding.pointer
