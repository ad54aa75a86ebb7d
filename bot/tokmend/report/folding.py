"""Show the same finding in several folders, such as a run's checkpoints, as one."""

import posixpath
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING, TypeVar

from tokmend.core.findings import Finding
from tokmend.core.text import counted, listed, printable

# `check` has no need of the database code.
if TYPE_CHECKING:
    from tokmend.store.queries import StoredFinding

Item = TypeVar("Item")
AnyFinding = TypeVar("AnyFinding", Finding, "StoredFinding")


def fold(found: Iterable[AnyFinding]) -> Iterator[list[AnyFinding]]:
    """Group the copies of each finding. It streams, so a repo's findings must come together."""
    for _, together in groupby(found, lambda finding: getattr(finding, "repo", None)):
        yield from group_by(together, sameness)


def group_by(items: Iterable[Item], key: Callable[[Item], object]) -> Iterable[list[Item]]:
    groups: dict[object, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups.values()


def sameness(finding: "Finding | StoredFinding") -> tuple[object, ...]:
    """Return all that a reader is told, but for the folder."""
    place = posixpath.basename(finding.file), finding.pointer
    return finding.rule, finding.severity, *place, finding.message, finding.fix, finding.evidence


def place_of(copies: list[AnyFinding]) -> str:
    """Name the place, as `tokenizer.json` or `tokenizer.json in 12 folders`."""
    file = copies[0].file
    if len(copies) == 1:
        return file
    return f"{posixpath.basename(file)} in {counted(len(copies), 'folder')}"


def folders_of(copies: list[AnyFinding]) -> str:
    """Name the folders, as in `in 12 folders: a, b, c and 9 more`."""
    folders = [posixpath.dirname(copy.file) or "." for copy in copies]
    return f"in {len(folders):,} folders: {printable(listed(folders))}"
