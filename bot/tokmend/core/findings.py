"""What a check reports."""

from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct


class Severity(StrEnum):
    """Equal to its string, and ordered by rank: an error is the greatest."""

    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    @property
    def rank(self) -> int:
        """Higher is worse."""
        return _RANKS[self]

    def __lt__(self, other: str) -> bool:
        return self.rank < Severity(other).rank

    def __le__(self, other: str) -> bool:
        return self.rank <= Severity(other).rank

    def __gt__(self, other: str) -> bool:
        return self.rank > Severity(other).rank

    def __ge__(self, other: str) -> bool:
        return self.rank >= Severity(other).rank


_RANKS = {Severity.NOTE: 1, Severity.WARNING: 2, Severity.ERROR: 3}


class FixLevel(StrEnum):
    """What a fix promises. To ask for a level is to ask for those before it too."""

    SAFE = "safe"
    RECOMMENDED = "recommended"
    UNSAFE = "unsafe"

    def includes(self, other: "FixLevel") -> bool:
        levels = list(FixLevel)
        return levels.index(other) <= levels.index(self)


class Status(StrEnum):
    CHECKED = "checked"
    NO_TOKENIZER = "no-tokenizer"
    DENIED = "denied"
    NOT_FOUND = "not-found"
    TOO_LARGE = "too-large"
    ERROR = "error"

    @property
    def is_verdict(self) -> bool:
        """False when the target could not be checked, which is never the same as clean."""
        return self in (Status.CHECKED, Status.NO_TOKENIZER)


class Evidence(Struct, frozen=True):
    """A text, with the ids (or the decoded text, or the error) that it gets and should get."""

    text: str
    actual: tuple[int, ...] | str
    expected: tuple[int, ...] | str | None = None
    # The loader that gives `actual`; None stands for the file's own pipeline.
    loader: str | None = None
    # True when a real loader gave `actual`, and false for a prediction.
    observed: bool = False


class Finding(Struct, frozen=True, kw_only=True):
    """One cause in one place. Within a target, (rule, file, pointer) identifies it over time."""

    rule: str
    severity: Severity
    file: str
    pointer: str
    message: str
    fix: FixLevel | None = None
    # Whether `--fixes recommended` mends it; never so for a note.
    recommended: bool = False
    runtimes: tuple[str, ...] = ()
    count: int = 1
    evidence: tuple[Evidence, ...] = ()
    # What the fix changes or, without a fix, what the owner can do.
    help: str = ""
    # Both count from 1, the column in characters. Set only when places were asked for.
    line: int | None = None
    column: int | None = None
    # The part of that line around the place, and where in it the place starts and ends.
    excerpt: tuple[str, int, int] | None = None
    # For a scan's `ids-changed`: the commit whose tokenizer the weights went with.
    earlier_commit: str | None = None

    @property
    def is_worth_fixing(self) -> bool:
        """Whether to point a user to its fix. A note is not worth an unsafe one."""
        is_note = self.severity is Severity.NOTE
        return self.fix is FixLevel.SAFE or (self.fix is not None and not is_note)


# How the reason of a skip ends when default loaders were absent.
NOT_INSTALLED = "it could not be installed"


class Skipped(Struct, frozen=True):
    """A rule that could not run on the tokenizer in `folder`."""

    rule: str
    folder: str
    reason: str


class TokenizerIdentity(Struct, frozen=True):
    """Enough to tell whether two repos share a tokenizer, and whether ids have drifted."""

    folder: str
    # The content id of the file that holds the vocabulary.
    content_id: str
    # Tokens after loading, added ones included.
    size: int
    # A digest of each run of ID_BLOCK consecutive ids' tokens, in the base vocabulary.
    blocks: tuple[str, ...]
    base_size: int
    # Added tokens as (id, text), by id.
    added: tuple[tuple[int, str], ...]


ID_BLOCK = 1024


class TargetResult(Struct, frozen=True, kw_only=True):
    """The outcome for one folder, file or repo."""

    target: str
    status: Status
    findings: tuple[Finding, ...] = ()
    # Why the status is not `checked`.
    reason: str | None = None
    skipped: tuple[Skipped, ...] = ()
    # The commit that was read, for a Hub repo.
    revision: str | None = None


def reaches(findings: Iterable[Finding], threshold: Severity) -> bool:
    return any(finding.severity >= threshold for finding in findings)
