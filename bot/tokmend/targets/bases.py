"""Give each tokenizer its base. A base is read once, for all its descendants."""

import asyncio
import filecmp
import os
import posixpath
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from cachetools import LRUCache
from msgspec.structs import replace

from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.folders import TOKENIZER, Base, Folder
from tokmend.core.neighbours import EXPORTS, PIPELINE_INDEX
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.core.targets import HubTarget, parse_hub_target
from tokmend.hub.manifest import Manifest, base_plan
from tokmend.targets.lineage import Parent, adapted_model, from_card
from tokmend.targets.local import local_folder
from tokmend.targets.overwriting import in_hub_cache

if TYPE_CHECKING:
    from tokmend.hub.reader import HubReader

WITHHELD = "it is not known to be public, so no change may draw on it"

# A local check must not hang on a Hub that cannot be reached.
_LOCAL_PATIENCE_SECONDS = 3


@dataclass
class _Repo:
    """What is known of one base on the Hub."""

    info: RepoInfo | None = None
    manifest: Manifest | None = None
    failure: NotCheckedError | None = None
    folders: dict[str, Folder] = field(default_factory=dict)
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def version(self) -> str:
        """Return a text that changes when descendants need a new check; empty after an outage."""
        if self.failure:
            return "" if self.failure.status is Status.ERROR else self.failure.status
        return _version(self.info) if self.info else ""


class Bases:
    def __init__(self, reader: Callable[[], "HubReader"]) -> None:
        self._reader = reader
        self._repos = LRUCache[str, _Repo](2_000)
        self._listed = LRUCache[str, str](20_000)
        self._unreachable: NotCheckedError | None = None

    def note_listed(self, repos: Iterable[RepoInfo]) -> None:
        """Learn from a listing whether bases have changed, which spares a request."""
        for info in repos:
            if info.revision and not (info.gated or info.disabled):
                self._listed[info.name.lower()] = _version(info)

    def are_listed_as(self, versions: dict[str, str]) -> bool:
        return all(self._listed.get(name.lower()) == was for name, was in versions.items())

    async def are_unchanged(self, versions: dict[str, str]) -> bool:
        """Tell whether the bases are still at the versions that an earlier snapshot recorded."""
        for name, was in versions.items():
            repo, _, revision = name.partition("@")
            target = HubTarget(repo, revision or None)
            now = self._listed.get(name.lower()) or (await self._describe(target)).version
            if not was or now != was:
                return False
        return True

    async def attach(
        self, snapshot: Snapshot, info: RepoInfo | None, held: ExitStack, *, only_adapters: bool
    ) -> Snapshot:
        """Set each folder's `base`, and the snapshot's `bases`."""
        versions: dict[str, str] = {}
        own = {folder.prefix: folder for folder in snapshot.folders}

        async def base_of(folder: Folder) -> Base | None:
            parent = _parent(snapshot, folder, info)
            relation = parent and parent.relation
            # A model file's base is the tokenizer beside it, unless it is a quant of another repo.
            if (folder.base and relation != "quantized") or (
                only_adapters and relation != "adapter"
            ):
                return folder.base
            above, name = posixpath.split(folder.prefix)
            if name in EXPORTS and not folder.base and above in own:
                # Twins get the same fixes, which must not be held against each other.
                if _are_twins(folder, own[above]):
                    return None
                where = f"the tokenizer in {above or 'the root'}"
                return Base(name=where, relation="copy", folder=own[above])
            if parent is None:
                return None
            found = await self._follow(parent, snapshot, folder, info, held, versions)
            return found if found and found.folder else folder.base or found

        folders = [replace(folder, base=await base_of(folder)) for folder in snapshot.folders]
        return replace(snapshot, folders=tuple(folders), bases=versions)

    async def _follow(
        self,
        parent: Parent,
        snapshot: Snapshot,
        folder: Folder,
        derived: RepoInfo | None,
        held: ExitStack,
        versions: dict[str, str],
    ) -> Base | None:
        base, target = Base(name=parent.name, relation=parent.relation), _on_hub(parent)
        try:
            if snapshot.root and (path := _on_disk(parent, Path(snapshot.root, folder.prefix))):
                return _from_disk(base, path)
            if target is None:
                reason = "it is no repo or folder" if parent.name else "the adapter names none"
                return replace(base, reason=reason)
            if derived is None:
                return await self._for_local(base, target, folder, held)
            if target.label.lower() == derived.name.lower():
                return None
            repo = await self._describe(target)
            try:
                base = await self._read(base, repo, folder, held)
            finally:
                versions[target.label] = repo.version
        except NotCheckedError as error:
            return replace(base, reason=str(error))
        assert repo.info
        times = repo.info.last_modified, derived.last_modified
        newer = bool(times[0] and times[1] and times[0] > times[1])
        return replace(base, confidential=_is_confidential(repo.info, derived), newer=newer)

    async def _for_local(
        self, base: Base, target: HubTarget, folder: Folder, held: ExitStack
    ) -> Base:
        """Ask the Hub once and briefly; without it, take what huggingface_hub has kept."""
        from tokmend.hub.environment import cached_snapshot

        try:
            repo = await self._describe(target, briefly=True)
            base = await self._read(base, repo, folder, held)
        except TokmendError as error:
            if kept := cached_snapshot(base.name, target.revision):
                return _from_disk(base, kept)
            return replace(base, reason=str(error))
        assert repo.info
        # Nothing says where a local folder will be published.
        return replace(base, confidential=bool(repo.info.private or repo.info.gated))

    async def _describe(self, target: HubTarget, *, briefly: bool = False) -> _Repo:
        repo = self._repos.setdefault(target.label.lower(), _Repo())
        async with repo.turn:
            if repo.info or repo.failure:
                return repo
            if briefly and self._unreachable:
                return _Repo(failure=self._unreachable)
            reader = self._reader()
            try:
                async with asyncio.timeout(_LOCAL_PATIENCE_SECONDS if briefly else None):
                    info, repo.manifest = await reader.describe(
                        target.name, target.revision, attempts=1 if briefly else None
                    )
                await reader.require_access(info)
                repo.info = info
            except TimeoutError:
                repo.failure = NotCheckedError(Status.ERROR, "the Hub does not answer in time")
            except NotCheckedError as error:
                repo.failure = NotCheckedError(error.status, str(error))
            if briefly and repo.failure and repo.failure.status is Status.ERROR:
                self._unreachable = repo.failure
        return repo

    async def _read(self, base: Base, repo: _Repo, derived: Folder, held: ExitStack) -> Base:
        async with repo.turn:
            if repo.failure or not repo.info:
                raise NotCheckedError(Status.ERROR, str(repo.failure))
            reader = self._reader()
            try:
                repo.manifest = repo.manifest or await reader.list_files(repo.info)
                plan = base_plan(repo.manifest, derived.prefix, PIPELINE_INDEX in derived.files)
                if plan:
                    known = repo.folders.get(plan.prefix)
                    found = await reader.fetch_folder(repo.info, repo.manifest, plan, known, held)
                    repo.folders[plan.prefix] = found
            except NotCheckedError as error:
                repo.failure = NotCheckedError(error.status, str(error))
                raise
        if not plan:
            raise NotCheckedError(Status.NO_TOKENIZER, "it has no such tokenizer")
        return replace(base, folder=found, repo=repo.info.name, revision=repo.info.revision)


