"""The sentences that the HTML report, the Markdown report and `show` have in common."""

from collections import Counter
from datetime import date, datetime

from tokmend.core.evidence import Line, evidence_lines
from tokmend.core.findings import NOT_INSTALLED, Evidence, FixLevel, Status
from tokmend.core.text import counted, listed, shorten
from tokmend.rules.registry import all_rules
from tokmend.store.causes import SharedCause
from tokmend.store.details import Record
from tokmend.store.overview import Overview
from tokmend.store.reviews import Verdict

FIXES = {
    FixLevel.SAFE: "This fix is safe: every loader that worked gives the same ids.",
    FixLevel.RECOMMENDED: "This fix is recommended: it keeps the ids that the model knows.",
    FixLevel.UNSAFE: "This fix changes behaviour, so review it.",
    None: "There is no automatic fix.",
}
_STANDINGS = {
    "open": "pull request open",
    "declined": "pull request declined",
    "merged": "merged, not yet rescanned",
    "merged-not-effective": "merged, but not effective",
    "would-open": "ready to open",
    None: "not yet previewed",
}


def rule_summary(rule: str) -> str:
    """Return a rule's summary. Empty for a rule that only another release knows."""
    known = all_rules().get(rule)
    return known.summary.replace("`", "") if known else ""


def rule_harm(rule: str) -> str:
    """Return the section "Who is hurt" of the rule's page, in Markdown."""
    return all_rules()[rule].section("Who is hurt") if rule in all_rules() else ""


def compact(number: int) -> str:
    """Shorten a number, as in `950`, `12K` and `3.4M`."""
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "K")):
        if number >= size * 0.9995:
            share = number / size
            return (
                f"{share:.1f}".removesuffix(".0") + suffix
                if share < 10
                else f"{share:,.0f}{suffix}"
            )
    return str(number)


def one_line(text: str) -> str:
    """Put a reply or a title on one line."""
    return shorten(" ".join(text.split()), 1000)


