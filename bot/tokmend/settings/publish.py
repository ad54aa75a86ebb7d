"""The `[publish]` table: who gets pull requests, and how many."""

import math

from tokmend.core.findings import FixLevel, Severity
from tokmend.settings.section import Section

_COUNTS = ("max_per_run", "max_per_day", "max_open_per_owner", "slow_start")
_LONGEST_SETTLE_MINUTES = 7 * 24 * 60


class PublishSettings(Section, frozen=True, kw_only=True):
    # Owners, or single repos.
    allow: tuple[str, ...] = ()
    # Owners or repo patterns that get nothing, even when they are allowed.
    deny: tuple[str, ...] = ()
    fixes: FixLevel = FixLevel.SAFE
    unsafe_rules: tuple[str, ...] = ()
    # Findings below it get no pull request.
    min_severity: Severity = Severity.NOTE
    max_per_run: int = 10
    max_per_day: int = 50
    max_open_per_owner: int = 25
    # Unmerged pull requests that another account's repos may have before it merges one.
    slow_start: int = 3
    # How long a submission without an answer may take to show up on the Hub.
    settle_minutes: float = 15
    timeout_seconds: float = 120

    def __post_init__(self) -> None:
        for name in _COUNTS:
            if getattr(self, name) < 0:
                raise ValueError(f"{name.replace('_', '-')} cannot be negative")
        if not 0 <= self.settle_minutes <= _LONGEST_SETTLE_MINUTES:
            raise ValueError(f"settle-minutes must be from 0 to {_LONGEST_SETTLE_MINUTES}")
        if not 0 < self.timeout_seconds < math.inf:
            raise ValueError("timeout-seconds must be above 0")
