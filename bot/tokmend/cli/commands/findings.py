"""`tokmend findings`: filter, sort and group what scans have stored."""

import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokmend.cli import options
from tokmend.cli.stored import Format, Owners, Repos, open_stored, warn_of_gaps
from tokmend.core.arguments import choose

if TYPE_CHECKING:
    from tokmend.store.database import Store


def _option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help)


Values = list[str] | None
_WHEN = "a scan's number, a date, an age such as 7d, or last"
Rules = Annotated[Values, _option("--rule", "RULE", "Only these rules.")]
Severities = Annotated[Values, _option("--severity", "SEVERITY", "error, warning or note.")]
Fixes = Annotated[Values, _option("--fix", "KIND", "safe, unsafe, any or none.")]
Fixable = Annotated[bool, typer.Option("--fixable", help="The same as --fix any.")]
Runtimes = Annotated[Values, _option("--runtime", "SPEC", "Seen with this loader or library.")]
Tokenizers = Annotated[Values, _option("--tokenizer", "ID", "An id from --group-by tokenizer.")]
NewSince = Annotated[str | None, _option("--new-since", "WHEN", f"First seen since {_WHEN}.")]
ResolvedSince = Annotated[
    str | None, _option("--resolved-since", "WHEN", "List what was resolved since then instead.")
]
Sort = Annotated[str, _option("--sort", "KEY", "severity, downloads, repo, rule or newest.")]
GroupBy = Annotated[
    str | None, _option("--group-by", "KEY", "rule, repo, owner, tokenizer or cause.")
]
Limit = Annotated[
    int | None, typer.Option("--limit", metavar="N", min=0, max=10**15, help="At most N rows.")
]


def findings(
    owner: Owners = None,
    repo: Repos = None,
    rule: Rules = None,
    severity: Severities = None,
    fix: Fixes = None,
    fixable: Fixable = False,
    runtime: Runtimes = None,
    tokenizer: Tokenizers = None,
    new_since: NewSince = None,
    resolved_since: ResolvedSince = None,
    sort: Sort = "severity",
    group_by: GroupBy = None,
    limit: Limit = None,
    format: Format = "table",
    db: options.Database = None,
    config: options.Config = None,
) -> None:
    """List stored findings, worst and most downloaded first.

    Repeat a filter, or use commas, to allow several values.
    """
    from tokmend.report.finding_list import write_findings, write_groups
    from tokmend.report.formats import parse_format
    from tokmend.store.filters import FindingFilter, Since, split_commas
    from tokmend.store.groups import GROUP_COLUMNS, group_findings
    from tokmend.store.queries import find

    format = parse_format(format)
    by = None if group_by is None else choose("grouping", group_by, list(GROUP_COLUMNS))
    with open_stored(db, config) as database, database.read() as connection:
        wanted = FindingFilter(
            owners=split_commas(owner),
            repos=split_commas(repo),
            rules=_rule_names(database, split_commas(rule)),
            severities=split_commas(severity),
            fixes=split_commas(fix) or (("any",) if fixable else ()),
            runtimes=split_commas(runtime),
            tokenizers=split_commas(tokenizer),
            new_since=None if new_since is None else Since.parse(new_since),
            resolved_since=None if resolved_since is None else Since.parse(resolved_since),
        )
        if by:
            groups = group_findings(connection, wanted, by, sort)
            write_groups(groups[:limit], by, format, sys.stdout)
        else:
            write_findings(find(connection, wanted, sort, limit), format, sys.stdout)
        warn_of_gaps(database, wanted)


def _rule_names(database: "Store", typed: tuple[str, ...]) -> tuple[str, ...]:
    """A stored rule may come from another release; any other name must be one of today's."""
    from tokmend.store.queries import is_stored_rule

    names = tuple(name.lower().replace("_", "-") for name in typed)
    with database.read() as connection:
        stored = tuple(name for name in names if is_stored_rule(connection, name))
    if stored == names:
        return names
    from tokmend.lint.selection import rule_names

    return stored + rule_names(name for name in names if name not in stored)
