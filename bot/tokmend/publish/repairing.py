"""Repair a repo's head in the limited workers."""

import asyncio
import hashlib
import json
from collections.abc import Iterable

import msgspec
from cachetools import LRUCache

from tokmend.changes.job import RepairRequest, repair
from tokmend.core.findings import Skipped
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.core.patches import Patch
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import Snapshot
from tokmend.core.targets import HubTarget
from tokmend.hub.weights import attach_embeddings
from tokmend.lint.job import AnalysisRequest, analyse
from tokmend.publish.session import HubSession
from tokmend.targets.embedding_rows import row_chooser
from tokmend.workers.pool import Workers


class Repairer:
    def __init__(self, hub: HubSession, workers: Workers) -> None:
        self._hub = hub
        self._workers = workers
        self._patches = LRUCache[bytes, Patch](8)  # Few, because a patch holds whole files.

    def snapshot(self, info: RepoInfo, options: LintOptions) -> Snapshot:
        reader, rows = self._hub.reader, row_chooser(self._workers, options)
        snapshot = self._hub.run(reader.snapshot(HubTarget(info.name, info.revision)))
        return self._hub.run(attach_embeddings(snapshot, reader, rows))

    def patch(self, snapshot: Snapshot, request: RepairRequest) -> Patch:
        patches = (self._hub.run(self._repair(folder, request)) for folder in snapshot.folders)
        return sum(patches, Patch())

    def unchecked_rules(self, snapshot: Snapshot, options: LintOptions) -> set[str]:
        """The rules that cannot run on these files, so that their silence means nothing."""

        async def skipped(folder: Folder) -> tuple[Skipped, ...]:
            job = self._workers.submit(analyse, folder, AnalysisRequest(options=options))
            return (await asyncio.wrap_future(job)).skipped

        return {each.rule for folder in snapshot.folders for each in self._hub.run(skipped(folder))}

    async def _repair(self, folder: Folder, request: RepairRequest) -> Patch:
        # The key is the job's whole input, so a reused patch holds nothing of another repo.
        key = hashlib.sha256(msgspec.msgpack.encode((folder, request))).digest()
        if (patch := self._patches.get(key)) is None:
            patch = await asyncio.wrap_future(self._workers.submit(repair, folder, request))
            self._patches[key] = patch
        return patch


def basis_of(snapshot: Snapshot) -> str:
    """A digest of a repo's tokenizer files, which other commits leave as it is."""
    return _digest(
        (folder.path_of(name), file.content_id)
        for folder in snapshot.folders
        for name, file in folder.files.items()
    )


def edits_of(patch: Patch) -> str:
    """A digest of what a patch sets, which does not depend on the rest of the files."""
    changes = (change for fix in patch.applied for change in fix.changes)
    return _digest((each.file, each.pointer, repr(each.after), str(each.count)) for each in changes)


def _digest(items: Iterable[tuple[str, ...]]) -> str:
    return hashlib.sha256(json.dumps(sorted(items)).encode()).hexdigest()[:16]
