"""Match a batch of outcomes to rows of `repos`, through renames, and update those rows."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Table, bindparam, or_, select

from tokmend.core.findings import Status
from tokmend.core.repos import LeftOut, RepoInfo, RepoOutcome, Viewer
from tokmend.store.columns import storable
from tokmend.store.drift import main_tokenizer, tokenizer_id
from tokmend.store.schema import repo_history, repos
from tokmend.store.sightings import seen_by
from tokmend.store.totals import keeping_totals

Values = dict[str, Any]

NOT_CHECKED_YET = "not checked yet"
_LISTED = ("downloads", "private", "gated", "disabled", "last_modified")
_IN_HISTORY = ("name", "revision", "status", "reason")
_BLANK: Values = {column.name: None for column in repos.c if column.name != "id"} | {
    "status": Status.ERROR.value,
    "reason": NOT_CHECKED_YET,
}


def repo_key(name: str) -> str:
    """Repo names are case-insensitive."""
    return storable(name).lower()


def update_rows(connection: Connection, table: Table, changes: dict[int, Values]) -> None:
    """Apply each row's own changes, with one statement for each set of changed columns."""
    alike: dict[tuple[str, ...], list[Values]] = {}
    for row_id, values in changes.items():
        if values:
            alike.setdefault(tuple(values), []).append({"row_id": row_id, **values})
    for parameters in alike.values():
        connection.execute(table.update().where(table.c.id == bindparam("row_id")), parameters)


def differences(stored: Values, wanted: Values) -> Values:
    return {column: value for column, value in wanted.items() if stored[column] != value}


def store_repos(
    connection: Connection,
    outcomes: Sequence[RepoOutcome],
    scan: int,
    moment: datetime,
    viewer: Viewer | None = None,
) -> list[int]:
    """Store each outcome's repo, and return the rows' ids. No repo may come twice.

    A scan gives its `viewer`. Only then does a repo that was left out count again.
    """
    candidates = _candidates(connection, outcomes)
    rows = _match(outcomes, candidates)
    _update_repos(connection, _released_names(outcomes, rows, candidates))
    wanted = []
    for outcome, row in zip(outcomes, rows, strict=True):
        values = _wanted(outcome, row, moment)
        if viewer:
            values |= _whereabouts(outcome, row or _BLANK, values, scan, viewer)
        wanted.append(values)
    pairs = list(zip(rows, wanted, strict=True))
    _update_repos(connection, {row["id"]: differences(row, new) for row, new in pairs if row})
    if fresh := [new for row, new in pairs if not row]:
        for new in fresh:
            new["first_scan"] = scan
        inserted = connection.execute(repos.insert().returning(repos.c.key, repos.c.id), fresh)
        new_ids = {row.key: row.id for row in inserted}
        for new in fresh:
            new["id"] = new_ids[new["key"]]
    history = [
        {"repo_id": new["id"], "scan": scan, "seen_at": moment} | {c: new[c] for c in _IN_HISTORY}
        for row, new in pairs
        if not row or any(row[column] != new[column] for column in ("name", "revision", "status"))
    ]
    if history:
        connection.execute(repo_history.insert(), history)
    return [new["id"] for new in wanted]


def _update_repos(connection: Connection, changes: dict[int, Values]) -> None:
    counted = [key for key, change in changes.items() if {"downloads", "left_out"} & set(change)]
    with keeping_totals(connection, counted):
        update_rows(connection, repos, changes)


def hub_id(info: RepoInfo) -> str | None:
    """Return the Hub's id of a repo. None for a pinned revision, which has its own row."""
    return None if "@" in info.name else info.hub_id


def _former_key(outcome: RepoOutcome) -> str | None:
    return repo_key(outcome.former_name) if outcome.former_name else None


def _candidates(connection: Connection, outcomes: Sequence[RepoOutcome]) -> list[Values]:
    keys = [repo_key(outcome.info.name) for outcome in outcomes]
    keys += filter(None, map(_former_key, outcomes))
    hub_ids = [found for outcome in outcomes if (found := hub_id(outcome.info))]
    query = select(repos).where(or_(repos.c.key.in_(keys), repos.c.hub_id.in_(hub_ids)))
    return [row._asdict() for row in connection.execute(query)]


