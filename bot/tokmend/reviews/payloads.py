"""Read a Hub webhook's payload. It is untrusted, so nothing but names is taken from it."""

import re
import sys
from collections.abc import Mapping
from os import fspath
from pathlib import Path

import msgspec
from msgspec import Struct

from tokmend.core.arguments import StrPath
from tokmend.core.errors import TokmendError
from tokmend.core.limits import MB
from tokmend.core.targets import HubTarget, parse_hub_target
from tokmend.core.text import quote
from tokmend.core.user_files import decode_typed
from tokmend.reviews.targets import PULL_REF

_MOST_BYTES = 4 * MB
_MOST_PULLS = 20
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class Push(Struct, frozen=True):
    # None for a branch's first commit.
    before: str | None
    after: str


class HubEvent(Struct, frozen=True):
    """What a payload asks to have read. With neither pull requests nor a push, that is nothing."""

    repo: str = ""
    pulls: tuple[int, ...] = ()
    push: Push | None = None


class _Kind(Struct):
    scope: str
    action: str = ""


class _Repo(Struct):
    name: str
    type: str = "model"


class _Discussion(Struct, rename="camel"):
    num: int
    is_pull_request: bool = False


class _Ref(Struct, rename="camel"):
    ref: str
    old_sha: str | None = None
    new_sha: str | None = None


class _Payload(Struct, rename="camel"):
    event: _Kind
    repo: _Repo
    discussion: _Discussion | None = None
    updated_refs: list[_Ref] | None = None


def read_event(source: StrPath | Mapping[str, object]) -> HubEvent:
    """Take a parsed payload, its file, or `-` for standard input."""
    try:
        if isinstance(source, Mapping):
            payload = msgspec.convert(source, _Payload)
        else:
            payload = msgspec.json.decode(_read(fspath(source)), type=_Payload)
    except (msgspec.DecodeError, RecursionError) as error:
        raise TokmendError(f"the event is not a Hub webhook's payload: {error}") from None
    if payload.repo.type != "model":
        return HubEvent()
    repo, thread = _repo_name(payload.repo.name), payload.discussion
    # Comments ask for nothing, so those that tokmend writes start no loop.
    if payload.event.scope == "discussion" and payload.event.action != "delete":
        refs = [f"refs/pr/{thread.num}"] if thread and thread.is_pull_request else []
        return HubEvent(repo, _pulls(refs))
    if payload.event.scope != "repo.content":
        return HubEvent(repo)
    moved = [ref for ref in payload.updated_refs or () if _commit(ref.new_sha)]
    main = next((ref for ref in moved if ref.ref == "refs/heads/main"), None)
    push = Push(_commit(main.old_sha), main.new_sha or "") if main else None
    return HubEvent(repo, _pulls([ref.ref for ref in moved]), push)


def _read(name: str) -> str:
    try:
        if name == "-":
            content = sys.stdin.buffer.read(_MOST_BYTES + 1)
        else:
            with Path(name).expanduser().open("rb") as stream:
                content = stream.read(_MOST_BYTES + 1)
    except OSError as error:
        raise TokmendError(f"cannot read the event {quote(name)}: {error.strerror}") from None
    if len(content) > _MOST_BYTES:
        raise TokmendError(f"the event is over {_MOST_BYTES // MB} MB, which no payload is")
    if not (text := decode_typed(content, "the event")).strip():
        raise TokmendError("the event is empty")
    return text


def _repo_name(name: str) -> str:
    """Accept owner/name alone, where a user may also type a URL or a revision."""
    if name.count("/") != 1 or parse_hub_target(name) != HubTarget(name):
        raise TokmendError(f"the event names {quote(name)}, which is no repo")
    return name


def _pulls(refs: list[str]) -> tuple[int, ...]:
    numbers = sorted({int(match[1]) for ref in refs if (match := PULL_REF.fullmatch(ref))})
    if len(numbers) > _MOST_PULLS:
        raise TokmendError(f"the event names over {_MOST_PULLS} pull requests")
    return tuple(numbers)


def _commit(sha: str | None) -> str | None:
    """Validate a commit id. Return None for the zeros or null of a new or deleted ref."""
    if not sha or not sha.strip("0"):
        return None
    if not _COMMIT.fullmatch(sha):
        raise TokmendError(f"the event names {quote(sha)}, which is no commit")
    return sha
