"""Pull requests and accounts, as the Hub shows them."""

from datetime import datetime

from msgspec import Struct


class Account(Struct, frozen=True):
    """Whom the token speaks for."""

    name: str
    # The organisations in which it may do more than read.
    orgs: tuple[str, ...] = ()
    may_open_pulls: bool = True

    def is_named(self, name: str) -> bool:
        return name.lower() == self.name.lower()

    def looks_after(self, owner: str) -> bool:
        return owner.lower() in map(str.lower, (self.name, *self.orgs))


class ThreadEvent(Struct, frozen=True):
    # comment, commit or status-change.
    kind: str
    author: str
    # A comment's text, a commit's subject, or the new status.
    text: str = ""
    at: datetime | None = None


class Thread(Struct, frozen=True, kw_only=True):
    """A pull request on the Hub, whoever opened it."""

    number: int
    url: str
    title: str
    author: str
    # draft, open, closed or merged.
    status: str
    created_at: datetime
    status_changed_at: datetime | None = None
    conflicted: bool = False
    events: tuple[ThreadEvent, ...] = ()

    @property
    def is_live(self) -> bool:
        return self.status not in ("closed", "merged")
