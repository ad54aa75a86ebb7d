"""Read the token's identity and a repo's pull requests."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from typing import Any
from urllib.parse import quote

import msgspec
from msgspec import Struct, field
from yarl import URL

from tokmend.core.findings import Status
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub.refusals import HubRefusalError, rejected_token
from tokmend.hub.threads import Account, Thread, ThreadEvent
from tokmend.hub.transport import Transport

_MAX_PAGES = 200
_ONLOOKERS = ("read", "no_access")
# Deleted discussions leave gaps in the numbers. This many in a row are taken for the end.
_LONGEST_GAP = 5
_MOST_NUMBERS = 500
_DIFF_HEADER = re.compile(r"^diff --git a/(.+) b/(.+)$", re.MULTILINE)


class DiscussionsOffError(NotCheckedError):
    """The owner has turned discussions, and so pull requests, off."""


class _Named(Struct):
    name: str = "deleted"


class _Author(_Named, rename="camel"):
    is_owner: bool | None = None
    is_org_member: bool | None = None


class _Member(Struct):
    user: str = ""
    name: str = ""


class _Membership(Struct, rename="camel"):
    name: str
    role_in_org: str | None = None


class _Scope(Struct):
    entity: Any = None
    permissions: list[str] = []


class _Grants(Struct):
    everywhere: list[str] = field(default_factory=list, name="global")
    scoped: list[_Scope] = []


class _Token(Struct, rename="camel"):
    role: str | None = None
    fine_grained: _Grants | None = None

    def may_open_pulls(self) -> bool:
        """Return False only when it certainly cannot; the Hub has the last word on the rest."""
        if (grants := self.fine_grained) is None:
            return self.role != "read"
        scoped = (name for scope in grants.scoped for name in scope.permissions)
        return any(
            name.startswith(("repo.", "discussion.")) and name.endswith(".write")
            for name in (*grants.everywhere, *scoped)
        )

    def reach(self) -> str:
        """Digest the owners and repos to which a fine-grained token is limited."""
        if self.fine_grained is None:
            return ""
        entities = sorted(
            msgspec.json.encode(scope.entity, order="sorted")
            for scope in self.fine_grained.scoped
            if any(name.startswith("repo.") for name in scope.permissions)
        )
        return hashlib.sha256(b"".join(entities)).hexdigest()[:8]


class _Auth(Struct, rename="camel"):
    access_token: _Token | None = None


class _Identity(Struct):
    name: str
    orgs: list[_Membership] | None = None
    auth: _Auth | None = None


class _Event(Struct, rename="camel"):
    type: str
    id: str = ""
    created_at: datetime | None = None
    author: _Author | None = None
    data: Any = None

    def text(self) -> str:
        match self.data:
            case {"hidden": True}:
                return ""
            case {"latest": {"raw": str(text)}} | {"status": str(text)}:
                return text
            case {"subject": str(text)}:
                return text
        return ""

    def detail(self, name: str) -> Any:
        return self.data.get(name) if isinstance(self.data, dict) else None


class _Changes(Struct, rename="camel"):
    base: str | None = None
    merge_commit_id: str | None = None


class _Discussion(Struct, rename="camel"):
    num: int
    title: str
    status: str
    created_at: datetime
    is_pull_request: bool = True
    locked: bool | None = None
    author: _Named | None = None
    repo: _Named | None = None
    events: list[_Event] = []
    changes: _Changes | None = None
    diff: str | None = None
    # True when the Hub cannot list them.
    files_with_conflicts: list[str] | bool | None = None


class _Page(Struct):
    count: int
    discussions: list[_Discussion]


async def whoami(transport: Transport) -> Account:
    try:
        identity, _ = await transport.get_json(transport.url("/api/whoami-v2"), _Identity)
    except HubRefusalError as refused:
        # No repo is involved, so however a 401 is worded, it is about the token.
        if refused.http_status == 401 and refused.status is Status.DENIED:
            raise rejected_token("HTTP 401") from None
        raise
    token = (identity.auth and identity.auth.access_token) or _Token()
    orgs = identity.orgs or ()
    return Account(
        name=identity.name,
        orgs=tuple(org.name for org in orgs if org.role_in_org not in _ONLOOKERS),
        read_only_orgs=tuple(org.name for org in orgs if org.role_in_org == "read"),
        may_open_pulls=token.may_open_pulls(),
        token_reach=token.reach(),
    )


async def list_members(transport: Transport, owner: str) -> set[str]:
    """Return an organisation's visible members in lower case. A user has none."""
    members: set[str] = set()
    url: URL | None = transport.url(f"/api/organizations/{quote(owner)}/members")
    for _ in range(_MAX_PAGES):
        if url is None:
            break
        try:
            page, url = await transport.get_json(url, list[_Member], lenient=True)
        except HubRefusalError:
            break
        members.update((member.user or member.name).lower() for member in page)
    return members


