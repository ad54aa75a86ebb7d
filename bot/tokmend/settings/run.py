"""The `[run]` table: what a scheduled run does besides scanning and publishing."""

import re
from typing import Literal

from tokmend.core.findings import Severity
from tokmend.settings.section import Section

_UNITS = "seconds?|secs?|s|minutes?|mins?|m|hours?|hrs?|h|days?|d"
_AMOUNT = re.compile(rf"(\d{{1,9}}(?:\.\d{{1,9}})?) ?({_UNITS}) ?")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class RunSettings(Section, frozen=True, kw_only=True):
    submit: bool = False
    # Whether to review other people's pull requests in the allowed owners' repos.
    review: bool = False
    time_budget: str | None = None
    # None stands for an HTML file beside a SQLite database.
    report: tuple[str, ...] | None = None
    webhook_url: str | None = None
    webhook_severity: Severity = Severity.WARNING
    log_format: Literal["text", "json"] = "text"

    def __post_init__(self) -> None:
        if self.time_budget is not None:
            parse_duration(self.time_budget)


def parse_duration(text: str) -> float:
    """The seconds in `90s`, `50 min` or `1h30m`."""
    tidy = " ".join(text.lower().split())
    seconds = sum(float(number) * _SECONDS[unit[0]] for number, unit in _AMOUNT.findall(tidy))
    if _AMOUNT.sub("", tidy) or not seconds:
        raise ValueError(f"'{text}' is not a time budget such as 90s, 50m or 1h30m")
    return seconds
