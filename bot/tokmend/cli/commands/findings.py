"""`tokmend findings`: filter, sort and group what scans have stored."""

import sys
from typing import Annotated, Any

import typer

from tokmend.cli import options
from tokmend.cli.stored import Format, Owners, Repos, Teams, open_stored
from tokmend.core.findings import Status
from tokmend.core.text import counted


def _option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help)


Values = list[str] | None
_WHEN = "a scan's number, a date, an age such as 7d, or last"
Rules = Annotated[Values, _option("--rule", "RULE", "Only these rules.")]
Severities = Annotated[Values, _option("--severity", "SEVERITY", "error, warning or note.")]
Fixes = Annotated[Values, _option("--fix", "KIND", "safe, recommended, unsafe, any or none.")]
Fixable = Annotated[bool, typer.Option("--fixable", help="The same as --fix any.")]
Runtimes = Annotated[Values, _option("--runtime", "SPEC", "Seen with this loader or library.")]
Tokenizers = Annotated[Values, _option("--tokenizer", "ID", "An id from --group-by tokenizer.")]
Standings = Annotated[
    Values,
    _option("--standing", "NAME", "open, declined, merged-not-effective, held, or a gate's name."),
]
Accepted = Annotated[bool, typer.Option("--accepted", help="List the accepted findings instead.")]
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
    team: Teams = None,
    rule: Rules = None,
    severity: Severities = None,
    fix: Fixes = None,
    fixable: Fixable = False,
    runtime: Runtimes = None,
    tokenizer: Tokenizers = None,
    standing: Standings = None,
    accepted: Accepted = False,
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
    from tokmend.api.database import Filters
    from tokmend.report.finding_list import write_findings, write_groups

    wanted = Filters(owner=owner, repo=repo, rule=rule, severity=severity, fix=fix, fixable=fixable)
    wanted |= Filters(runtime=runtime, tokenizer=tokenizer, team=team, standing=standing)
    wanted |= Filters(new_since=new_since, resolved_since=resolved_since, accepted=accepted)
    with open_stored(db, config) as database:
        if group_by is None:
            found = database.iter_findings(sort=sort, limit=limit, **wanted)
            write_findings(found, format, sys.stdout, accepted=accepted)
        else:
            groups = database.findings(group_by=group_by, sort=sort, limit=limit, **wanted)
            write_groups(groups, group_by, format, sys.stdout)
        sys.stdout.flush()
        _warn_of_gaps(database.coverage(owner=owner, repo=repo, team=team))


def _warn_of_gaps(statuses: dict[Status, int]) -> None:
    """Say which repos were not checked, so that an empty list does not pass for clean."""
    if not any(statuses.values()):
        print("note: no scanned repo matches.", file=sys.stderr)
    elif count := sum(count for status, count in statuses.items() if not status.is_verdict):
        query = "SELECT repo, status, reason FROM coverage WHERE status <> 'checked'"
        note = f'{counted(count, "repo")} could not be checked; `tokmend sql` lists them: "{query}"'
        print(f"note: {note}", file=sys.stderr)
