"""Stored findings, and groups of them, as rows."""

from collections.abc import Iterable
from typing import Any, TextIO

from msgspec.structs import asdict

from tokmend.core.arguments import choose
from tokmend.report.folding import fold, place_of
from tokmend.report.formats import FORMATS, write_rows
from tokmend.store.groups import GROUP_COLUMNS, Group
from tokmend.store.queries import StoredFinding

_TABLE = ("repo", "severity", "rule", "fix", "standing", "downloads", "file", "message")
_ACCEPTED_TABLE = ("repo", "severity", "rule", "file", "until", "reason")
# Enough of a content id to tell tokenizers apart, and to give to `--tokenizer`.
_SHORT_ID = 12


def write_findings(
    findings: Iterable[StoredFinding], format: str, out: TextIO, *, accepted: bool = False
) -> None:
    if choose("format", format, FORMATS) == "table":
        columns = _ACCEPTED_TABLE if accepted else _TABLE
        write_rows(map(_table_row, fold(findings)), columns, format, out)
    else:
        write_rows(map(asdict, findings), StoredFinding.__struct_fields__, format, out)


def _table_row(copies: list[StoredFinding]) -> dict[str, Any]:
    """Make a finding's row, and mark it if it may be stale, as no column has the status."""
    finding = copies[0]
    stale = "" if finding.status.is_verdict else f" ({finding.status})"
    return asdict(finding) | {
        "repo": finding.repo + stale,
        "fix": finding.fix,
        "standing": f"held: {finding.gate}" if finding.standing == "held" else finding.standing,
        "file": place_of(copies),
    }


def write_groups(groups: list[Group], by: str, format: str, out: TextIO) -> None:
    by = choose("grouping", by, GROUP_COLUMNS)
    if by == "tokenizer" and choose("format", format, FORMATS) == "table":
        groups = [g | {"tokenizer": (g["tokenizer"] or "unknown")[:_SHORT_ID]} for g in groups]
    columns = GROUP_COLUMNS[by]
    if by == "cause" and choose("format", format, FORMATS) == "table":
        # The last column is the one that is cut to fit.
        columns = (*(name for name in columns if name != "message"), "message")
    write_rows(groups, columns, format, out)
