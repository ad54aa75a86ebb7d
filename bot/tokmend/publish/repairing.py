"""Repair a repo's head in the limited workers."""

import hashlib
import json
from collections.abc import Iterable

import msgspec
from cachetools import LRUCache

from tokmend.changes.job import RepairRequest, repair
from tokmend.core.options import LintOptions
from tokmend.core.patches import Patch
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import Snapshot
from tokmend.core.targets import HubTarget
from tokmend.lint.job import AnalysisRequest, analyse
from tokmend.targets.session import Session


class Repairer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._patches = LRUCache[bytes, Patch](8)  # Few, because a patch holds whole files.

    def snapshot(self, info: RepoInfo, options: LintOptions) -> Snapshot:
        return self._session.read(HubTarget(info.name, info.revision), options)

    def patch(self, snapshot: Snapshot, request: RepairRequest) -> Patch:
        # The key is the job's whole input, so a reused patch holds nothing of another repo.
        key = hashlib.sha256(msgspec.msgpack.encode((snapshot.folders, request))).digest()
        if key not in self._patches:
            self._patches[key] = sum(self._session.map(repair, snapshot.folders, request), Patch())
        return self._patches[key]

    def unchecked_rules(self, snapshot: Snapshot, options: LintOptions) -> set[str]:
        """The rules that cannot run on these files, so that their silence means nothing."""
        analyses = self._session.map(analyse, snapshot.folders, AnalysisRequest(options=options))
        return {each.rule for analysis in analyses for each in analysis.skipped}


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
