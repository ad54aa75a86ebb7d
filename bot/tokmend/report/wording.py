"""The sentences that the HTML report, the Markdown report and `show` have in common."""

import shlex
from datetime import datetime

from tokmend.core.findings import Status
from tokmend.core.text import counted
from tokmend.rules.registry import all_rules
from tokmend.store.causes import SharedCause
from tokmend.store.overview import Overview
from tokmend.store.queries import StoredFinding

FIXES = {
    "safe": "This fix is safe: every loader that worked gives the same ids.",
    "unsafe": "This fix changes behaviour, so review it.",
    None: "There is no automatic fix.",
}


def rule_summary(rule: str) -> str:
    """Empty for a rule that only another release knows."""
    known = all_rules().get(rule)
    return known.summary.replace("`", "") if known else ""


def rule_harm(rule: str) -> str:
    """The section "Who is hurt" of the rule's page, in Markdown."""
    known = all_rules().get(rule)
    section = known.docs.partition("## Who is hurt\n")[2] if known else ""
    return " ".join(section.partition("\n## ")[0].split())


def compact(number: int) -> str:
    """`950`, `12K`, `3.4M`."""
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "K")):
        if number >= size * 0.9995:
            share = number / size
            return (
                f"{share:.1f}".removesuffix(".0") + suffix
                if share < 10
                else f"{share:,.0f}{suffix}"
            )
    return str(number)


def minute(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%d %H:%M UTC")


def headline(overview: Overview) -> str:
    total = sum(overview.statuses.values())
    if not total:
        return "No repos have been scanned"
    for severity in ("error", "warning"):
        if count := overview.counts.repos[severity]:
            verb = "has" if count == 1 else "have"
            return f"{count:,} of {counted(total, 'repo')} {verb} tokenizer {severity}s"
    if checked := overview.statuses[Status.CHECKED]:
        return f"No errors or warnings in {counted(checked, 'checked repo')}"
    return f"No tokenizer was checked in {counted(total, 'repo')}"


def subtitle(overview: Overview) -> str:
    """What the headline means, and what it leaves out."""
    repos, downloads = overview.counts.repos, overview.counts.downloads
    sentences = []
    if repos["error"]:
        sentences.append("An error means that the files cannot be used, or give wrong token ids.")
        if downloads["error"]:
            subject = "That repo has" if repos["error"] == 1 else "Those repos have"
            sentences.append(f"{subject} {compact(downloads['error'])} downloads a month.")
        if count := repos["warning"]:
            sentences.append(f"Another {count:,} {'has' if count == 1 else 'have'} warnings.")
    elif repos["warning"]:
        sentences.append("A warning means likely harm, or harm with some loaders.")
    if count := len(overview.not_checked):
        sentences.append(f"{counted(count, 'repo')} could not be checked.")
    if overview.latest_scan and not overview.latest_scan["finished_at"]:
        sentences.append("The latest scan has not finished.")
    return " ".join(sentences)


def repairable(overview: Overview) -> str:
    safe, unsafe = (overview.counts.fixes[kind] for kind in ("safe", "unsafe"))
    parts = [f"{safe:,} safely"] * bool(safe) + [f"{unsafe:,} after your review"] * bool(unsafe)
    return f"tokmend can repair {' and '.join(parts)}." if parts else ""


def period(overview: Overview) -> str:
    """When the new findings appeared and the resolved ones went."""
    since = overview.since
    if since.moment:
        return f"since {minute(since.moment)}"
    return "in the latest scan" if since.scan is None else f"since scan {since.scan}"


def source(cause: SharedCause) -> str:
    """Why these repos count as one cause. Empty for a repo on its own."""
    match cause.relation:
        case "inherited":
            story = f"Inherited from {cause.origin} by {counted(cause.inheritors, 'repo')}."
            if cause.source.resolved_scan is not None:
                return f"{story} The base has since been fixed, but its copies have not."
            return f"{story} Fix the base first, so that new fine-tunes start clean."
        case "same-base":
            return (
                f"All {len(cause.repos):,} repos derive from {cause.origin}, "
                "which may be the source, but has not been checked."
            )
        case "identical":
            return f"All {len(cause.repos):,} repos have the same defect and the same tokenizer."
    return ""


def next_command(finding: StoredFinding) -> str:
    """Shows the repair or, without one, the defect. It writes nothing."""
    verb = "fix" if finding.fix else "check"
    return f"tokmend {verb} {shlex.quote(finding.repo)} {command_options(finding)}"


def command_options(finding: StoredFinding) -> str:
    options = ["--select", finding.rule]
    options += [word for spec in finding.runtimes for word in ("--runtime", spec)]
    options += {"safe": ["--diff"], "unsafe": ["--unsafe", "--diff"], None: []}[finding.fix]
    return shlex.join(options)
