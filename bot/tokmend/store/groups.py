"""Count findings by rule, repo, owner, identical tokenizer or cause."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Float,
    Select,
    case,
    cast,
    func,
    select,
)

from tokmend.core.arguments import choose
from tokmend.core.findings import Severity
from tokmend.store.causes import SharedCause, find_causes
from tokmend.store.filters import FindingFilter
from tokmend.store.queries import find
from tokmend.store.schema import FIX_COUNTS, findings, repos, rule_totals

Group = dict[str, Any]

_SEVERITIES = ("errors", "warnings", "notes")
GROUP_COLUMNS = {
    "rule": ("rule", "severity", "findings", "repos", "downloads", *FIX_COUNTS),
    "repo": ("repo", "findings", *_SEVERITIES, "downloads", *FIX_COUNTS),
    "owner": ("owner", "repos", "findings", *_SEVERITIES, "downloads", *FIX_COUNTS),
    "tokenizer": ("tokenizer", "repos", "findings", *_SEVERITIES, "downloads", "example"),
    "cause": (
        "rule",
        "severity",
        "repos",
        "downloads",
        "fix",
        "relation",
        "origin",
        "message",
        "recommended",
    ),
}

_COUNTS = {
    "findings": func.count(),
    "safe_fixes": func.count().filter(findings.c.fix == "safe"),
    "unsafe_fixes": func.count().filter(findings.c.fix == "unsafe"),
    "recommended_fixes": func.count().filter(findings.c.recommended),
    **{f"{name}s": func.count().filter(findings.c.severity == name.value) for name in Severity},
}


def group_findings(
    connection: Connection, wanted: FindingFilter, by: str, sort: str = "severity"
) -> list[Group]:
    """Count findings into rows of GROUP_COLUMNS[by]. A repo's downloads count once in each."""
    by = choose("grouping", by, GROUP_COLUMNS)
    order = _order(by, sort)
    if by == "cause":
        groups = list(map(cause_row, find_causes(connection, find(connection, wanted))))
    else:
        rows = connection.execute(_grouped(connection, wanted, by)).mappings()
        groups = [{column: row[column] for column in GROUP_COLUMNS[by]} for row in rows]
        for group in groups:
            group["downloads"] = int(group["downloads"])
    return sorted(groups, key=order)


def cause_row(cause: SharedCause) -> Group:
    example = cause.example
    return {
        "rule": example.rule,
        "severity": example.severity,
        "repos": len(cause.repos),
        "downloads": cause.downloads,
        "fix": example.fix,
        "recommended": example.recommended,
        "relation": cause.relation,
        "origin": cause.origin,
        "message": example.message,
        "file": example.file,
        "pointer": example.pointer,
        "findings": cause.findings,
        "repo_names": list(cause.repos),
    }


def _grouped(connection: Connection, wanted: FindingFilter, by: str) -> Select[Any]:
    """Count within each repo first, which the indexes answer, and then across repos."""
    if by == "rule" and wanted == FindingFilter():
        return select(rule_totals)
    counts = [name for name in GROUP_COLUMNS[by] if name in _COUNTS]
    own = [findings.c[name] for name in GROUP_COLUMNS[by] if name in findings.c]
    by_repo = (
        select(*own, findings.c.repo_id, *(_COUNTS[name].label(name) for name in counts))
        .where(*wanted.conditions(connection))
        .group_by(*own, findings.c.repo_id)
        .subquery()
    )
    keys: list[ColumnElement[Any]] = [by_repo.c[column.name] for column in own]
    named = {"repo": repos.c.name, "example": repos.c.name, "owner": repos.c.owner}
    query = select(
        *keys,
        *(func.min(named[name]).label(name) for name in GROUP_COLUMNS[by] if name in named),
        func.count().label("repos"),
        # A sum of integers raises on overflow.
        func.coalesce(func.sum(cast(repos.c.downloads, Float)), 0).label("downloads"),
        *(cast(func.sum(by_repo.c[name]), BigInteger).label(name) for name in counts),
    ).join_from(by_repo, repos, repos.c.id == by_repo.c.repo_id)
    if by == "tokenizer":
        # Tokenizers that could not be identified are not thereby identical.
        keys.append(case((by_repo.c.tokenizer.is_(None), repos.c.id)))
    return query.group_by(*keys or [repos.c.id if by == "repo" else repos.c.owner_key])


def _order(by: str, sort: str) -> Callable[[Group], tuple[Any, ...]]:
    def name(group: Group) -> str:
        return str(group[GROUP_COLUMNS[by][0]]).lower()

    def worst(group: Group) -> int:
        if "severity" in group:
            return Severity(group["severity"]).rank
        return max(severity.rank for severity in Severity if group[f"{severity}s"])

    orders: dict[str, Callable[[Group], tuple[Any, ...]]] = {
        "severity": lambda group: (-worst(group), -group["downloads"], name(group)),
        "downloads": lambda group: (-group["downloads"], -worst(group), name(group)),
        GROUP_COLUMNS[by][0]: lambda group: (name(group), -worst(group)),
    }
    return orders[choose("order for these groups", sort, orders)]