def _match(outcomes: Sequence[RepoOutcome], candidates: list[Values]) -> list[Values | None]:
    """Find each repo's row: by the Hub's id, then today's name, then the former name."""
    by_key = {row["key"]: row for row in candidates}
    by_hub_id = {row["hub_id"]: row for row in candidates if row["hub_id"]}
    rows: list[Values | None] = [None] * len(outcomes)
    taken: set[int] = set()
    for guesses in (
        [by_hub_id.get(hub_id(outcome.info)) for outcome in outcomes],
        [by_key.get(repo_key(outcome.info.name)) for outcome in outcomes],
        [by_key.get(_former_key(outcome)) for outcome in outcomes],
    ):
        for index, row in enumerate(guesses):
            if row and not rows[index] and row["id"] not in taken:
                rows[index] = row
                taken.add(row["id"])
    return rows


def _released_names(
    outcomes: Sequence[RepoOutcome], rows: list[Values | None], candidates: list[Values]
) -> dict[int, Values]:
    """Move aside each row whose name has passed to another repo; it keeps its history."""
    heirs = {repo_key(outcome.info.name): row for outcome, row in zip(outcomes, rows, strict=True)}
    matched = {row["id"] for row in rows if row}
    changes = {}
    for row in candidates:
        if heirs.get(row["key"], row) is row:
            continue
        change = {"key": f"{row['key']}~{row['id']}"}
        if row["id"] not in matched:
            change |= {
                "name": f"{row['name']}~{row['id']}",
                "status": Status.NOT_FOUND.value,
                "reason": "its name now belongs to another repo",
                "left_out": LeftOut.GONE.value,
            }
        changes[row["id"]] = change
    return changes


def _wanted(outcome: RepoOutcome, row: Values | None, moment: datetime) -> Values:
    values = (row or _BLANK) | _listed(outcome.info)
    if row and row["key"] != values["key"]:
        values["former_name"] = row["name"]
    elif _former_key(outcome) not in (None, values["key"]):
        values["former_name"] = outcome.former_name
    result = outcome.result
    if result is None:
        return values | {"revision": outcome.info.revision or values["revision"]}
    values |= {"status": result.status.value, "reason": result.reason}
    if not outcome.is_analysed:
        # Without an answer from the Hub, the name is only as the user typed it.
        if row and row["key"] == values["key"] and not outcome.info.revision:
            values |= {"name": row["name"], "owner": row["owner"]}
        return values
    main = main_tokenizer(outcome.tokenizers)
    return values | {
        "revision": result.revision or outcome.info.revision,
        "checked_at": moment,
        "fingerprint": outcome.fingerprint,
        "skipped": [
            {"rule": skip.rule, "folder": skip.folder, "reason": skip.reason}
            for skip in result.skipped
        ]
        or None,
        "tokenizer_id": tokenizer_id(main) if main else None,
        "unchecked": _unchecked(outcome),
    }


def _unchecked(outcome: RepoOutcome) -> list[str]:
    skips = outcome.result.skipped if outcome.result else ()
    names = {*outcome.unselected, *(skip.rule for skip in skips)}
    if not any("weights" in read for read in outcome.inputs.values()):
        names.add("weights")
    return sorted(names)


def _whereabouts(
    outcome: RepoOutcome, before: Values, after: Values, scan: int, viewer: Viewer
) -> Values:
    """Note that a scan has seen the repo, or has asked for it by name in vain."""
    if outcome.info.revision or outcome.info.hub_id:
        turned_private = bool(after["private"] and not before["private"])
        return {
            "left_out": None,
            "seen_by": seen_by(after, viewer, turned_private=turned_private),
            "first_missed_scan": None,
            "last_missed_scan": None,
        }
    # A name that never led anywhere is a gap in coverage, and may be mistyped.
    if after["status"] != Status.NOT_FOUND or not (before["checked_at"] or before["hub_id"]):
        return {"left_out": None}
    # One 404 may be the Hub's mistake.
    first = before["first_missed_scan"] or scan
    is_gone = first != scan or before["left_out"] == LeftOut.GONE
    return {
        "left_out": LeftOut.GONE.value if is_gone else None,
        "first_missed_scan": first,
        "last_missed_scan": scan,
    }


def _listed(info: RepoInfo) -> Values:
    """Return what the Hub said about the repo; what it did not say stays as stored."""
    repo = info.name.partition("@")[0]
    owner = repo.partition("/")[0] if "/" in repo else ""
    said = {name: getattr(info, name) for name in _LISTED} | {"hub_id": hub_id(info)}
    values = {name: value for name, value in said.items() if value is not None}
    # The base model is read from the tags, so with tags its absence is an answer too.
    if info.tags or info.base_model:
        values |= {
            "tags": list(info.tags),
            "base_model": info.base_model,
            "base_relation": info.base_relation,
            "base_key": repo_key(info.base_model) if info.base_model else None,
        }
    return values | {
        "name": info.name,
        "key": repo_key(info.name),
        "owner": owner,
        "owner_key": repo_key(owner),
    }
