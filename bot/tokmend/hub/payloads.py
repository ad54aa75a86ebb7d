"""The Hub's JSON. Servers differ, so nearly every field is optional."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, TypeVar, get_args

import msgspec
from msgspec import Meta, Struct, field

from tokmend.core.repos import RepoInfo
from tokmend.hub.manifest import Manifest, RemoteFile, content_id

T = TypeVar("T")

_fields = cache(msgspec.structs.fields)
_BASE_TAG = re.compile(r"base_model:(?:(\w+):)?([\w./-]+)")


def salvage(body: bytes, shape: type[T]) -> T:
    """Decode a struct or a list of them, without the fields that have odd values."""
    with suppress(ValueError):
        return msgspec.json.decode(body, type=shape)
    # This parser also takes NaN, huge numbers and half a surrogate pair.
    found = json.loads(body)
    if isinstance(found, list) and (inner := get_args(shape)):
        found = [_sound_fields(item, inner[0]) for item in found if isinstance(item, dict)]
    elif isinstance(found, dict) and not get_args(shape):
        found = _sound_fields(found, shape)
    return msgspec.convert(found, shape)


def _sound_fields(given: dict[str, Any], shape: Any) -> dict[str, Any]:
    sound = {}
    for declared in _fields(shape):
        with suppress(KeyError, ValueError):
            encoded = msgspec.json.encode(given[declared.encode_name])
            sound[declared.encode_name] = msgspec.json.decode(encoded, type=declared.type)
    return sound


class _Lfs(Struct):
    # Trees call the content's hash `oid`, and repo info calls it `sha256`.
    oid: str | None = None
    sha256: str | None = None
    size: int | None = None


def _remote_file(blob_id: str | None, size: int | None, lfs: _Lfs | None) -> RemoteFile:
    if lfs:
        return RemoteFile(content_id(lfs.sha256 or lfs.oid), size if lfs.size is None else lfs.size)
    return RemoteFile(content_id(blob_id), size)


class TreeEntry(Struct):
    path: str
    type: str = "file"
    oid: str | None = None
    size: int | None = None
    lfs: _Lfs | None = None

    def file(self) -> RemoteFile:
        return _remote_file(self.oid, self.size, self.lfs)


class _Sibling(Struct, rename="camel", gc=False):
    rfilename: str
    blob_id: str | None = None
    size: int | None = None
    lfs: _Lfs | None = None


class Model(Struct, rename="camel"):
    """A repo's metadata, or an item of the listing."""

    id: str | None = None
    model_id: str | None = None
    hub_id: str | None = field(default=None, name="_id")
    sha: str | None = None
    private: bool | None = None
    gated: bool | str | None = None
    disabled: bool | None = None
    downloads: Annotated[int, Meta(ge=0, le=2**63 - 1)] | None = None
    last_modified: str | None = None
    tags: list[Any] | None = None
    base_models: Any = None
    siblings: list[_Sibling] | None = None

    def info(self, asked: str = "") -> RepoInfo:
        tags = tuple(tag for tag in self.tags or () if isinstance(tag, str))
        base, relation = _declared_base(self.base_models) or _tagged_base(tags)
        return RepoInfo(
            name=self.id or self.model_id or asked,
            hub_id=self.hub_id,
            revision=self.sha or None,
            private=self.private,
            gated=None if self.gated is None else bool(self.gated),
            disabled=self.disabled,
            downloads=self.downloads,
            last_modified=_moment(self.last_modified),
            base_model=base,
            base_relation=relation,
            tags=tags,
            paths=None if self.siblings is None else tuple(s.rfilename for s in self.siblings),
        )

    def manifest(self) -> Manifest | None:
        """List the files. None when the server ignored `blobs=true`, as it may omit some."""
        if not self.siblings or not all(s.blob_id or s.lfs for s in self.siblings):
            return None
        return Manifest.of(
            {s.rfilename: _remote_file(s.blob_id, s.size, s.lfs) for s in self.siblings}
        )


def _declared_base(declared: Any) -> tuple[str, str | None] | None:
    match declared:
        case [first, *_]:
            return _declared_base(first)
        case {"models": [{"id": str(name)}, *_]}:
            relation = declared.get("relation")
            return name, relation if isinstance(relation, str) else None
    return None


def _tagged_base(tags: tuple[str, ...]) -> tuple[str | None, str | None]:
    matches = [match for tag in tags if (match := _BASE_TAG.fullmatch(tag))]
    best = next((match for match in matches if match[1]), matches[0] if matches else None)
    return (best[2], best[1]) if best else (None, None)


def _moment(text: str | None) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    if not 1970 <= moment.year < 9999:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
