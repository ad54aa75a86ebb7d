"""The files of a repo at one commit."""

import posixpath
import re
import zlib
from collections.abc import Iterable
from functools import lru_cache

import msgspec
from msgspec import Struct

from tokmend.core.folders import FolderPlan
from tokmend.core.neighbours import plan_without_tokenizer, with_neighbours
from tokmend.core.weight_files import is_weights
from tokmend.tokenizer.layout import plan_folders

_CONTENT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class RemoteFile(Struct, frozen=True, array_like=True):
    # Empty when the server gives none that can be verified.
    content_id: str = ""
    size: int | None = None


class Manifest(Struct, frozen=True, array_like=True):
    paths: tuple[str, ...]
    # What is known so far of the tokenizer files and weights, by path.
    files: dict[str, RemoteFile]
    # The version of each base against which these files were judged.
    bases: dict[str, str] = {}

    @classmethod
    def of(cls, files: dict[str, RemoteFile]) -> "Manifest":
        wanted = [*wanted_paths(tokenizer_folders(tuple(files))), *filter(is_weights, files)]
        return cls(tuple(files), {path: files[path] for path in wanted if files[path].content_id})

    @classmethod
    def decode(cls, stored: bytes | None) -> "Manifest | None":
        """Read a stored manifest, or return None. It only spares requests, so that is no loss."""
        try:
            return msgspec.msgpack.decode(zlib.decompress(stored), type=cls) if stored else None
        except (zlib.error, msgspec.DecodeError):
            return None

    def encode(self) -> bytes:
        return zlib.compress(msgspec.msgpack.encode(self), 1)


@lru_cache(maxsize=32)
def tokenizer_folders(paths: tuple[str, ...]) -> tuple[FolderPlan, ...]:
    """Group paths by tokenizer. Cached, since one training script's repos share names."""
    present = frozenset(paths)

    def complete(plan: FolderPlan) -> FolderPlan:
        name = posixpath.basename(plan.prefix)
        return with_neighbours(plan, name, lambda other: path_in(plan, other) in present)

    return tuple(map(complete, plan_folders(paths)))


def base_plan(manifest: Manifest, prefix: str, in_pipeline: bool) -> FolderPlan | None:
    """Pick the base's folder that stands for a descendant's: the same one, or else the root."""
    plans = {plan.prefix: plan for plan in tokenizer_folders(manifest.paths)}
    if prefix in plans or in_pipeline:
        return plans.get(prefix)
    return plans.get("") or plan_without_tokenizer(manifest.paths)


def wanted_paths(plans: Iterable[FolderPlan]) -> list[str]:
    return list(dict.fromkeys(path_in(plan, name) for plan in plans for name in plan.wanted))


def path_in(plan: FolderPlan, name: str) -> str:
    return posixpath.normpath(posixpath.join(plan.prefix, name))


def content_id(given: str | None) -> str:
    """Return a blob id, LFS hash or ETag, if it is a digest. The Hub masks those of gated files."""
    text = (given or "").removeprefix("W/").strip('"').lower()
    return text if _CONTENT_ID.fullmatch(text) else ""
