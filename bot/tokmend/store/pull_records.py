"""Pull requests as tokmend records them."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from tokmend.core.findings import FixLevel, Severity

# Stands for the rules of a pull request whose description can no longer be read.
UNKNOWN_RULES = ("*",)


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
    SUPERSEDED = "superseded"
    IGNORED = "ignored"


class OptOut(StrEnum):
    """What a reply asked tokmend to leave alone."""

    REPO = "repo"
    OWNER = "owner"
    # Either of those, from someone who does not speak for the owner.
    BYSTANDER = "bystander"


class VerifiedWith(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The options that decide which rules can run, and the level that the fixes needed."""

    # Never unsafe: a pull request names those rules one by one.
    fixes: FixLevel = FixLevel.SAFE
    weights: bool = False
    reference: str | None = None
    exclude_paths: tuple[str, ...] = ()
    corpus: bool = False
    runtimes: tuple[str, ...] = ()
    oldest_tokenizers: tuple[int, ...] | None = None
    oldest_transformers: tuple[int, ...] | None = None
    # The rules that were selected although the settings ignored them.
    overruled: tuple[str, ...] = ()


class Pull(Struct, frozen=True, kw_only=True):
    """tokmend's record of one pull request, or of the attempt to open one."""

    # None until it is stored.
    id: int | None = None
    state: PullState
    nonce: str
    author: str
    title: str
    rules: tuple[str, ...]
    # Those of `rules` whose fix is neither safe nor recommended.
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
    # Whether its marker has ever been seen on the Hub; None until it has been read back.
    marked: bool | None = True
    # True while a commit that tokmend added still lacks its comment.
    unexplained: bool = False
    # Set while some publisher is adding a commit.
    amending_since: datetime | None = None

    def offers(self, rule: str, level: FixLevel) -> bool:
        highest = self.options.fixes if self.options else FixLevel.SAFE
        return rule in self.unsafe_rules or (rule in self.rules and highest.includes(level))


class Reply(Struct, frozen=True):
    """Someone else's comment on a pull request."""

    position: int
    author: str
    text: str
    at: datetime


class Fixable(Struct, frozen=True):
    """A current finding that has a fix."""

    rule: str
    level: FixLevel
    severity: Severity
    file: str
    accepted: bool = False
    # The finding's place, wording and vocabulary: equal ones most likely get the same patch.
    details: tuple[str | None, ...] = ()


class ScannedRepo(Struct, frozen=True, kw_only=True):
    """A scanned repo, as far as publishing needs it."""

    id: int
    name: str
    hub_id: str | None = None
    fixes: tuple[Fixable, ...] = ()
    # Whether it is gone or excluded.
    is_left_out: bool = False


class Stop(Struct, frozen=True):
    """A request to stop, in a reply on someone else's pull request."""

    opt_out: OptOut
    url: str


class Usage(Struct, frozen=True, kw_only=True):
    """What counts against the caps. A submission of unknown outcome counts as opened."""

    # Pull requests and review comments.
    last_day: int = 0
    # These three are of one owner.
    open: int = 0
    merged: int = 0
    declined: int = 0
    # The address of an open pull request, anywhere, that arrived without its marker.
    unmarked: str | None = None


class History(Struct, frozen=True):
    """What the records say about one repo and its owner."""

    # The oldest first.
    pulls: list[Pull]
    owner_opted_out: bool
    usage: Usage
    stops: list[Stop] = []


def owner_of(repo: str) -> str:
    return repo.partition("/")[0].lower()
