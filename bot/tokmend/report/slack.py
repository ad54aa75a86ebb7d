"""What is new, as a Slack message."""

import html
from collections.abc import Iterator, Sequence

from tokmend.core.findings import Severity, TargetResult
from tokmend.core.text import counted, printable, shorten
from tokmend.report.links import pull_url, repo_url
from tokmend.report.wording import one_line
from tokmend.store.pull_records import PullState
from tokmend.store.review_news import ReviewNews
from tokmend.store.reviews import Verdict
from tokmend.store.run_news import Gaps, News, RuleNews

_MOST_RULES = 12
_MOST_PULLS = 8
_MOST_REPLIES = 10
_MOST_PROBLEMS = 5
_MOST_UNCHECKED = 3
_LONGEST_REPLY = 300
_VERBS = {
    PullState.OPEN: "opened",
    PullState.MERGED: "merged",
    PullState.DECLINED: "declined",
    PullState.WITHDRAWN: "withdrawn",
}


def slack_text(news: News) -> str:
    """Word the news, quoting nothing of a repo's files. Empty when nothing is new."""
    lines = [*_rules("New", news.rules), *_rules("No longer accepted:", news.returned)]
    for state, verb in _VERBS.items():
        if pulls := [pull for pull in news.pulls if pull.state == state]:
            links = [
                _link(pull_url(pull.repo, pull.number), f"{pull.repo}#{pull.number}")
                for pull in pulls[:_MOST_PULLS]
            ]
            total = counted(len(pulls), "pull request")
            lines.append(f"• {total} {verb}: {_some(links, len(pulls))}")
    lines += _reviews(news.reviews)
    for reply in news.replies[:_MOST_REPLIES]:
        link = _link(pull_url(reply.repo, reply.number), f"{reply.repo}#{reply.number}")
        lines.append(f"• Reply on {link} from {_code(reply.author)}: {_code(reply.text)}")
    if (more := len(news.replies) - _MOST_REPLIES) > 0:
        lines.append(f"• {counted(more, 'more reply', 'more replies')}; `tokmend pr list` has them")
    if not lines and not news.gaps.is_new:
        return ""
    return "\n".join(["*tokmend*", *_gaps(news.gaps), *lines])


def push_text(result: TargetResult, least: Severity) -> str:
    """Word the verdict on one push. Empty if it was checked, and is harmless."""
    link = _link(repo_url(result.target), result.target)
    if serious := [finding for finding in result.findings if finding.severity >= least]:
        worst = max(finding.severity for finding in serious)
        rules = _rule_names(sorted({finding.rule for finding in serious}))
        return f"*tokmend*\n• The push to {link} introduces {worst} {rules}"
    return "" if result.status.is_verdict else f"*tokmend*\n• {link} could not be checked"


def _reviews(reviews: Sequence[ReviewNews]) -> Iterator[str]:
    for review in reviews[:_MOST_PULLS]:
        link = _link(pull_url(review.repo, review.number), f"{review.repo}#{review.number}")
        verdict = {
            Verdict.HARMFUL: f"would introduce {review.severity} {_rule_names(review.rules)}",
            Verdict.HARMLESS: "is now harmless",
            Verdict.NOT_CHECKED: "could not be checked",
        }[review.verdict]
        yield f"• Review: {link} {verdict}"
    if (more := len(reviews) - _MOST_PULLS) > 0:
        yield f"• {counted(more, 'more review')}; the report lists them"


def _rule_names(rules: Sequence[str]) -> str:
    return ", ".join(f"`{rule}`" for rule in rules)


def _gaps(gaps: Gaps) -> Iterator[str]:
    for problem in gaps.problems[:_MOST_PROBLEMS]:
        yield f"• Problem: {_code(problem)}"
    if (more := len(gaps.problems) - _MOST_PROBLEMS) > 0:
        yield f"• {counted(more, 'more problem')}; the log lists them"
    if repos := gaps.unchecked_repos:
        links = [_link(repo_url(name), name) for name in repos[:_MOST_UNCHECKED]]
        yield f"• {counted(len(repos), 'repo')} not checked: {_some(links, len(repos))}"


def _rules(label: str, rules: Sequence[RuleNews]) -> Iterator[str]:
    for news in rules[:_MOST_RULES]:
        links = [_link(repo_url(name), name) for name in news.examples]
        where = f"{counted(news.repos, 'repo')}: {_some(links, news.repos)}"
        yield f"• {label} {news.severity} `{news.rule}` in {where}"
    if (more := len(rules) - _MOST_RULES) > 0:
        yield f"• {label} findings of {counted(more, 'more rule')}; the report lists them"


def _some(shown: Sequence[str], total: int) -> str:
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def _link(url: str, label: str) -> str:
    return f"<{url}|{_inert(label)}>"


def _code(text: str) -> str:
    """Set a stranger's words as code, in which no markup or link is live."""
    words = shorten(one_line(text), _LONGEST_REPLY).replace("`", "'")
    return f"`{_inert(words)}`"


def _inert(text: str) -> str:
    # Mattermost and Discord take a bare @name for a mention; a zero-width space prevents that.
    return html.escape(printable(text), quote=False).replace("@", "@\u200b")
