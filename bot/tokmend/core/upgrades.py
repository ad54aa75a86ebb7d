"""What `impact` reports."""

from enum import StrEnum

from msgspec import Struct

from tokmend.core.findings import Evidence, FixLevel, Skipped, Status


class Effect(StrEnum):
    """What an upgrade does to a tokenizer, the worst first."""

    FAILS = "fails"
    IDS = "ids"
    CHAT = "chat"
    PAIR = "pair"
    DECODED = "decoded"
    SETTINGS = "settings"
    LOADS = "loads"


class BehaviourChange(Struct, frozen=True, kw_only=True):
    """One way in which an upgrade changes one tokenizer."""

    # Within the target; empty for its root.
    folder: str
    effect: Effect
    message: str
    # `expected` is from the older release, and `actual` from the newer.
    evidence: Evidence | None = None
    # The rule that knows the cause, what it says, and its fix or advice.
    rule: str | None = None
    cause: str | None = None
    fix: FixLevel | None = None
    help: str = ""


class TargetImpact(Struct, frozen=True, kw_only=True):
    target: str
    # False also where it could not be checked; see `status` and `skipped`.
    changed: bool = False
    status: Status = Status.CHECKED
    # Why the status is not `checked`.
    reason: str | None = None
    # These two are known for Hub repos.
    revision: str | None = None
    downloads: int | None = None
    changes: tuple[BehaviourChange, ...] = ()
    # The tokenizers on which the two releases could not be compared.
    skipped: tuple[Skipped, ...] = ()


class ImpactResult(Struct, frozen=True, kw_only=True):
    # The two releases, as exact specs.
    before: str
    after: str
    # Every target, with each owner's repos in place of the owner, the most downloaded first.
    targets: tuple[TargetImpact, ...]

    @property
    def changed(self) -> tuple[TargetImpact, ...]:
        return tuple(target for target in self.targets if target.changed)
