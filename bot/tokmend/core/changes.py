"""What a change does to a target's findings."""

import posixpath
import re
from collections.abc import Callable, Hashable, Sequence
from enum import StrEnum

from msgspec import Struct

from tokmend.core.findings import Finding, TargetResult

IDS_CHANGED = "ids-changed"

# Saving again moves a template to another file, and an entry to another line.
_PLACES = re.compile(r"\b[\w-]+\.(json|jinja|txt)\b|\bline \d+")


class ChangeResult(TargetResult, frozen=True, kw_only=True):
    """A check against another version. `findings` holds only what the target introduces."""

    # The other version, as it was typed or as `commit 1a2b3c4`.
    against: str
    # The other version's findings that the target lacks.
    cured: tuple[Finding, ...] = ()
    # The target's findings that the other version has too.
    inherited: tuple[Finding, ...] = ()


class Impact(StrEnum):
    """What a change does to a model's input."""

    HARMLESS = "harmless"
    # It brought an `ids-changed` finding.
    HARMFUL = "harmful"
    UNKNOWN = "unknown"


class TokenizerChange(Struct, frozen=True):
    """A difference in one tokenizer's files between two scans."""

    folder: str
    former_revision: str
    revision: str
    impact: Impact
    summary: str


def commit_name(sha: str | None) -> str:
    return f"commit {sha[:12]}" if sha else "the empty repository"


def split_findings(
    before: Sequence[Finding], after: Sequence[Finding]
) -> tuple[list[Finding], list[Finding], list[Finding]]:
    """Sort one tokenizer's findings into those introduced, inherited and cured.

    Each earlier finding accounts for one later finding at most. One that has grown, in severity
    or in count, is introduced.
    """
    cured, introduced, inherited = list(before), list(after), []
    keys: tuple[Callable[[Finding], Hashable], ...] = (_wording, _place)
    for key in keys:
        for finding in list(introduced):
            alike = [old for old in cured if old.rule == finding.rule and key(old) == key(finding)]
            covering = (old for old in alike if _covers(old, finding))
            if earlier := next(covering, None):
                cured.remove(earlier)
                introduced.remove(finding)
                inherited.append(finding)
    grown = {(finding.rule, key(finding)) for finding in introduced for key in keys}
    cured = [old for old in cured if grown.isdisjoint((old.rule, key(old)) for key in keys)]
    return introduced, inherited, cured


def _covers(earlier: Finding, later: Finding) -> bool:
    return earlier.severity >= later.severity and earlier.count >= later.count


def _wording(finding: Finding) -> str:
    return _PLACES.sub("", finding.message)


def _place(finding: Finding) -> tuple[str, str]:
    return posixpath.basename(finding.file), finding.pointer