def minute(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%d %H:%M UTC")


def headline(overview: Overview) -> str:
    total = sum(overview.statuses.values())
    if not total:
        return "No repos are left to count" if overview.left_out else "No repos have been scanned"
    for severity in ("error", "warning"):
        if count := overview.counts.repos[severity]:
            verb = "has" if count == 1 else "have"
            return f"{count:,} of {counted(total, 'repo')} {verb} tokenizer {severity}s"
    if checked := overview.statuses[Status.CHECKED]:
        return f"No errors or warnings in {counted(checked, 'checked repo')}"
    return f"No tokenizer was checked in {counted(total, 'repo')}"


def subtitle(overview: Overview) -> str:
    """Say what the headline means, and what is about to change it."""
    repos, downloads = overview.counts.repos, overview.counts.downloads
    sentences = []
    if repos["error"]:
        sentences.append(
            "An error means that a model fails to load, gets wrong ids or never stops."
        )
        if downloads["error"]:
            subject = "That repo has" if repos["error"] == 1 else "Those repos have"
            sentences.append(f"{subject} {compact(downloads['error'])} downloads a month.")
        if count := repos["warning"]:
            sentences.append(f"Another {count:,} {'has' if count == 1 else 'have'} warnings.")
    elif repos["warning"]:
        sentences.append("A warning means likely harm, or harm with some loaders.")
    if harmful := sum(row["verdict"] == Verdict.HARMFUL for row in overview.reviews):
        sentences.append(f"{counted(harmful, 'open pull request')} would harm a tokenizer.")
    return " ".join(sentences)


def caveats(overview: Overview) -> list[str]:
    """Return what the counts leave out."""
    sentences = []
    if failed := [row["repo"] for row in overview.not_checked]:
        stale = sum(repo in overview.counts.worst for repo in failed)
        kept = f"; the findings of {stale:,} are from an earlier scan" if stale else ""
        sentences.append(f"{counted(len(failed), 'repo')} could not be checked{kept}.")
    sentences += _loader_caveats(overview)
    if overview.latest_scan and not overview.latest_scan["finished_at"]:
        sentences.append("The latest scan has not finished.")
    left_out = Counter(row["left_out"] for row in overview.left_out)
    parts = [counted(count, f"{why} repo") for why, count in sorted(left_out.items())]
    if overview.accepted_count:
        parts.append(counted(overview.accepted_count, "accepted finding"))
    return [*sentences, f"Not counted: {listed(parts)}."] if parts else sentences


def _loader_caveats(overview: Overview) -> list[str]:
    if skips := [row for row in overview.skipped if row["reason"].endswith(NOT_INSTALLED)]:
        repos = counted(len({repo for row in skips for repo in row["repos"]}), "repo")
        return [f"The real loaders could not be installed, so they have not checked {repos}."]
    if overview.loaders == []:
        return ["The latest scan ran no real loaders, so it missed whatever only they show."]
    return []


def repairable(overview: Overview) -> str:
    ways = {
        FixLevel.SAFE: "safely",
        FixLevel.RECOMMENDED: "as recommended",
        FixLevel.UNSAFE: "after your review",
    }
    levels = overview.counts.levels
    parts = [f"{levels[level]:,} {way}" for level, way in ways.items() if levels[level]]
    return f"tokmend can repair {listed(parts)}." if parts else ""


def review(row: Record) -> str:
    """Give the verdict on someone else's pull request."""
    if row["verdict"] == Verdict.HARMFUL:
        commented = "; commented" if row["commented"] else ""
        return f"would introduce {row['severity']} {listed(row['rules'])}{commented}"
    return f"not checked: {row['reason']}" if row["verdict"] == Verdict.NOT_CHECKED else "harmless"


def change(row: Record) -> str:
    """Describe a stored change to a tokenizer."""
    folder = f"{row['folder']}: " if row["folder"] else ""
    cures = f"; cures {listed(row['cured'])}" if row["cured"] else ""
    return f"{folder}{row['summary']}{cures}"


def changes(overview: Overview) -> str:
    if overview.is_first:
        return "This is the first scan, so there is nothing to compare it with."
    parts = [f"{overview.counts.new:,} new", f"{overview.resolved_count:,} resolved"]
    if overview.returned_count:
        parts.append(f"{overview.returned_count:,} no longer accepted")
    return f"{listed(parts)} {period(overview)}."


def period(overview: Overview) -> str:
    """Say when the new findings appeared and the resolved ones went."""
    since = overview.since
    if since.moment:
        return f"since {minute(since.moment)}"
    return "in the latest scan" if since.scan is None else f"since scan {since.scan}"


def source(cause: SharedCause) -> str:
    """Say why these repos count as one cause. Empty for a repo on its own."""
    every = "Both" if len(cause.repos) == 2 else f"All {len(cause.repos):,}"
    match cause.relation:
        case "inherited":
            story = f"Inherited from {cause.origin} by {counted(cause.inheritors, 'repo')}."
            if cause.source.resolved_scan is not None:
                return f"{story} The base has since been fixed, but its copies have not."
            return f"{story} Fix the base first, so that new fine-tunes start clean."
        case "same-base":
            return (
                f"{every} repos derive from {cause.origin}, "
                "which may be the source, but has not been checked."
            )
        case "identical":
            return f"{every} repos have the same defect and the same tokenizer."
    return ""


def standing(name: str | None, gate: str | None) -> str:
    """Say in a few words where a fix stands."""
    return f"held: {gate}" if name == "held" else _STANDINGS.get(name, str(name))


def evidence(piece: Evidence) -> list[Line]:
    """Say of what a text gets whether a real loader gave it."""
    gets = "Gets (observed)" if piece.observed else "Gets"
    first, *sides = evidence_lines(piece, (gets, "Should get"))
    return [first._replace(label=first.label.capitalize()), *sides]


def acceptance(reason: str, until: date | None) -> str:
    return f"{reason} (until {until})" if until else reason
