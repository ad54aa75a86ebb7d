"""Word the comment on someone else's pull request."""

import hashlib
import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec import Struct

from tokmend import __version__
from tokmend.core.changes import IDS_CHANGED, ChangeResult, commit_name
from tokmend.core.evidence import evidence_lines
from tokmend.core.findings import Finding, Severity
from tokmend.core.text import counted, listed
from tokmend.publish.markdown import cell, code, table, text

DUPLICATE = "tokmend posted this twice by mistake. Its review is the earlier comment."
_MOST_FINDINGS = 8
_MOST_EXAMPLES = 2
# Its finding is about a private path, so nothing of it is repeated.
_PRIVATE_RULE = "local-path-leak"


class ReviewComment(Struct, frozen=True):
    # Without its marker.
    text: str
    # Differs whenever the comment has to be rewritten. Empty if nothing is wrong.
    digest: str


def word_review(result: ChangeResult, repo: str, number: int) -> ReviewComment:
    """Word a result that draws on nothing but what the pull request's readers can see."""
    commit = commit_name(result.revision)
    serious = [finding for finding in result.findings if finding.severity >= Severity.WARNING]
    if not serious:
        mended = f"**tokmend: what this comment reported no longer holds**, as of {commit}."
        return ReviewComment(f"{mended}\n\n{_signature(repo, number)}", "")
    body = "\n\n".join(_harm(result, serious, commit))
    digest = hashlib.sha256(body.encode(errors="replace")).hexdigest()[:16]
    return ReviewComment(f"{body}\n\n{_signature(repo, number)}", digest)


def _harm(result: ChangeResult, serious: Sequence[Finding], commit: str) -> Iterator[str]:
    distinct = _with_copies(serious)
    counts = Counter(copies[0].severity for copies in distinct)
    total = listed([counted(counts[level], level) for level in Severity if counts[level]])
    yield (
        f"**tokmend: this pull request introduces {total} in the tokenizer.** "
        f"Its {commit} was compared with {text(result.against)}."
    )
    for copies in distinct[:_MOST_FINDINGS]:
        yield from _finding(copies)
    if (more := len(distinct) - _MOST_FINDINGS) > 0:
        yield f"It introduces {counted(more, 'more finding')}."
    if cured := sorted({code(finding.rule) for finding in result.cured}):
        yield f"It also cures {listed(cured, _MOST_FINDINGS)}."


def _with_copies(findings: Sequence[Finding]) -> list[list[Finding]]:
    """Group each finding with its copies in other folders, the worst first."""
    groups: dict[object, list[Finding]] = {}
    for finding in sorted(findings, key=lambda finding: finding.severity, reverse=True):
        key = finding.rule, posixpath.basename(finding.file), finding.pointer, finding.message
        groups.setdefault(key, []).append(finding)
    return list(groups.values())


def _finding(copies: Sequence[Finding]) -> Iterator[str]:
    finding = copies[0]
    files = listed([code(copy.file) for copy in copies])
    yield f"### {finding.severity.capitalize()} {code(finding.rule)} in {files}"
    if finding.rule == _PRIVATE_RULE:
        yield "It publishes a path on its author's machine."
        return
    yield f"**What is wrong:** {text(finding.message.rstrip('.'))}."
    # What a loader was only expected to do is no claim to make to an author.
    shown = [item for item in finding.evidence if item.observed or not item.loader]
    examples = [[line.value for line in evidence_lines(item)] for item in shown[:_MOST_EXAMPLES]]
    # A loader's failure is a single line.
    yield from (f"- {code(lines[0])}" for lines in examples if len(lines) == 1)
    if rows := [[*map(cell, lines), ""][:3] for lines in examples if len(lines) > 1]:
        other = "Got before" if finding.rule == IDS_CHANGED else "Should get"
        yield table(("Text", "Gets", other), rows)
    if finding.help:
        lead = "Unless this is meant" if finding.rule == IDS_CHANGED else "What would mend it"
        yield f"**{lead}:** {text(finding.help)}"


def _signature(repo: str, number: int) -> str:
    return (
        f"A bot, tokmend {__version__}, keeps this comment current. To see the same, run "
        f"{code(f'tokmend review {repo}#{number}')}. The owner can reply with the line "
        "`tokmend stop` to get no more comments or pull requests on this repo."
    )
