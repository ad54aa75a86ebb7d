"""Pull requests as tokmend records them."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct


class PullState(StrEnum):
    PLANNED = "planned"
    SUBMITTING = "submitting"
    OPEN = "open"
    MERGED = "merged"
    DECLINED = "declined"
    WITHDRAWN = "withdrawn"
    DROPPED = "dropped"


class Withdrawal(StrEnum):
    """Why tokmend closed a pull request of its own."""

    FIXED = "fixed"
    CONFLICT = "conflict"
    TWIN = "twin"
    RECALLED = "recalled"


class OptOut(StrEnum):
    REPO = "repo"
    OWNER = "owner"


class VerifiedWith(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The options that decide which rules can run."""

    weights: bool = False
    corpus: bool = False
    runtimes: tuple[str, ...] = ()
    oldest_tokenizers: tuple[int, ...] | None = None
    oldest_transformers: tuple[int, ...] | None = None


class Pull(Struct, frozen=True, kw_only=True):
    """tokmend's record of one pull request, or of the attempt to open one."""

    # None until it is stored.
    id: int | None = None
    state: PullState
    nonce: str
    author: str
    title: str
    rules: tuple[str, ...]
    # Those of `rules` whose fix changes behaviour.
    unsafe_rules: tuple[str, ...] = ()
    # Digests of the tokenizer files that the patch was verified on, and of its changes.
    basis: str = ""
    edits: str = ""
    # None when an earlier release opened it.
    options: VerifiedWith | None = None
    # Digests of the edit that the operator asked for (empty for fixes), and of the new files.
    request: str = ""
    digest: str = ""
    number: int | None = None
    url: str | None = None
    reason: str | None = None
    withdrawal: Withdrawal | None = None
    recalled_rules: tuple[str, ...] = ()
    opt_out: OptOut | None = None
    # True when it was found on the Hub and this database had no record of it.
    recovered: bool = False
    created_at: datetime
    closed_at: datetime | None = None


class ScannedRepo(Struct, frozen=True, kw_only=True):
    """A scanned repo, as far as publishing needs it."""

    id: int
    name: str
    hub_id: str | None = None
    # The rules of its current findings that have a fix.
    safe_rules: tuple[str, ...] = ()
    unsafe_rules: tuple[str, ...] = ()


class Usage(Struct, frozen=True, kw_only=True):
    """What counts against the caps. A submission of unknown outcome counts as opened."""

    last_day: int = 0
    # These three are of one owner.
    open: int = 0
    merged: int = 0
    declined: int = 0


def owner_of(repo: str) -> str:
    return repo.partition("/")[0].lower()
