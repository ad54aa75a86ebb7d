"""A decision in the settings to live with some findings."""

from collections.abc import Iterable
from datetime import UTC, date, datetime

from msgspec import Struct

from tokmend.core.folders import is_in_excluded


class Acceptance(Struct, frozen=True, kw_only=True):
    """Covers the findings of some rules, or those under some paths."""

    reason: str
    # The last day, in UTC, on which it holds.
    until: date | None = None
    rules: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()

    def covers(self, rule: str, file: str) -> bool:
        return rule in self.rules or self.excludes(file)

    def excludes(self, file: str) -> bool:
        """Whether the file is not even read."""
        return is_in_excluded(file, self.paths)


def today() -> date:
    return datetime.now(UTC).date()


def longest(acceptances: Iterable[Acceptance], rule: str, file: str) -> Acceptance | None:
    """Return the acceptance that covers a finding for the longest time, if any does."""
    covering = (acceptance for acceptance in acceptances if acceptance.covers(rule, file))
    return max(covering, key=lambda acceptance: acceptance.until or date.max, default=None)
