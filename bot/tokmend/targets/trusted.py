"""The last version of a Hub repo's tokenizer that is known to fit its weights."""

from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from tokmend.core.changes import commit_name
from tokmend.core.findings import Status
from tokmend.core.folders import FileRef, Folder
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.hub.manifest import Manifest, path_in, tokenizer_folders
from tokmend.targets.changed_ids import with_earlier
from tokmend.targets.same_weights import WeightFiles, are_same_weights, listed_weights
from tokmend.targets.session import Session
from tokmend.targets.versions import Pair
from tokmend.tokenizer.layout import decides_input


class Trusted(Struct, frozen=True, kw_only=True):
    """It is stored while later commits depart from it, so fields may be added but not changed."""

    # Where the tokenizer lies now, and where it lay then.
    folder: str
    former_folder: str
    revision: str
    # The content id of each file that decides the model's input, by name.
    files: dict[str, str]
    # Stored, so that new weights are noticed even after the commit has been force-pushed away.
    weights: dict[str, FileRef] | None = None
    # The commits that did harm, under "ids" and "chat".
    culprits: dict[str, tuple[str, ...]] = {}


def decode_trusted(stored: bytes | None) -> list[Trusted]:
    return msgspec.json.decode(stored, type=list[Trusted]) if stored else []


def input_files(manifest: Manifest) -> dict[str, dict[str, str]]:
    """Map each folder to the content ids of the files that decide its ids; empty if unknown."""
    ids = {path: file.content_id for path, file in manifest.files.items()}
    return {
        plan.prefix: {
            name: ids.get(path_in(plan, name), "") for name in plan.wanted if decides_input(name)
        }
        for plan in tokenizer_folders(manifest.paths)
    }


class Revisions:
    """Reads one repo at several commits, each once. Files stay cached until `held` closes.

    A commit that is gone raises NotCheckedError with the status `not-found`.
    """

    def __init__(self, session: Session, repo: str, held: AsyncExitStack) -> None:
        self._session, self._repo, self._held = session, repo, held
        self._described: dict[str, tuple[RepoInfo, Manifest]] = {}

    async def describe(self, revision: str) -> tuple[RepoInfo, Manifest]:
        if revision not in self._described:
            reader = self._session.reader
            info, manifest = await reader.describe(self._repo, revision)
            self._described[revision] = info, manifest or await reader.list_files(info)
        return self._described[revision]

    async def weights(self, revision: str, prefix: str) -> WeightFiles:
        return await listed_weights(self._session, *await self.describe(revision), prefix)

    async def folder(self, revision: str, prefix: str) -> Folder | None:
        """Fetch the tokenizer in `prefix`, if there was one."""
        info, manifest = await self.describe(revision)
        plans = (plan for plan in tokenizer_folders(manifest.paths) if plan.prefix == prefix)
        if not (plan := next(plans, None)):
            return None
        files = self._held.enter_context(ExitStack())
        return await self._session.reader.fetch_folder(info, manifest, plan, None, files)

    async def trust(self, revision: str, prefix: str) -> Trusted:
        folder = await self.folder(revision, prefix)
        files = folder.files.items() if folder else ()
        ids = {name: file.content_id for name, file in files if decides_input(name)}
        return Trusted(folder=prefix, former_folder=prefix, revision=revision, files=ids)

    async def with_weights(self, trusted: Trusted) -> Trusted:
        if trusted.weights is not None:
            return trusted
        return replace(trusted, weights=await self.weights(trusted.revision, trusted.former_folder))

    async def has_same_weights(self, trusted: Trusted, revision: str) -> bool:
        before = (await self.with_weights(trusted)).weights or {}
        return are_same_weights(before, await self.weights(revision, trusted.folder))

    async def against(self, trusted: Trusted, new: Folder | None) -> Folder | None:
        """Attach the trusted tokenizer to `new`. Returns None if their files are the same."""
        old = await self.folder(trusted.revision, trusted.former_folder)
        return with_earlier(Pair(old, new, Snapshot(folders=()), commit_name(trusted.revision)))


async def attach_trusted(
    session: Session, snapshot: Snapshot, stored: Sequence[Trusted]
) -> Snapshot:
    """Give each harmed tokenizer its trusted version, so that a repair can restore that."""
    assert snapshot.repo and snapshot.revision
    folders = {folder.prefix: folder for folder in snapshot.folders}
    async with AsyncExitStack() as held:
        revisions = Revisions(session, snapshot.repo, held)
        for trusted in stored:
            new = folders.get(trusted.folder)
            try:
                if trusted.culprits and await revisions.has_same_weights(
                    trusted, snapshot.revision
                ):
                    attached = await revisions.against(trusted, new)
                    folders |= {attached.prefix: attached} if attached else {}
            except NotCheckedError as error:
                if error.status is not Status.NOT_FOUND:
                    raise
    return replace(snapshot, folders=tuple(folders.values()))
