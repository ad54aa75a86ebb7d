"""Find what an upgrade of a loader changes in folders, repos and whole owners."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from os import fspath

from msgspec.structs import replace

from tokmend.analysis.impact import FolderImpact, ImpactRequest, impact_on
from tokmend.core.arguments import StrPath
from tokmend.core.findings import Skipped, Status
from tokmend.core.folders import Folder, in_unread_format
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.core.targets import HubTarget, parse_target
from tokmend.core.upgrades import BehaviourChange, ImpactResult, TargetImpact
from tokmend.crawl.scope import Scope
from tokmend.crawl.sources import Position, Sources
from tokmend.crawl.visits import may_hold_tokenizer
from tokmend.settings import Settings
from tokmend.targets.session import Session

_TARGETS_AT_ONCE = 32


class ImpactSurvey:
    """Use it inside `session.run`."""

    def __init__(self, session: Session, settings: Settings, request: ImpactRequest) -> None:
        self._session, self._settings, self._request = session, settings, request
        self._slots = asyncio.Semaphore(_TARGETS_AT_ONCE)
        self._turns = defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def run(self, targets: Sequence[StrPath]) -> ImpactResult:
        parsed = {fspath(target): parse_target(target) for target in targets}
        owners = [name for name, target in parsed.items() if _is_owner(target)]
        work = [self._named(target) for target in dict.fromkeys(targets) if target not in owners]
        found = list(await asyncio.gather(*work))
        for owner in owners:
            found += [impact async for impact in self._owner(owner)]
        distinct = {impact.target: impact for impact in found}.values()
        ranked = sorted(distinct, key=lambda impact: -(impact.downloads or 0))
        return ImpactResult(before=self._request.old, after=self._request.new, targets=(*ranked,))

    async def _owner(self, owner: str) -> AsyncIterator[TargetImpact]:
        """List an owner as a scan does, so the `[scan]` filters apply."""
        sources = Sources(Scope([owner], self._settings), self._session.reader, Position(""))
        async for batch in sources.batches():
            named = (self._named(target.label) for target in batch.named)
            for impact in await asyncio.gather(*map(self._listed, batch.listed), *named):
                yield impact
        for problem in sources.problems:
            # The user may have meant a folder, and mistyped it.
            reason = f"there is no such folder, and as an owner: {problem}"
            yield TargetImpact(target=owner, status=Status.ERROR, reason=reason)

    async def _named(self, target: StrPath) -> TargetImpact:
        blank = TargetImpact(target=fspath(target))
        session, options = self._session, self._request.options
        async with self._slots:
            try:
                if not isinstance(parsed := parse_target(target), HubTarget):
                    return await self._judge(blank, await session.fetch(parsed, options))
                info, manifest = await session.reader.describe(parsed.name, parsed.revision)
                async with session.checkout(info, manifest, options, parsed) as (snapshot, _):
                    return await self._judge(replace(blank, downloads=info.downloads), snapshot)
            except NotCheckedError as error:
                return replace(blank, status=error.status, reason=str(error))

    async def _listed(self, info: RepoInfo) -> TargetImpact:
        blank = TargetImpact(target=info.name, downloads=info.downloads)
        if not info.revision:
            return await self._named(info.name)
        if info.paths is not None and not any(map(may_hold_tokenizer, info.paths)):
            return replace(blank, status=Status.NO_TOKENIZER, revision=info.revision)
        try:
            async with (
                self._slots,
                self._session.checkout(info, None, self._request.options) as (snapshot, _),
            ):
                return await self._judge(blank, snapshot)
        except NotCheckedError as error:
            return replace(blank, status=error.status, reason=str(error))

    async def _judge(self, blank: TargetImpact, snapshot: Snapshot) -> TargetImpact:
        failures = list(snapshot.unread)
        if snapshot.foreign and not snapshot.folders:
            failures.append((Status.ERROR, in_unread_format(snapshot.foreign)))
        changes: list[BehaviourChange] = []
        skipped = []
        jobs = [asyncio.ensure_future(self._run(folder)) for folder in snapshot.folders]
        await asyncio.gather(*jobs, return_exceptions=True)
        for folder, job in zip(snapshot.folders, jobs, strict=True):
            try:
                impact = job.result()
            except NotCheckedError as error:
                failures.append((error.status, f"{folder.prefix or '.'}: {error}"))
                continue
            changes += impact.changes
            if impact.skipped:
                skipped.append(Skipped("impact", folder.prefix, impact.skipped))
        verdict = Status.CHECKED if snapshot.folders else Status.NO_TOKENIZER
        status, reason = failures[0] if failures else (verdict, None)
        return replace(
            blank,
            changed=bool(changes),
            status=status,
            reason=reason,
            revision=snapshot.revision,
            changes=tuple(changes),
            skipped=tuple(skipped),
        )

    async def _run(self, folder: Folder) -> FolderImpact:
        """Run one tokenizer under both releases.

        Tokenizers that may be the same take turns, so that the later ones reuse the result.
        """
        largest = max(folder.files.values(), key=lambda file: file.size)
        async with self._turns[largest.content_id or str(largest.size)]:
            job = self._session.workers.submit(impact_on, folder, self._request)
            return await asyncio.wrap_future(job)


def _is_owner(target: object) -> bool:
    return isinstance(target, HubTarget) and "/" not in target.name and not target.revision
