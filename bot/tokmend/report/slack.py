"""What is new, as a Slack message."""

import html
from collections.abc import Sequence

from tokmend.core.text import counted, printable
from tokmend.report.links import pull_url, repo_url
from tokmend.store.pull_records import PullState
from tokmend.store.run_news import News

_MOST_RULES = 12
_MOST_PULLS = 8
_VERBS = {
    PullState.OPEN: "opened",
    PullState.MERGED: "merged",
    PullState.DECLINED: "declined",
    PullState.WITHDRAWN: "withdrawn",
}


def slack_text(news: News) -> str:
    """Empty when nothing is new. Of a repo's own text it holds only the name."""
    lines = []
    for each in news.rules[:_MOST_RULES]:
        links = [_link(repo_url(name), name) for name in each.examples]
        where = f"{counted(each.repos, 'repo')}: {_some(links, each.repos)}"
        lines.append(f"• New {each.severity} `{each.rule}` in {where}")
    if (more := len(news.rules) - _MOST_RULES) > 0:
        lines.append(f"• New findings of {counted(more, 'more rule')}; the report lists them")
    for state, verb in _VERBS.items():
        if pulls := [pull for pull in news.pulls if pull.state == state]:
            links = [
                _link(pull_url(pull.repo, pull.number), f"{pull.repo}#{pull.number}")
                for pull in pulls[:_MOST_PULLS]
            ]
            total = counted(len(pulls), "pull request")
            lines.append(f"• {total} {verb}: {_some(links, len(pulls))}")
    return "\n".join(["*tokmend*", *lines]) if lines else ""


def _some(shown: Sequence[str], total: int) -> str:
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def _link(url: str, label: str) -> str:
    # Mattermost and Discord take a bare @name for a mention; a zero-width space prevents that.
    text = html.escape(printable(label), quote=False).replace("@", "@\u200b")
    return f"<{url}|{text}>"
