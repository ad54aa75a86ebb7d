"""A verified patch on its way to a pull request, and the digests by which it is known again."""

import hashlib
import json
import re
from collections.abc import Iterable
from os import fspath
from typing import Self

import msgspec
from msgspec import Struct

from tokmend.core.arguments import StrPath
from tokmend.core.folders import ADAPTER_CONFIG, PROCESSOR_CONFIGS, VERSIONED, unprefixed
from tokmend.core.neighbours import is_borrowed
from tokmend.core.patches import AppliedFix, Patch
from tokmend.core.snapshots import Snapshot
from tokmend.core.targets import parse_hub_target


class Proposal(Struct, frozen=True):
    # The Hub repo at the commit that the patch was verified on.
    snapshot: Snapshot
    patch: Patch
    # For fixes, the RepairRequest. For an edit, the operations as plain data: equal requests get
    # one pull request a repo.
    request: object = None
    branch: str = "main"
    # The folder or file that the target names, if it is not the whole repo.
    path: str = ""

    @classmethod
    def of(cls, target: StrPath, snapshot: Snapshot, patch: Patch, request: object) -> Self:
        """Propose to the branch that the target names.

        A commit is no branch, and stands for main.
        """
        named = parse_hub_target(fspath(target))
        revision = (named.revision or "main").removeprefix("refs/heads/")
        is_commit = re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", revision)
        return cls(snapshot, patch, request, "main" if is_commit else revision, named.path)

    @property
    def request_digest(self) -> str:
        asked = self.request, self.branch, *filter(None, [self.path])
        return _packed_digest(asked) if self.patch.requested else ""

    @property
    def files_digest(self) -> str:
        return _packed_digest(self.patch.files)


def rules_of(fixes: Iterable[AppliedFix]) -> tuple[str, ...]:
    return tuple(sorted({fix.finding.rule for fix in fixes}))


def content_ids(snapshot: Snapshot) -> dict[str, str]:
    """Return the content id of each tokenizer file, by its path in the repo."""
    return {
        folder.path_of(name): file.content_id
        for folder in snapshot.folders
        for name, file in folder.files.items()
    }


def basis_of(snapshot: Snapshot) -> str:
    """Return a digest of a repo's tokenizer files, which other commits leave as it is."""
    return _digest(content_ids(snapshot).items())


def first_release_basis_of(snapshot: Snapshot) -> str:
    """Return the basis as 0.1.0 worked it out, which read fewer kinds of file."""

    def was_read(name: str) -> bool:
        is_new = name in (ADAPTER_CONFIG, *PROCESSOR_CONFIGS) or name != unprefixed(name)
        return not (is_new or is_borrowed(name) or VERSIONED.fullmatch(name))

    files = ((folder, *entry) for folder in snapshot.folders for entry in folder.files.items())
    return _digest((f.path_of(name), file.content_id) for f, name, file in files if was_read(name))


def edits_of(patch: Patch) -> str:
    """Return a digest of what a patch sets, which does not depend on the rest of the files."""
    changes = (change for fix in patch.applied for change in fix.changes)
    return _digest((edit.file, edit.pointer, repr(edit.after), str(edit.count)) for edit in changes)


def _digest(items: Iterable[tuple[str, ...]]) -> str:
    return hashlib.sha256(json.dumps(sorted(items)).encode()).hexdigest()[:16]


def _packed_digest(value: object) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(value, order="sorted")).hexdigest()[:24]
