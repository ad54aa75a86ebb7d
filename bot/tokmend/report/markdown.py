"""The Markdown report, short enough for a job summary or a ticket."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

from tokmend.core.findings import Severity
from tokmend.core.text import counted, listed, markdown_code, markdown_text, shorten
from tokmend.report import wording
from tokmend.report.commands import cause_commands
from tokmend.report.folding import fold, place_of
from tokmend.report.links import pull_url, repo_url
from tokmend.store.causes import SharedCause
from tokmend.store.overview import Overview
from tokmend.store.queries import StoredFinding
from tokmend.store.schema import FIX_COUNTS

# Copies are folded, so more findings are read than rows are listed.
FINDINGS_READ = 5000
_LISTED = 50
_CAUSES = 10
_BRIEF = 15


def render_markdown(overview: Overview, database: str) -> str:
    """Render the report. `database` is the path or URL, for its commands."""
    sections: tuple[Callable[[Overview], Iterable[str]], ...] = (
        *(
            _opening,
            partial(_fix_first, database=database),
            _by_rule,
            _changes,
            _accepted,
            _coverage,
            _tokenizer_changes,
            _drift,
        ),
        *(_standings, _pulls, _reviews, _findings),
    )
    return "\n\n".join(block for section in sections for block in section(overview) if block) + "\n"


def _opening(overview: Overview) -> Iterator[str]:
    yield f"# {wording.headline(overview)}"
    yield wording.subtitle(overview)
    yield _text(" ".join(wording.caveats(overview)), 2000)
    counts = ", ".join(
        counted(overview.counts.severities[severity], severity) for severity in Severity
    )
    moment = wording.minute(overview.generated_at)
    yield f"As of {moment}: {counts}. {wording.repairable(overview)}".rstrip()


def _fix_first(overview: Overview, database: str) -> Iterator[str]:
    if overview.causes:
        yield "## Fix first"
    for rank, cause in enumerate(overview.causes[:_CAUSES], 1):
        marker = f"{rank}. "
        yield marker + f"\n{' ' * len(marker)}".join(_cause(cause, database))


def _cause(cause: SharedCause, database: str) -> Iterator[str]:
    finding = cause.example
    others = f" and {counted(len(cause.repos) - 1, 'other repo')}" if len(cause.repos) > 1 else ""
    downloads = f", {wording.compact(cause.downloads)} downloads" if cause.downloads else ""
    rule = markdown_code(finding.rule)
    yield f"**{finding.severity}** {rule} in {_repo(finding.repo)}{others}{downloads}"
    place = _code(f"{finding.file} {finding.pointer}".strip())
    folders = f" in {cause.findings:,} folders" if cause.findings > len(cause.repos) else ""
    yield f"- {place}{folders}: {_text(finding.message)}"
    for evidence in finding.evidence[:1]:
        lines = wording.evidence(evidence)
        yield "- " + "; ".join(f"{line.label} {_code(line.value)}" for line in lines)
    if harm := wording.rule_harm(finding.rule):
        yield f"- Who is hurt: {harm}"
    if source := wording.source(cause):
        yield f"- {_text(source)}"
    yield f"- {_text(finding.help)} {wording.FIXES[finding.fix]}"
    if finding.standing:
        yield f"- Standing: {_text(wording.standing(finding.standing, finding.gate))}"
    for command in cause_commands(cause, database):
        yield f"- {command.label}: {markdown_code(command.line)}"


def _by_rule(overview: Overview) -> Iterator[str]:
    counts = ("repos", "downloads", *FIX_COUNTS)
    rows = [
        (_text(group["rule"]), group["severity"], *(f"{group[name]:,}" for name in counts))
        for group in overview.rules
    ]
    header = ("Rule", "Severity", "Repos", "Downloads", "Safe fixes", "Unsafe fixes", "Recommended")
    yield from _table("## By rule", header, rows, len(rows))


def _changes(overview: Overview) -> Iterator[str]:
    yield "## Changes"
    yield wording.changes(overview)
    if not overview.is_first:
        yield from _finding_table("### New", overview.new, overview.counts.new)
    yield from _finding_table("### No longer accepted", overview.returned, overview.returned_count)
    yield from _finding_table("### Resolved", overview.resolved, overview.resolved_count)


def _accepted(overview: Overview) -> Iterator[str]:
    rows = [
        (_text(row["reason"]), str(row["until"] or ""), f"{row['findings']:,}", f"{row['repos']:,}")
        for row in overview.acceptances[:_BRIEF]
    ]
    header = ("Reason", "Until", "Findings", "Repos")
    yield from _table("## Accepted", header, rows, len(overview.acceptances))


def _coverage(overview: Overview) -> Iterator[str]:
    yield "## Coverage"
    counts = [f"{count:,} {status}" for status, count in overview.statuses.items() if count]
    yield f"Repos by status: {', '.join(counts) or 'none'}."
    rows = [
        (_repo(row["repo"]), row["status"], _text(row["reason"] or ""))
        for row in overview.not_checked[:_BRIEF]
    ]
    yield from _table("### Not checked", ("Repo", "Status", "Why"), rows, len(overview.not_checked))
    rows = [
        (_text(listed(row["rules"])), _text(listed(row["repos"])), _text(row["reason"]))
        for row in overview.skipped[:_BRIEF]
    ]
    left_out = [(_repo(row["repo"]), row["left_out"]) for row in overview.left_out[:_BRIEF]]
    yield from _table("### Not counted", ("Repo", "Why"), left_out, len(overview.left_out))
    yield from _table("### Rules not run", ("Rules", "Repos", "Why"), rows, len(overview.skipped))


def _tokenizer_changes(overview: Overview) -> Iterator[str]:
    rows = [
        (_repo(row["repo"]), _text(row["revision"][:12]), row["impact"], _text(wording.change(row)))
        for row in overview.changes[:_BRIEF]
    ]
    header = ("Repo", "Commit", "Impact", "Change")
    yield from _table("## Changed tokenizers", header, rows, len(overview.changes))


def _drift(overview: Overview) -> Iterator[str]:
    rows = [
        (_repo(row["repo"]), _repo(row["base_model"]), _text(row["drift"]))
        for row in overview.drift[:_BRIEF]
    ]
    title = "## Ids that differ from the base model's"
    yield from _table(title, ("Repo", "Base model", "Difference"), rows, len(overview.drift))


def _standings(overview: Overview) -> Iterator[str]:
    rows = [
        (
            _text(wording.standing(row["standing"], row["gate"])),
            f"{row['findings']:,}",
            _text(listed(row["repos"])),
        )
        for row in overview.standings()
    ]
    yield from _table("## Where fixes stand", ("Standing", "Findings", "Repos"), rows, len(rows))


def _pulls(overview: Overview) -> Iterator[str]:
    pulls = overview.pull_requests
    states = Counter(pull["state"] for pull in pulls)
    outcomes = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
    rows = [
        (
            _repo(pull["repo"]),
            f"[{number}]({pull_url(pull['repo'], number)})" if (number := pull["number"]) else "",
            pull["state"],
            _text(", ".join(pull["rules"])),
        )
        for pull in pulls[:_BRIEF]
    ]
    title = f"## Pull requests\n\n{outcomes}."
    yield from _table(title, ("Repo", "PR", "State", "Rules"), rows, len(pulls))
    replies = [
        (f"[{_text(row['repo'])}]({pull_url(row['repo'], row['number'])})", *map(_text, said))
        for row in overview.replies[:_BRIEF]
        for said in [(row["author"], wording.one_line(row["text"]))]
    ]
    yield from _table("### Replies", ("Repo", "From", "Reply"), replies, len(overview.replies))


def _reviews(overview: Overview) -> Iterator[str]:
    rows = [
        (
            f"[{_text(row['repo'])} #{row['number']}]({pull_url(row['repo'], row['number'])})",
            _text(row["author"]),
            _text(wording.one_line(row["title"]), 100),
            _text(wording.review(row)),
        )
        for row in overview.reviews[:_LISTED]
    ]
    header = ("Pull request", "From", "Title", "Verdict")
    yield from _table("## Other people's pull requests", header, rows, len(overview.reviews))


def _findings(overview: Overview) -> Iterator[str]:
    findings = [entry.finding for entry in overview.entries]
    return _finding_table("## Findings", findings, overview.counts.severities.total(), _LISTED)


def _finding_table(
    title: str, findings: list[StoredFinding], total: int, most: int = _BRIEF
) -> Iterator[str]:
    shown = list(islice(fold(findings), most))
    rows = [
        (_repo(f.repo), f.severity, _text(f.rule), _text(place_of(copies)), _text(f.message, 200))
        for copies in shown
        for f in copies[:1]
    ]
    more = total - sum(map(len, shown))
    return _table(title, ("Repo", "Severity", "Rule", "File", "Message"), rows, len(rows) + more)


def _table(
    title: str, header: Sequence[str], rows: Sequence[Iterable[str]], total: int
) -> Iterator[str]:
    if not rows:
        return
    yield title
    yield "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
    if total > len(rows):
        yield f"And {total - len(rows):,} more."


def _repo(name: str) -> str:
    return f"[{_text(name)}]({repo_url(name)})"


def _text(text: str, limit: int = 500) -> str:
    # A renderer would show a run of spaces as one.
    return markdown_text(re.sub(" {2,}", lambda run: "␣" * len(run[0]), shorten(text, limit)))


def _code(text: str) -> str:
    return markdown_code(shorten(text, 300))
