"""Reconcile fresh findings with stored ones: confirm, add and resolve."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime

from msgspec.structs import asdict
from sqlalchemy import Connection, select

from tokmend.core.findings import Finding
from tokmend.core.repos import RepoOutcome
from tokmend.store.columns import storable
from tokmend.store.repo_rows import Values, differences, update_rows
from tokmend.store.schema import findings
from tokmend.store.totals import keeping_totals


def store_findings(
    connection: Connection,
    checked: dict[int, RepoOutcome],
    former_revisions: dict[int, str | None],
    scan: int,
    moment: datetime,
) -> None:
    """Store the findings of the repos that were really checked, given by repo id."""
    stored: dict[tuple[object, ...], list[Values]] = {}
    current = select(findings).where(findings.c.repo_id.in_(checked))
    # `+ 0` keeps SQLite on the repo's index.
    current = current.where((findings.c.resolved_scan + 0).is_(None)).order_by(findings.c.id)
    for found in connection.execute(current):
        row = found._asdict()
        stored.setdefault(_identity(row), []).append(row)

    added, changes = [], {}
    for fresh in _fresh_rows(checked):
        if same := stored.get(_identity(fresh)):
            row = same.pop(0)
            changes[row["id"]] = differences(row, fresh)
        else:
            added.append(fresh | {"first_scan": scan, "first_seen_at": moment})
    for rows in stored.values():
        for row in rows:
            outcome = checked[row["repo_id"]]
            if _was_looked_for(row, outcome):
                changes[row["id"]] = {"resolved_scan": scan, "resolved_at": moment}
            elif former_revisions.get(row["repo_id"]) != outcome.info.revision:
                changes[row["id"]] = differences(row, {"unconfirmed": True})

    with keeping_totals(connection, checked):
        update_rows(connection, findings, changes)
        if added:
            connection.execute(findings.insert(), added)


def _identity(row: Values) -> tuple[object, ...]:
    return row["repo_id"], row["rule"], row["file"], row["pointer"]


def _fresh_rows(checked: dict[int, RepoOutcome]) -> Iterator[Values]:
    for repo_id, outcome in checked.items():
        contents = {identity.folder: identity.content_id for identity in outcome.tokenizers}
        for finding in outcome.result.findings if outcome.result else ():
            tokenizer = contents.get(_folder_of(finding.file, contents))
            read = outcome.inputs.get(finding.rule, {})
            inputs = [read[name] for name in read if name in ("weights", *finding.runtimes)] or None
            yield {"repo_id": repo_id, "tokenizer": tokenizer, "inputs": inputs} | _columns(finding)


def _columns(finding: Finding) -> Values:
    return {
        "rule": finding.rule,
        "severity": finding.severity.value,
        "fix": finding.fix.value if finding.fix else None,
        "recommended": finding.recommended,
        "file": storable(finding.file),
        "pointer": storable(finding.pointer),
        "message": storable(finding.message),
        "runtimes": list(finding.runtimes),
        "count": finding.count,
        "unconfirmed": False,
        "earlier_commit": finding.earlier_commit,
        "help": storable(finding.help),
        # As it reads back, with lists for tuples, so that an unchanged row is not rewritten.
        "evidence": json.loads(json.dumps(list(map(asdict, finding.evidence)))),
    }


def _was_looked_for(row: Values, outcome: RepoOutcome) -> bool:
    """Whether the finding's rule ran on its folder, and so can say that it is gone."""
    unread = set(row["inputs"] or ()).difference(outcome.inputs.get(row["rule"], {}).values())
    if unread or row["rule"] in outcome.unselected:
        return False
    if any(acceptance.excludes(row["file"]) for acceptance in outcome.acceptances):
        return False
    skips = outcome.result.skipped if outcome.result else ()
    skipped = {storable(skip.folder) for skip in skips if skip.rule == row["rule"]}
    folders = skipped | {storable(identity.folder) for identity in outcome.tokenizers}
    return _folder_of(row["file"], folders) not in skipped


def _folder_of(file: str, folders: Iterable[str]) -> str:
    """Return the innermost of the folders that holds the file, or else the root."""
    holding = (folder for folder in folders if f"{file}/".startswith(f"{folder.rstrip('/')}/"))
    return max(holding, key=len, default="")
