"""What a verified change to a tokenizer's files looks like."""

from enum import StrEnum

from msgspec import Struct, field

from tokmend.core.findings import Evidence, Finding, FixLevel


class Change(Struct, frozen=True):
    """One edit for people to read. Values are short JSON or text; None means absent."""

    file: str
    pointer: str
    before: str | None
    after: str | None
    # A run of like edits is shown as its first, with the run's length.
    count: int = 1
    # True when `before` and `after` are the names of a key, which keeps its value.
    renamed: bool = False


class LoaderEffect(StrEnum):
    UNCHANGED = "unchanged"
    NOW_LOADS = "now-loads"
    CHANGED = "changed"
    IGNORED = "ignored"
    STILL_FAILS = "still-fails"
    BROKEN = "broken"


class LoaderOutcome(Struct, frozen=True):
    """One row of the before-and-after table."""

    loader: str
    before: str
    after: str
    effect: LoaderEffect
    # One text, the same in every row: `actual` is from before and `expected` from after.
    example: Evidence | None = None
    # Whether the loader worked before, and gives every text that was tried the ids that it gave.
    keeps_ids: bool = False


class Verified(Struct, frozen=True, kw_only=True):
    """An operation that passed verification."""

    # The effect in a few words, as the title of a pull request gives it.
    title: str = ""
    summary: str
    changes: tuple[Change, ...]
    # What verification established, a sentence each.
    proof: tuple[str, ...]
    # Probe texts that changed: `actual` is from before and `expected` from after.
    differences: tuple[Evidence, ...] = ()
    loaders: tuple[LoaderOutcome, ...] = ()
    # What is left for the owner to look at.
    notes: tuple[str, ...] = ()


class AppliedFix(Verified, frozen=True, kw_only=True):
    """A fix that passed verification."""

    finding: Finding
    # The lowest level that applies it.
    level: FixLevel = FixLevel.UNSAFE
    # True when the finding appeared only after an earlier fix.
    is_follow_up: bool = False


class RefusedFix(Struct, frozen=True):
    finding: Finding
    reason: str


class Patch(Struct, frozen=True, kw_only=True):
    """A verified change. Every path is relative to the target."""

    # The whole new content of each changed or created file.
    files: dict[str, bytes] = field(default_factory=dict)
    applied: tuple[AppliedFix, ...] = ()
    refused: tuple[RefusedFix, ...] = ()
    # The operations that a user asked for by name, such as a rename. They mend no finding.
    requested: tuple[Verified, ...] = ()
    # What a check reports once the files are written.
    remaining: tuple[Finding, ...] = ()

    def __add__(self, other: "Patch") -> "Patch":
        return Patch(
            files=self.files | other.files,
            applied=self.applied + other.applied,
            refused=self.refused + other.refused,
            requested=self.requested + other.requested,
            remaining=self.remaining + other.remaining,
        )
