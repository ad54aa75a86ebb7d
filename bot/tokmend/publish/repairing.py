"""Repair a repo's head in the limited workers."""

import asyncio
import hashlib

import msgspec

from tokmend.core.folders import Folder
from tokmend.core.patches import Patch
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import Snapshot
from tokmend.core.targets import HubTarget
from tokmend.publish.session import HubSession
from tokmend.repair.job import RepairRequest, repair
from tokmend.workers.pool import Workers

# A patch holds whole files, so only a few are kept.
_KEPT_PATCHES = 8


class Repairer:
    def __init__(self, hub: HubSession, workers: Workers) -> None:
        self._hub = hub
        self._workers = workers
        self._patches: dict[bytes, Patch] = {}

    def snapshot(self, info: RepoInfo) -> Snapshot:
        return self._hub.run(self._hub.reader.snapshot(HubTarget(info.name, info.revision)))

    def patch(self, snapshot: Snapshot, request: RepairRequest) -> Patch:
        patches = (self._hub.run(self._repair(folder, request)) for folder in snapshot.folders)
        return sum(patches, Patch())

    async def _repair(self, folder: Folder, request: RepairRequest) -> Patch:
        # The key is the job's whole input, so a reused patch holds nothing of another repo.
        key = hashlib.sha256(msgspec.msgpack.encode((folder, request))).digest()
        patch = self._patches.pop(key, None)
        if patch is None:
            patch = await asyncio.wrap_future(self._workers.submit(repair, folder, request))
        self._patches[key] = patch
        if len(self._patches) > _KEPT_PATCHES:
            del self._patches[next(iter(self._patches))]
        return patch


def basis_of(snapshot: Snapshot) -> str:
    """A digest of a repo's tokenizer files, which other commits leave as it is."""
    files = sorted(
        (folder.path_of(name), file.content_id)
        for folder in snapshot.folders
        for name, file in folder.files.items()
    )
    return hashlib.sha256(msgspec.json.encode(files)).hexdigest()[:16]
