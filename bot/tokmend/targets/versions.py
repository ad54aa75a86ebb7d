"""Find the other version that `--against` names, and pair its tokenizers with the target's."""

import asyncio
import os
import posixpath
import re
from dataclasses import dataclass
from os import fspath
from pathlib import Path

from msgspec.structs import replace

from tokmend.core.arguments import StrPath, option
from tokmend.core.changes import commit_name
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.folders import Folder
from tokmend.core.neighbours import is_borrowed
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.core.targets import HubTarget, parse_target
from tokmend.core.text import quote
from tokmend.targets.git import GitRepository
from tokmend.targets.session import Session
from tokmend.tokenizer.layout import defines_tokenizer, watched_paths

BASE = "base"


@dataclass(frozen=True)
class Against:
    """What a target is compared with."""

    # A target, `@REV` or `base`.
    other: StrPath
    # The target comes with weights that are not among its files, as in a training script.
    retrained: bool = False

    def __post_init__(self) -> None:
        if fspath(self.other).strip() in ("", "@"):
            raise TokmendError(f"{option('against')} needs a target, @REVISION or {BASE}")

    @property
    def is_base(self) -> bool:
        return isinstance(self.other, str) and self.other.strip() == BASE

    @property
    def revision(self) -> str | None:
        typed = self.other.strip() if isinstance(self.other, str) else ""
        return typed[1:] if typed.startswith("@") else None

    def fetch_options(self, options: LintOptions) -> LintOptions:
        """Return the options to fetch with. For `base` all rules count, so that it is fetched."""
        return replace(options, select=None, ignore=()) if self.is_base else options


@dataclass(frozen=True)
class Pair:
    """One tokenizer before and after a change. It may be absent from either side."""

    old: Folder | None
    new: Folder | None
    # Where `old` is from, and what messages call that.
    source: Snapshot
    name: str


async def pair_with(
    session: Session,
    target: StrPath,
    snapshot: Snapshot,
    against: Against,
    options: LintOptions,
    scratch: Path,
) -> list[Pair]:
    """Fetch the other version, a git revision into `scratch`. Raises NotCheckedError."""
    parsed, revision = parse_target(target), against.revision
    if against.is_base:
        return _with_bases(snapshot)
    if revision is None:
        other = await session.fetch(against.other, options)
        if not (other.folders or other.unread):
            raise NotCheckedError(Status.NO_TOKENIZER, "there is no tokenizer")
        same_repo = other.repo is not None and other.repo == snapshot.repo
        return pair_folders(other, snapshot, fspath(against.other), successive=same_repo)
    if isinstance(parsed, HubTarget):
        other = await session.fetch(replace(parsed, revision=revision), options)
        return pair_folders(other, snapshot, commit_name(other.revision))
    commit, path = await asyncio.to_thread(_from_git, parsed, revision, scratch)
    other = await session.fetch(path, options) if path else Snapshot(folders=())
    return pair_folders(other, snapshot, commit_name(commit))


def is_unrelated_commit(target: StrPath, against: Against) -> bool:
    """Whether pre-commit runs us for a commit that touches no file which a check reads."""
    if not os.environ.get("PRE_COMMIT") or against.revision is None:
        return False
    if not (isinstance(path := parse_target(target), Path) and path.is_dir()):
        return False
    try:
        repository = GitRepository(path)
        changed = repository.changed_since(repository.commit(against.revision))
    except NotCheckedError:
        return False  # The check itself reports it.
    return not any(map(re.compile(watched_paths()).search, changed))


def as_committed(target: StrPath, snapshot: Snapshot, against: Against) -> Snapshot:
    """Drop the tokenizers that are no part of a git change, such as ignored checkpoints."""
    if against.revision is None or not isinstance(path := parse_target(target), Path):
        return snapshot
    is_left_out = GitRepository(path).left_out()

    def own_paths(folder: Folder) -> list[str]:
        if folder.container:
            return [folder.prefix, *folder.copies]
        return [folder.path_of(name) for name in folder.files if not is_borrowed(name)]

    kept = (folder for folder in snapshot.folders if not all(map(is_left_out, own_paths(folder))))
    return replace(snapshot, folders=tuple(kept))


def pair_folders(
    before: Snapshot, after: Snapshot, name: str, *, successive: bool = True
) -> list[Pair]:
    """Match tokenizers by their folder; the only one on each side, wherever it lies.

    Unless the two are `successive` versions of one target, a lone tokenizer in `before` stands
    for all that are left over, as a model's does for its checkpoints.
    """
    if before.unread:
        raise NotCheckedError(*before.unread[0])
    by_path = {path: old for old in before.folders for path in (old.prefix, *old.copies)}

    def counterpart(new: Folder) -> Folder | None:
        if new.prefix in by_path:
            return by_path[new.prefix]
        olds, news = (_of_kind(side, like=new) for side in (before, after))
        olds = olds or ([] if successive else list(before.folders))
        return olds[0] if len(olds) == 1 and (len(news) == 1 or not successive) else None

    pairs = [Pair(counterpart(new), new, before, name) for new in after.folders]
    gone = [old for old in before.folders if all(old is not pair.old for pair in pairs)]
    return [*pairs, *(Pair(old, None, before, name) for old in gone if successive)]


def _of_kind(snapshot: Snapshot, like: Folder) -> list[Folder]:
    return [folder for folder in snapshot.folders if folder.container == like.container]


def _from_git(target: Path, revision: str, scratch: Path) -> tuple[str | None, Path | None]:
    repository = GitRepository(target)
    commit = repository.commit(revision)
    path = repository.lay_out(commit, scratch) if commit else None
    return commit, path if path and path.exists() else None


def _with_bases(snapshot: Snapshot) -> list[Pair]:
    by_prefix = {folder.prefix: folder for folder in snapshot.folders}
    pairs = []
    for folder in snapshot.folders:
        base = folder.base
        # An export descends from whatever the model above it does.
        if base is None or base.relation == "copy":
            base = by_prefix.get(posixpath.dirname(folder.prefix), folder).base
        if base and not base.folder:
            raise NotCheckedError(Status.ERROR, f"{quote(base.name, 200)}: {base.reason}")
        if base and base.folder and any(map(defines_tokenizer, base.folder.files)):
            source = Snapshot(folders=(), repo=base.repo, revision=base.revision, root=base.root)
            pairs.append(Pair(base.folder, folder, source, f"its base {quote(base.name, 200)}"))
        else:
            pairs.append(Pair(None, folder, Snapshot(folders=()), BASE))
    if snapshot.folders and not any(folder.base for folder in snapshot.folders):
        reason = "no model card or adapter_config.json names one; give its name instead"
        raise NotCheckedError(Status.NOT_FOUND, reason)
    return pairs
