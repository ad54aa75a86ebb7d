"""One repo's way through a scan: skip it, or fetch and analyse it."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from cachetools import LRUCache
from msgspec.structs import replace

from tokmend.analysis.jobs import AnalysisRequest
from tokmend.core.containers import is_model_file
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status, TargetResult
from tokmend.core.folders import is_unread_format
from tokmend.core.options import LOADERS_NOT_RUN
from tokmend.core.repos import KnownRepo, RepoInfo, RepoOutcome
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.core.targets import HubTarget
from tokmend.crawl.watching import ChangeWatcher
from tokmend.crawl.writer import BatchWriter
from tokmend.hub.manifest import Manifest
from tokmend.lint.selection import LintPlan, extra_inputs, fingerprint, unselected
from tokmend.targets.checking import check_snapshot
from tokmend.targets.session import Session
from tokmend.tokenizer.layout import defines_tokenizer, holds_vocabulary


class Visitor:
    def __init__(
        self,
        session: Session,
        plan: LintPlan,
        writer: BatchWriter,
        watcher: ChangeWatcher,
        concurrency: int,
    ) -> None:
        # Why the default loaders did not run, once a repo has needed them.
        self.missing_loaders: str | None = None
        self._session = session
        self._plan = plan
        self._writer = writer
        self._watcher = watcher
        self._fetching = asyncio.Semaphore(concurrency)
        self._turns = _VocabularyTurns(2 * session.workers.size)
        self._options = options = plan.scan_options()
        self._rules: dict[str, Any] = {
            "fingerprint": fingerprint(options),
            "unselected": (*unselected(options), *options.ignore),
            "inputs": extra_inputs(options),
        }

    def is_current(self, known: KnownRepo | None) -> bool:
        """Whether the repo has a verdict from today's rules and settings."""
        return bool(known and known.settled and known.fingerprint == self._rules["fingerprint"])

    def note_listed(self, repos: list[RepoInfo]) -> None:
        self._session.bases.note_listed(repos)

    def settle(self, info: RepoInfo, known: KnownRepo | None) -> RepoOutcome | None:
        """Return the outcome of a listed repo, if the listing alone decides it."""
        if not info.revision or info.disabled:
            return None
        bases = self._bases_if_same(info, known, info.name)
        if bases is not None and self._session.bases.are_listed_as(bases):
            return self._outcome(info, None)
        if info.paths is None or any(map(may_hold_tokenizer, info.paths)):
            return None
        if self._watcher.had_tokenizer(info.name, known):
            return None
        empty = TargetResult(target=info.name, status=Status.NO_TOKENIZER, revision=info.revision)
        return self._outcome(info, empty)

    async def visit(self, repo: RepoInfo | HubTarget, known: KnownRepo | None) -> RepoOutcome:
        async with AsyncExitStack() as fetching:
            await fetching.enter_async_context(self._fetching)
            if isinstance(repo, RepoInfo) and (repo.revision or repo.disabled):
                return await self._check(repo, repo.name, known, None, fetching)
            target = repo if isinstance(repo, HubTarget) else HubTarget(repo.name)
            return await self._visit_by_name(target, fetching)

    async def _visit_by_name(self, target: HubTarget, fetching: AsyncExitStack) -> RepoOutcome:
        asked = target.label
        try:
            info, manifest = await self._session.reader.describe(target.name, target.revision)
        except NotCheckedError as error:
            return await self._unanswered(asked, error)
        name = HubTarget(info.name, target.revision).label
        known = (await self._writer.known([name])).get(name.lower())
        outcome = await self._check(info, name, known, manifest, fetching)
        return outcome if name.lower() == asked.lower() else replace(outcome, former_name=asked)

    async def _unanswered(self, name: str, error: NotCheckedError) -> RepoOutcome:
        if error.status is Status.NOT_FOUND:
            known = (await self._writer.known([name])).get(name.lower())
            if known and known.out_of_reach:
                return self.failure(RepoInfo(name=name), Status.DENIED, known.out_of_reach)
        return self.failure(RepoInfo(name=name), error.status, str(error))

    async def _check(
        self,
        info: RepoInfo,
        name: str,
        known: KnownRepo | None,
        manifest: Manifest | None,
        fetching: AsyncExitStack,
    ) -> RepoOutcome:
        recorded, bases = replace(info, name=name), self._bases_if_same(info, known, name)
        if bases is not None and await self._session.bases.are_unchanged(bases):
            return self._outcome(recorded, None)
        if known and known.revision == info.revision:
            manifest = Manifest.decode(known.manifest) or manifest
        options, memo_dir = self._options, str(self._session.cache.results_dir)
        request = AnalysisRequest(options=options, identify=True, memo_dir=memo_dir)
        try:
            async with (
                self._session.checkout(info, manifest, options) as (snapshot, manifest),
                self._turns.take(snapshot, make_way=fetching.aclose),
            ):
                result, tokenizers = await check_snapshot(self._session, name, snapshot, request)
                partial = (result.reason or "").startswith(LOADERS_NOT_RUN)
                outcome = replace(self._outcome(recorded, result), partial=partial)
                if outcome.is_analysed:
                    outcome = await self._watcher.judged(
                        outcome, known, snapshot, manifest, request
                    )
        except NotCheckedError as error:
            if error.status is Status.NOT_FOUND:
                return self.failure(recorded, Status.ERROR, "the Hub names it but has no files")
            return self.failure(recorded, error.status, str(error))
        except Exception as error:
            if isinstance(error, TokmendError) or os.environ.get("TOKMEND_DEBUG"):
                raise
            # Otherwise one odd repo would end every attempt at a long scan.
            reason = f"a bug in tokmend ({type(error).__name__}: {error})"
            return self.failure(recorded, Status.ERROR, reason)
        if partial:
            self.missing_loaders = result.reason
        return replace(outcome, tokenizers=tokenizers, manifest=manifest.encode())

    def _bases_if_same(
        self, info: RepoInfo, known: KnownRepo | None, name: str
    ) -> dict[str, str] | None:
        """Return the bases' stored versions, if nothing else could change the repo's result."""
        if not known or known.revision != info.revision or info.disabled:
            return None
        if not self.is_current(known) or self._watcher.has_news(name):
            return None
        return manifest.bases if (manifest := Manifest.decode(known.manifest)) else {}

    def failure(self, info: RepoInfo, status: Status, reason: str) -> RepoOutcome:
        return self._outcome(info, TargetResult(target=info.name, status=status, reason=reason))

    def _outcome(self, info: RepoInfo, result: TargetResult | None) -> RepoOutcome:
        acceptances = self._plan.acceptances_for(info.name.partition("@")[0])
        return RepoOutcome(info=info, result=result, acceptances=acceptances, **self._rules)


def may_hold_tokenizer(path: str) -> bool:
    return (
        is_unread_format(path) or defines_tokenizer(path.rpartition("/")[2]) or is_model_file(path)
    )


class _VocabularyTurns:
    """Lets the first repo with a new vocabulary go alone; the others then reuse its results."""

    def __init__(self, at_once: int) -> None:
        self._slots = asyncio.Semaphore(at_once)
        self._analysed = LRUCache[frozenset[str], asyncio.Event](10_000)

    @asynccontextmanager
    async def take(
        self, snapshot: Snapshot, make_way: Callable[[], Awaitable[None]]
    ) -> AsyncIterator[None]:
        """Wait for a turn to analyse a fetched repo.

        `make_way` lets another repo be fetched, so downloads never run far ahead of workers.
        """
        key = frozenset(
            file.content_id
            for folder in snapshot.folders
            for name, file in folder.files.items()
            if holds_vocabulary(name)
        )
        if analysed := self._analysed.get(key):
            await make_way()
            await analysed.wait()
            yield
            return
        analysed = self._analysed[key] = asyncio.Event()
        try:
            async with self._slots:
                await make_way()
                yield
        finally:
            analysed.set()