def withhold_confidential(folder: Folder) -> Folder:
    """Take a base away from a folder whose changes could publish what the base holds."""
    if not (base := folder.base) or not base.confidential:
        return folder
    embeddings = None if base.relation == "adapter" else folder.embeddings
    base = Base(name=base.name, relation=base.relation, reason=WITHHELD)
    return replace(folder, base=base, embeddings=embeddings)


def _from_disk(base: Base, path: Path) -> Base:
    """Read a base on this machine. huggingface_hub's cache does not say whether it is private."""
    return replace(base, folder=local_folder(path), root=str(path), confidential=in_hub_cache(path))


def _parent(snapshot: Snapshot, folder: Folder, info: RepoInfo | None) -> Parent | None:
    """Find the model that a folder derives from.

    An adapter's config comes first, and then the model card. A merge has no one base.
    """
    if folder.alias and TOKENIZER in folder.files:
        return None
    carded = None
    if info and info.base_model:
        carded = Parent(info.base_model, info.base_relation or "finetune")
    elif snapshot.root:
        cards = (Path(snapshot.root, prefix, "README.md") for prefix in (folder.prefix, ""))
        carded = next(filter(None, map(from_card, filter(os.path.isfile, cards))), None)
    if adapted := adapted_model(folder):
        is_found = _on_hub(adapted) or (
            snapshot.root and _on_disk(adapted, Path(snapshot.root, folder.prefix))
        )
        return adapted if is_found or not carded else replace(carded, relation="adapter")
    return carded if carded and carded.relation != "merge" else None


def _are_twins(one: Folder, other: Folder) -> bool:
    first, second = one.files.get(TOKENIZER), other.files.get(TOKENIZER)
    with suppress(OSError):
        return bool(first and second and filecmp.cmp(first.path, second.path, shallow=False))
    return False


def _on_disk(parent: Parent, beside: Path) -> Path | None:
    """PEFT takes a path as it was typed, which was from the folder or from around it."""
    if not parent.name:
        return None
    paths = (start / os.path.expanduser(parent.name) for start in (Path(), beside, beside / ".."))  # noqa: PTH111
    found = next(filter(os.path.isdir, paths), None)
    return None if found is None or found.samefile(beside) else found


def _on_hub(parent: Parent) -> HubTarget | None:
    try:
        target = parse_hub_target(parent.name)
    except TokmendError:
        return None
    revision = parent.revision or target.revision
    return HubTarget(target.name, None if revision == "main" else revision)


def _version(info: RepoInfo) -> str:
    return f"{info.revision} private" if info.private else str(info.revision)


def _is_confidential(base: RepoInfo, derived: RepoInfo) -> bool:
    owners = {info.name.lower().partition("/")[0] for info in (base, derived)}
    return bool(base.private or base.gated) and not (derived.private and len(owners) == 1)
