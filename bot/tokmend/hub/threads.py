"""Pull requests and accounts, as the Hub shows them."""

from datetime import datetime

from msgspec import Struct


class Account(Struct, frozen=True, kw_only=True):
    """Whom the token speaks for."""

    name: str
    # The organisations in which it may do more than read.
    orgs: tuple[str, ...] = ()
    read_only_orgs: tuple[str, ...] = ()
    may_open_pulls: bool = True
    # A digest of what a fine-grained token is limited to; empty for any other token.
    token_reach: str = ""

    def is_named(self, name: str) -> bool:
        return name.lower() == self.name.lower()

    def looks_after(self, owner: str) -> bool:
        return owner.lower() in map(str.lower, (self.name, *self.orgs))

    @property
    def owners(self) -> tuple[str, ...]:
        """Itself and its organisations, whatever its role there, in lower case."""
        return tuple(map(str.lower, (self.name, *self.orgs, *self.read_only_orgs)))


class ThreadEvent(Struct, frozen=True):
    # comment, commit or status-change.
    kind: str
    author: str
    # A comment's text, a commit's subject, or the new status.
    text: str = ""
    at: datetime | None = None
    # Whether its author is the repo's owner, or a member of that organisation.
    by_owner: bool = False
    id: str = ""
    # The id of the commit that a commit event stands for.
    commit: str = ""
    # A hidden comment has lost its text, and can never be edited.
    hidden: bool = False
    edited: bool = False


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
    # A locked thread takes no comments.
    locked: bool = False
    # The branch that it would be merged into.
    base: str = "main"
    merge_commit: str | None = None
    # As far as the Hub's diff names them.
    changed_paths: tuple[str, ...] = ()
    events: tuple[ThreadEvent, ...] = ()

    @property
    def is_live(self) -> bool:
        return self.status not in ("closed", "merged")
