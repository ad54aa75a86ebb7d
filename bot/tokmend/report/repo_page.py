"""One repo in full, for `tokmend show`."""

from collections.abc import Iterator
from datetime import datetime
from operator import itemgetter
from typing import TextIO

from tokmend.core.arguments import choose
from tokmend.core.findings import Status
from tokmend.core.text import counted, listed, printable
from tokmend.report import wording
from tokmend.report.commands import finding_commands, offers_fix
from tokmend.report.finding_list import write_findings
from tokmend.report.folding import fold, folders_of, group_by, place_of, sameness
from tokmend.report.formats import FORMATS, to_json
from tokmend.report.links import repo_url
from tokmend.store.details import RepoDetails
from tokmend.store.queries import StoredFinding


def write_repo(details: RepoDetails, database: str, format: str, out: TextIO) -> None:
    if (format := choose("format", format, FORMATS)) == "table":
        out.writelines(f"{printable(line)}\n" for line in _page(details, database))
    elif format == "csv":
        write_findings(details.findings, format, out)
    else:
        out.write(f"{to_json(details)}\n")


def _page(details: RepoDetails, database: str) -> Iterator[str]:
    yield details.repo
    yield from _labelled(_facts(details))
    for copies in (*fold(details.findings), *fold(details.accepted)):
        yield ""
        yield from _finding(copies, database)
    yield from ("", "History")
    yield from (f"  {wording.minute(moment)}  {event}" for moment, event in _events(details))
    if details.pull_requests:
        yield from ("", "Pull requests")
    for pull in details.pull_requests:
        moment, rules = wording.minute(pull["updated_at"]), ", ".join(pull["rules"])
        parts = (moment, pull["state"], rules, pull["url"], pull["reason"])
        yield "  " + "  ".join(filter(None, parts))
        for reply in reversed(details.replies):
            if reply["number"] == pull["number"]:
                yield f"    {reply['author']}: {wording.one_line(reply['text'])}"


def _labelled(pairs: list[tuple[str, object]]) -> Iterator[str]:
    shown = [(label, value) for label, value in pairs if value]
    width = max(len(label) for label, _ in shown)
    return (f"  {label:<{width}}  {value}" for label, value in shown)


def _facts(details: RepoDetails) -> list[tuple[str, object]]:
    checked = wording.minute(details.checked_at) if details.checked_at else ""
    findings = checked and counted(len(details.findings), "current finding")
    if checked and not details.status.is_verdict:
        findings += ", from before the failed attempt"
    if details.accepted:
        findings += f"; {len(details.accepted):,} accepted"
    skipped: dict[str, list[str]] = {}
    for skip in details.skipped:
        skipped.setdefault(skip.reason, []).append(skip.rule)
    relation = f" ({details.base_relation})" if details.base_relation else ""
    return [
        ("Link", repo_url(details.repo)),
        ("Status", ": ".join(filter(None, (details.status, details.reason)))),
        ("Not counted", details.left_out),
        ("Commit", checked and f"{(details.revision or 'unknown')[:12]}, analysed {checked}"),
        ("Downloads", details.downloads is not None and f"{details.downloads:,}"),
        ("Access", ", ".join(kind for kind in ("private", "gated") if getattr(details, kind))),
        ("Formerly", details.former_name),
        ("Base model", details.base_model and details.base_model + relation),
        ("Id drift", details.drift),
        *(
            ("Not run", f"{listed(sorted(set(rules)))}: {reason}")
            for reason, rules in skipped.items()
        ),
        ("Findings", findings),
    ]


def _finding(copies: list[StoredFinding], database: str) -> Iterator[str]:
    finding = copies[0]
    commands = finding_commands(finding, database) if offers_fix(finding) else []
    standing = finding.standing and wording.standing(finding.standing, finding.gate)
    yield f"{finding.severity}[{finding.rule}]: {finding.message}"
    evidence = [line for one in finding.evidence for line in wording.evidence(one)]
    yield from _labelled(
        [
            ("Place", f"{finding.file} {finding.pointer}".strip()),
            ("Copies", len(copies) > 1 and folders_of(copies)),
            *((line.label, line.value) for line in evidence),
            ("Seen with", ", ".join(finding.runtimes)),
            ("Inherited", finding.inherited_from and f"from {finding.inherited_from}"),
            ("Since", f"{wording.minute(finding.first_seen_at)}, scan {finding.first_scan}"),
            (f"Fix ({finding.fix})" if finding.fix else "Advice", finding.help),
            ("Standing", ": ".join(filter(None, (standing, finding.standing_reason)))),
            ("Pull request", finding.pull_url),
            ("Accepted", finding.reason and wording.acceptance(finding.reason, finding.until)),
            *((command.label, command.line) for command in commands),
        ]
    )


def _events(details: RepoDetails) -> list[tuple[datetime, str]]:
    events, name = [], None
    for entry in details.history:
        event = entry["status"]
        if Status(event).is_verdict and entry["revision"]:
            event += f" at {entry['revision'][:12]}"
        elif entry["reason"]:
            event += f": {entry['reason']}"
        if name not in (None, entry["name"]):
            event += f", renamed from {name}"
        events.append((entry["seen_at"], f"scan {entry['scan']}  {event}"))
        name = entry["name"]
    for change in reversed(details.changes):
        what = f"{change['impact']} change at {change['revision'][:12]}: {wording.change(change)}"
        events.append((change["seen_at"], f"scan {change['scan']}  {what}"))
    every = (*details.resolved, *details.findings, *details.accepted)
    for copies in group_by(every, lambda f: (sameness(f), f.first_scan, f.resolved_scan)):
        finding, what = copies[0], f"{copies[0].rule} in {place_of(copies)}"
        events.append((finding.first_seen_at, f"scan {finding.first_scan}  found {what}"))
        if finding.resolved_at:
            events.append((finding.resolved_at, f"scan {finding.resolved_scan}  resolved {what}"))
    decided = itemgetter("scan", "rule", "reason", "until")
    for entry, *others in group_by(details.decisions, decided):
        where = counted(len(others) + 1, "place") if others else entry["file"]
        what = f"{entry['rule']} in {where}"
        event = f"returned {what}"
        if entry["reason"]:
            event = f"accepted {what}: {wording.acceptance(entry['reason'], entry['until'])}"
        events.append((entry["at"], f"scan {entry['scan']}  {event}"))
    return sorted(events, key=lambda event: event[0])
