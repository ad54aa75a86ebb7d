"""Read the token's identity and a repo's pull requests."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from typing import Any
from urllib.parse import quote

from msgspec import Struct, field

from tokmend.core.findings import Status
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub.refusals import HubRefusalError
from tokmend.hub.threads import Account, Thread, ThreadEvent
from tokmend.hub.transport import Transport

_MAX_PAGES = 200
_ONLOOKERS = ("read", "no_access")
_PULL_PERMISSIONS = {"discussion.write", "repo.write"}


class DiscussionsOffError(NotCheckedError):
    """The owner has turned discussions, and so pull requests, off."""


class _Named(Struct):
    name: str = "deleted"


class _Membership(Struct, rename="camel"):
    name: str
    role_in_org: str | None = None


class _Scope(Struct):
    permissions: list[str] = []


class _Grants(Struct):
    everywhere: list[str] = field(default_factory=list, name="global")
    scoped: list[_Scope] = []


class _Token(Struct, rename="camel"):
    role: str | None = None
    fine_grained: _Grants | None = None

    def may_open_pulls(self) -> bool:
        """False only when it certainly cannot; the Hub has the last word on the rest."""
        if (grants := self.fine_grained) is None:
            return self.role != "read"
        held = {*grants.everywhere, *(name for s in grants.scoped for name in s.permissions)}
        return bool(held & _PULL_PERMISSIONS)


class _Auth(Struct, rename="camel"):
    access_token: _Token | None = None


class _Identity(Struct):
    name: str
    orgs: list[_Membership] | None = None
    auth: _Auth | None = None


class _Event(Struct, rename="camel"):
    type: str
    created_at: datetime | None = None
    author: _Named | None = None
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


class _Discussion(Struct, rename="camel"):
    num: int
    title: str
    status: str
    created_at: datetime
    is_pull_request: bool = True
    author: _Named | None = None
    repo: _Named | None = None
    events: list[_Event] = []
    # True when the Hub cannot list them.
    files_with_conflicts: list[str] | bool | None = None


class _Page(Struct):
    count: int
    discussions: list[_Discussion]


async def whoami(transport: Transport) -> Account:
    identity, _ = await transport.get_json(transport.url("/api/whoami-v2"), _Identity)
    token = (identity.auth and identity.auth.access_token) or _Token()
    orgs = tuple(org.name for org in identity.orgs or () if org.role_in_org not in _ONLOOKERS)
    return Account(identity.name, orgs, token.may_open_pulls())


async def list_threads(transport: Transport, repo: str) -> list[Thread]:
    """Every pull request of a repo, without its events. A partial listing is an error."""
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


async def read_thread(transport: Transport, repo: str, number: int) -> Thread | None:
    """None when there is no such pull request."""
    url = transport.url(f"{_path(repo)}/{number}", [("diff", "1")])
    try:
        with _naming_discussions_off():
            item, _ = await transport.get_json(url, _Discussion)
    except HubRefusalError as refused:
        if refused.http_status in (404, 410):
            return None
        raise
    return _thread(transport, repo, item)


def _path(repo: str) -> str:
    return f"/api/models/{quote(repo)}/discussions"


def _thread(transport: Transport, repo: str, item: _Discussion) -> Thread:
    repo = item.repo.name if item.repo else repo
    # An event need not name its author. Markers, not authors alone, tell whose it is.
    author = (item.author or _Named()).name
    changes = [e.created_at for e in item.events if e.type == "status-change" and e.created_at]
    return Thread(
        number=item.num,
        url=str(transport.url(f"/{quote(repo)}/discussions/{item.num}").with_user(None)),
        title=item.title,
        author=author,
        status=item.status,
        created_at=_aware(item.created_at),
        status_changed_at=_aware(changes[-1]) if changes else None,
        conflicted=bool(item.files_with_conflicts),
        events=tuple(
            ThreadEvent(
                event.type,
                event.author.name if event.author else author,
                event.text(),
                event.created_at and _aware(event.created_at),
            )
            for event in item.events
        ),
    )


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