async def list_threads(transport: Transport, repo: str) -> list[Thread]:
    """List a repo's pull requests, without their events. A partial listing is an error."""
    found: dict[int, _Discussion] = {}
    for page_number in count():
        query = [("p", str(page_number)), ("type", "pull_request"), ("status", "all")]
        with _naming_discussions_off():
            page, _ = await transport.get_json(transport.url(_path(repo), query), _Page)
        found |= {item.num: item for item in page.discussions}
        if len(found) >= page.count:
            break
        if not page.discussions or page_number == _MAX_PAGES:
            raise NotCheckedError(Status.ERROR, "the Hub's list of pull requests is incomplete")
    return [_thread(transport, repo, item) for item in found.values() if item.is_pull_request]


async def count_up_threads(transport: Transport, repo: str) -> list[Thread]:
    """Read a repo's pull requests number by number, for when their listing fails."""
    found, last = [], 0
    for number in range(1, _MOST_NUMBERS):
        if item := await _read_discussion(transport, repo, number):
            found.append(item)
            last = number
        elif number - last >= _LONGEST_GAP:
            return [_thread(transport, repo, item) for item in found if item.is_pull_request]
    raise NotCheckedError(Status.ERROR, "the repo has too many discussions to read one by one")


async def read_thread(transport: Transport, repo: str, number: int) -> Thread | None:
    """Read a pull request with its events. None when there is no such pull request."""
    item = await _read_discussion(transport, repo, number)
    return _thread(transport, repo, item) if item and item.is_pull_request else None


async def _read_discussion(transport: Transport, repo: str, number: int) -> _Discussion | None:
    url = transport.url(f"{_path(repo)}/{number}", [("diff", "1")])
    try:
        with _naming_discussions_off():
            item, _ = await transport.get_json(url, _Discussion)
    except HubRefusalError as refused:
        if refused.http_status in (404, 410):
            return None
        raise
    return item


def _path(repo: str) -> str:
    return f"/api/models/{quote(repo)}/discussions"


def _thread(transport: Transport, repo: str, item: _Discussion) -> Thread:
    repo = item.repo.name if item.repo else repo
    # An event need not name its author. Markers, not authors alone, tell whose it is.
    author = (item.author or _Named()).name
    changes = [e.created_at for e in item.events if e.type == "status-change" and e.created_at]
    merging = item.changes or _Changes()
    return Thread(
        number=item.num,
        url=str(transport.url(f"/{quote(repo)}/discussions/{item.num}").with_user(None)),
        title=item.title,
        author=author,
        status=item.status,
        created_at=_aware(item.created_at),
        status_changed_at=_aware(changes[-1]) if changes else None,
        locked=bool(item.locked),
        conflicted=bool(item.files_with_conflicts),
        base=(merging.base or "main").removeprefix("refs/heads/"),
        merge_commit=merging.merge_commit_id,
        changed_paths=tuple(
            path for pair in _DIFF_HEADER.findall(item.diff or "") for path in pair
        ),
        events=tuple(
            ThreadEvent(
                event.type,
                event.author.name if event.author else author,
                event.text(),
                event.created_at and _aware(event.created_at),
                by_owner=_speaks_for(event.author, repo),
                id=event.id,
                commit=str(event.detail("oid") or ""),
                hidden=bool(event.detail("hidden")),
                edited=bool(event.detail("edited")),
            )
            for event in item.events
        ),
    )


def _speaks_for(author: _Author | None, repo: str) -> bool:
    if author is None:
        return False
    is_namesake = author.name.lower() == repo.partition("/")[0].lower()
    return is_namesake or bool(author.is_owner or author.is_org_member)


def _aware(moment: datetime) -> datetime:
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


@contextmanager
def _naming_discussions_off() -> Iterator[None]:
    try:
        yield
    except HubRefusalError as refused:
        if "discussions are disabled" in str(refused).lower():
            raise DiscussionsOffError(Status.DENIED, "discussions are turned off") from None
        raise
