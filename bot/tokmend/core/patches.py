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
    # The library that the loader is a release of; empty for tokmend's own.
    library: str = ""
    # Whether the loader worked before, and gives every text that was tried the ids that it gave.
    keeps_ids: bool = False
    # How many of the probe texts change.
    texts_with_other_ids: int = 0
    texts_decoded_otherwise: int = 0
    # What the tokens that the operation is about encode to afterwards.
    matched: str = ""
    # What its users could rely on before, and no longer can: a method, an input, a batch's shape.
    loses: tuple[str, ...] = ()
    # The sizes, limits and shapes that change, a clause each.
    other_changes: tuple[str, ...] = ()


class Proof(Struct, frozen=True, kw_only=True):
    """What verification established, besides the rows of the real loaders."""

    # The number of probe texts.
    texts: int = 0
    mends_finding: bool = False
    # The finding's rule says that it hurts certain loaders, which may not be among those run.
    is_about_loaders: bool = False
    # What a user's code may rely on today and no row shows, a sentence each.
    gives_up: tuple[str, ...] = ()
    # How many other fixes were made in the same trial.
    other_fixes: int = 0
    # The rules of the errors and warnings that come to light.
    revealed: tuple[str, ...] = ()
    # The tokenizer's main file, if it was absent or did not load before.
    newly_loading: str = ""
    was_absent: bool = False
    # The rows of the libraries that tokmend runs itself.
    built_in: tuple[LoaderOutcome, ...] = ()
    # The rows of the further ways to open the folder, such as a class that is called directly.
    consumers: tuple[LoaderOutcome, ...] = ()
    # Why a real loader was not run, by loader.
    not_run: dict[str, str] = {}
    # What the operation checked by itself, a sentence each.
    established: tuple[str, ...] = ()
    # Why a fix that its rule calls safe is not.
    not_safe: tuple[str, ...] = ()
    # A change of ids on which all loaders agreed, which only the fix of those ids may make.
    agreed_change: str = ""
    # The consumers that may have trained the model, and keep their ids.
    kept_by: tuple[str, ...] = ()
    # Why the fix is unsafe.
    not_recommended: str = ""


class Verified(Struct, frozen=True, kw_only=True):
    """An operation that passed verification."""

    # The effect in a few words, as the title of a pull request gives it.
    title: str = ""
    summary: str
    changes: tuple[Change, ...]
    facts: Proof = field(default_factory=Proof)
    # The facts and the loaders' rows, as sentences.
    proof: tuple[str, ...] = ()
    # Probe texts that changed: `actual` is from before and `expected` from after.
    differences: tuple[Evidence, ...] = ()
    loaders: tuple[LoaderOutcome, ...] = ()
    # What is left for the owner to look at.
    notes: tuple[str, ...] = ()
    # The old values are private, so nothing that words the change may show them.
    conceals: bool = False

    def decoding_changes_in(self) -> tuple[str, ...]:
        """Return the real loaders that afterwards decode the same ids to another text."""
        return tuple(row.loader for row in self.loaders if row.texts_decoded_otherwise)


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
