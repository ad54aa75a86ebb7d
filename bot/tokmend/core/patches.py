"""The outcome of a repair."""

from enum import StrEnum

from msgspec import Struct, field

from tokmend.core.findings import Evidence, Finding, Safety


class Change(Struct, frozen=True):
    """One edit for people to read. Values are short JSON or text; None means absent."""

    file: str
    pointer: str
    before: str | None
    after: str | None
    # A run of like edits is shown as its first, with the run's length.
    count: int = 1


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


class AppliedFix(Struct, frozen=True, kw_only=True):
    """A fix that passed verification."""

    finding: Finding
    safety: Safety
    summary: str
    changes: tuple[Change, ...]
    # What verification established, a sentence each.
    proof: tuple[str, ...]
    # Probe texts that changed: `actual` is before the fix and `expected` after it.
    differences: tuple[Evidence, ...] = ()
    loaders: tuple[LoaderOutcome, ...] = ()


class RefusedFix(Struct, frozen=True):
    finding: Finding
    reason: str


class Patch(Struct, frozen=True, kw_only=True):
    """A verified change. Every path is relative to the target."""

    # The whole new content of each changed or created file.
    files: dict[str, bytes] = field(default_factory=dict)
    applied: tuple[AppliedFix, ...] = ()
    refused: tuple[RefusedFix, ...] = ()
    # What a check reports once the files are written.
    remaining: tuple[Finding, ...] = ()

    def __add__(self, other: "Patch") -> "Patch":
        return Patch(
            files=self.files | other.files,
            applied=self.applied + other.applied,
            refused=self.refused + other.refused,
            remaining=self.remaining + other.remaining,
        )
