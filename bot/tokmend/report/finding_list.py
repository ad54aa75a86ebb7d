"""Stored findings, and groups of them, as rows."""

from collections.abc import Iterable
from typing import Any, TextIO

from msgspec.structs import asdict

from tokmend.core.arguments import choose
from tokmend.report.formats import parse_format, write_rows
from tokmend.store.groups import GROUP_COLUMNS, Group
from tokmend.store.queries import StoredFinding

_TABLE = ("repo", "severity", "rule", "fix", "downloads", "file", "message")
# Enough of a content id to tell tokenizers apart, and to give to `--tokenizer`.
_SHORT_ID = 12


def write_findings(findings: Iterable[StoredFinding], format: str, out: TextIO) -> None:
    if parse_format(format) == "table":
        write_rows(map(_table_row, findings), _TABLE, format, out)
    else:
        write_rows(map(asdict, findings), StoredFinding.__struct_fields__, format, out)


def _table_row(finding: StoredFinding) -> dict[str, Any]:
    """The table has no column for the status, so a finding that may be stale is marked."""
    stale = "" if finding.status.is_verdict else f" ({finding.status})"
    return asdict(finding) | {"repo": finding.repo + stale}


def write_groups(groups: list[Group], by: str, format: str, out: TextIO) -> None:
    by = choose("grouping", by, GROUP_COLUMNS)
    if by == "tokenizer" and parse_format(format) == "table":
        groups = [g | {"tokenizer": (g["tokenizer"] or "unknown")[:_SHORT_ID]} for g in groups]
    write_rows(groups, GROUP_COLUMNS[by], format, out)
