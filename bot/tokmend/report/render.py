"""Render a report of the database."""

import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TextIO

from msgspec.structs import replace

from tokmend import __version__
from tokmend.core.arguments import choose
from tokmend.core.findings import FixLevel, Severity
from tokmend.report import wording
from tokmend.report.finding_list import write_findings
from tokmend.report.formats import json_array, to_json
from tokmend.report.html import render_html
from tokmend.report.markdown import FINDINGS_READ, render_markdown
from tokmend.store.database import Store
from tokmend.store.filters import FindingFilter, Since
from tokmend.store.groups import cause_row
from tokmend.store.overview import Overview, gather, list_all
from tokmend.store.queries import StoredFinding, find

# The findings and repos in the HTML table; the counts and charts cover all of them.
_TABLE_LIMIT = 100_000
REPORT_FORMATS = ("html", "markdown", "csv", "json")
EXTENSIONS = {".html": "html", ".htm": "html", ".md": "markdown", ".csv": "csv", ".json": "json"}


def format_of(path: Path) -> str | None:
    return EXTENSIONS.get(path.suffix.lower())


def render_report(
    database: Store,
    format: str,
    scope: FindingFilter | None = None,
    since: Since | None = None,
    teams: Mapping[str, Sequence[str]] | None = None,
) -> str:
    """Render a report: by default of every repo, with the latest scan's news."""
    scope, since = scope or FindingFilter(), since or Since()
    out = io.StringIO()
    with database.read() as connection:
        match choose("format", format, REPORT_FORMATS):
            case "html":
                overview = gather(connection, scope, since, _TABLE_LIMIT)
                listing = list_all(connection, scope, since, teams or {}, _TABLE_LIMIT)
                out.write(render_html(overview, listing, database.name))
            case "markdown":
                overview = gather(connection, scope, since, FINDINGS_READ)
                out.write(render_markdown(overview, database.name))
            case "csv":
                write_findings(find(connection, scope), "csv", out)
            case "json":
                filters = {
                    "findings": scope,
                    "new": replace(scope, new_since=since),
                    "resolved": replace(scope, resolved_since=since),
                    "accepted": replace(scope, accepted=True),
                }
                overview = gather(connection, scope, since, 0)
                _write_json(overview, {k: find(connection, f) for k, f in filters.items()}, out)
    return out.getvalue()


def _write_json(overview: Overview, lists: dict[str, Iterable[StoredFinding]], out: TextIO) -> None:
    counts = overview.counts
    summary = {
        "repos": sum(overview.statuses.values()),
        "statuses": overview.statuses,
        "findings": counts.severities.total(),
        **{f"{severity}s": counts.severities[severity] for severity in Severity},
        "new": counts.new,
        "resolved": overview.resolved_count,
        "accepted": overview.accepted_count,
        "returned": overview.returned_count,
        "is_first": overview.is_first,
        "fixes": {level: counts.levels[level] for level in FixLevel},
        "loaders": overview.loaders,
        "caveats": wording.caveats(overview),
    }
    head = {"version": __version__, "generated_at": overview.generated_at, "summary": summary}
    out.write(to_json(head).removesuffix("}"))
    for name, rows in {
        "causes": map(cause_row, overview.causes),
        "rules": overview.rules,
        **lists,
        "not_checked": overview.not_checked,
        "left_out": overview.left_out,
        "skipped": overview.skipped,
        "drift": overview.drift,
        "changes": overview.changes,
        "pull_requests": overview.pull_requests,
        "standings": overview.standings(),
        "replies": overview.replies,
        "reviews": overview.reviews,
        "scans": overview.scans,
    }.items():
        out.write(f',\n"{name}": ')
        out.writelines(json_array(rows))
    out.write("}\n")
