"""The rows that the HTML report's script lists and filters."""

import re
import shlex
from collections.abc import Iterable
from typing import Any

from tokmend.core.findings import Evidence
from tokmend.core.text import printable, shorten
from tokmend.report import charts, links, wording
from tokmend.report.commands import cause_commands, finding_commands
from tokmend.report.folding import group_by, sameness
from tokmend.store.causes import SharedCause
from tokmend.store.details import Record
from tokmend.store.overview import Entry, Listing, Overview

_LONGEST_TEXT = 1000
_EVIDENCE_SHOWN = 3


def visible(text: str) -> str:
    return printable(shorten(text, _LONGEST_TEXT))


def page_data(overview: Overview, listing: Listing, database: str) -> dict[str, Any]:
    """Pack the page's tables as rows of indexes into `values`, which holds a value once."""
    values = _Values()
    returned: set[tuple[str, ...]] = {
        (f.repo, f.rule, f.file, f.pointer) for f in overview.returned
    }
    entries = group_by([*overview.entries, *listing.past], _row_key)
    drift = {row["repo"]: row["drift"] for row in overview.drift}
    tables: dict[str, Iterable[Record]] = {
        "repos": (_repo(row, overview, listing, drift) for row in listing.repos),
        "findings": (_finding(copies, overview.is_first, returned, database) for copies in entries),
        "causes": (_cause(cause, database) for cause in overview.causes),
        "pulls": map(_pull, overview.pull_requests),
        "replies": map(_reply, overview.replies),
    }
    packed = {name: values.pack(rows) for name, rows in tables.items()}
    return {"hub": links.hub_url(), "tables": packed, "values": list(map(_shown, values))}


class _Values(dict[object, int]):
    def __missing__(self, value: object) -> int:
        self[value] = len(self)
        return self[value]

    def pack(self, records: Iterable[Record]) -> dict[str, Any]:
        record: Record = {}
        rows = []
        for record in records:
            rows.append([self[value] for value in record.values()])
        return {"columns": list(record), "rows": rows}


def _shown(value: object) -> object:
    if isinstance(value, tuple):
        return list(map(_shown, value))
    if isinstance(value, str):
        return visible(value)
    # True and 1 are one key, so both must read as the number.
    return int(value) if isinstance(value, bool) else value


def _repo(row: Record, overview: Overview, listing: Listing, drift: dict[str, str]) -> Record:
    name = row["repo"]
    skips = group_by(row["skipped"] or (), lambda skip: skip["reason"])
    worst, has_accepted = overview.counts.worst.get(name), name in overview.accepting
    health = charts.health(row["status"], worst, bool(row["skipped"]), has_accepted)
    return {
        "name": name,
        "quoted": shlex.quote(name),
        "health": row["left_out"] or health,
        "leftOut": row["left_out"],
        "checkedAt": row["checked_at"] and wording.minute(row["checked_at"]),
        "base": row["base_model"],
        "former": row["former_name"],
        "drift": drift.get(name),
        "teams": tuple(team for team, members in listing.teams.items() if name in members),
        "skips": tuple((s[0]["reason"], tuple(sorted({one["rule"] for one in s}))) for s in skips),
        **{key: row[key] for key in ("status", "reason", "downloads", "private", "revision")},
    }


def _row_key(entry: Entry) -> tuple[object, ...]:
    """Return what copies must share to be one row: all that a filter can tell apart."""
    f = entry.finding
    history = f.first_scan, f.resolved_scan, f.reason, entry.is_recent
    return f.repo, *sameness(f), *history, entry.cause and entry.cause.id


def _finding(
    copies: list[Entry], is_first: bool, returned: set[tuple[str, ...]], database: str
) -> Record:
    entry, f = copies[0], copies[0].finding
    has_standing = entry.cause and (f.fix or f.standing)
    return {
        "repo": f.repo,
        "state": "current" if entry.cause else "resolved" if f.resolved_at else "accepted",
        "isRecent": entry.is_recent and not is_first,
        "hasReturned": bool(entry.cause) and (f.repo, f.rule, f.file, f.pointer) in returned,
        "cause": entry.cause and entry.cause.id,
        "rule": f.rule,
        "severity": f.severity,
        "files": tuple(copy.finding.file for copy in copies),
        "pointer": f.pointer,
        "message": f.message,
        "fix": f.fix or "manual",
        "help": f.help,
        "runtimes": ", ".join(f.runtimes),
        "evidence": _lines(f.evidence[:_EVIDENCE_SHOWN]),
        "commands": tuple(
            (command.label, command.start, command.options)
            for command in finding_commands(f, database)
        ),
        "standing": wording.standing(f.standing, f.gate) if has_standing else None,
        "gate": f.gate,
        "standingReason": f.standing_reason,
        "inheritedFrom": f.inherited_from,
        "firstScan": f.first_scan,
        "firstSeen": f.first_seen_at.date().isoformat(),
        "resolvedScan": f.resolved_scan,
        "resolvedOn": f.resolved_at and f.resolved_at.date().isoformat(),
        "accepted": f.reason and wording.acceptance(f.reason, f.until),
    }


def _lines(evidence: tuple[Evidence, ...]) -> tuple[tuple[str, ...], ...]:
    return tuple(line for piece in evidence for line in wording.evidence(piece))


def _cause(cause: SharedCause, database: str) -> Record:
    # A repo on its own has the commands of its finding.
    commands = cause_commands(cause, database) if len(cause.repos) > 1 else ()
    return {
        "id": cause.id,
        "origin": cause.example.repo,
        "story": wording.source(cause),
        # In pieces, since a long value is cut.
        "commands": tuple(
            (command.label, tuple(re.split("(?<=,)", command.line))) for command in commands
        ),
    }


def _pull(pull: Record) -> Record:
    return {
        **{key: pull[key] for key in ("repo", "number", "state", "title", "reason")},
        "rules": ", ".join(pull["rules"]),
        "updated": pull["updated_at"].date().isoformat(),
    }


def _reply(reply: Record) -> Record:
    text = wording.one_line(reply["text"])
    return {key: reply[key] for key in ("repo", "number", "author")} | {"text": text}
