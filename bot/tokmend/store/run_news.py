"""What the webhook has not been told yet. It stays new until a post has been accepted."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, func, select

from tokmend.core.findings import Severity
from tokmend.store import coverage
from tokmend.store.columns import batches
from tokmend.store.database import Store
from tokmend.store.filters import has_returned
from tokmend.store.pull_records import PullState
from tokmend.store.pull_tables import pull_replies, pulls
from tokmend.store.review_news import ReviewNews, mark_reviews_announced, unannounced_reviews
from tokmend.store.run_tables import announced_pulls, run_state
from tokmend.store.schema import IS_CURRENT, MOST_USED, finding_history, findings, repos

_EXAMPLES = 3
_WORTH_TELLING = (PullState.OPEN, PullState.MERGED, PullState.DECLINED, PullState.WITHDRAWN)


class RuleNews(Struct, frozen=True):
    rule: str
    severity: Severity
    repos: int
    # The most downloaded of them.
    examples: tuple[str, ...]


class PullNews(Struct, frozen=True):
    id: int
    state: str
    repo: str
    number: int


class ReplyNews(Struct, frozen=True):
    id: int
    repo: str
    number: int
    author: str
    text: str


class Gaps(Struct, frozen=True):
    """What a run could not do. It is news once, and is repeated in each message while it lasts."""

    problems: tuple[str, ...] = ()
    # The most downloaded first.
    unchecked_repos: tuple[str, ...] = ()
    is_new: bool = False


class News(Struct, frozen=True):
    # The worst and most widespread first.
    rules: tuple[RuleNews, ...]
    # Findings that are no longer accepted.
    returned: tuple[RuleNews, ...]
    pulls: tuple[PullNews, ...]
    replies: tuple[ReplyNews, ...]
    last_finding: int
    last_seen_at: datetime | None
    last_decision: int
    gaps: Gaps = Gaps()
    reviews: tuple[ReviewNews, ...] = ()


def unannounced(database: Store, least: Severity, problems: Sequence[str]) -> News:
    with database.read() as connection:
        state = connection.execute(select(run_state)).one()
        new: ColumnElement[bool] = findings.c.id > state.announced_id
        if state.announced_at:
            new |= findings.c.first_seen_at > state.announced_at
        last = select(func.max(findings.c.id), func.max(findings.c.first_seen_at))
        last_finding, last_seen_at = connection.execute(last).one()
        returned = has_returned(~finding_history.c.announced)
        return News(
            _rules(connection, new & ~returned & IS_CURRENT, least),
            _rules(connection, returned & IS_CURRENT, least),
            _pulls(connection),
            _replies(connection, state.announced_reply or 0),
            last_finding or 0,
            last_seen_at,
            connection.scalar(select(func.max(finding_history.c.id))) or 0,
            _gaps(connection, problems, state.announced_gaps or ()),
            unannounced_reviews(connection, least),
        )


def mark_announced(database: Store, news: News) -> None:
    mark = {
        "announced_id": news.last_finding,
        "announced_at": news.last_seen_at,
        "announced_gaps": [*news.gaps.problems, *news.gaps.unchecked_repos],
    }
    if news.replies:
        mark["announced_reply"] = news.replies[-1].id
    with database.write() as connection:
        told = finding_history.c.id <= news.last_decision, ~finding_history.c.announced
        connection.execute(finding_history.update().where(*told).values(announced=True))
        connection.execute(run_state.update().values(mark))
        mark_reviews_announced(connection, news.reviews)
        for batch in batches(news.pulls):
            earlier = announced_pulls.c.pull_id.in_([pull.id for pull in batch])
            connection.execute(announced_pulls.delete().where(earlier))
            rows = [{"pull_id": pull.id, "state": pull.state} for pull in batch]
            connection.execute(announced_pulls.insert(), rows)


def _gaps(connection: Connection, problems: Sequence[str], announced: Sequence[str]) -> Gaps:
    unchecked = tuple(row["repo"] for row in coverage.not_checked(connection))
    return Gaps(tuple(problems), unchecked, is_new=bool({*problems, *unchecked} - {*announced}))


def _rules(
    connection: Connection, new: ColumnElement[bool], least: Severity
) -> tuple[RuleNews, ...]:
    kind = findings.c.rule, findings.c.severity
    severities = [severity.value for severity in Severity if severity >= least]
    counts = select(*kind, func.count(findings.c.repo_id.distinct())).group_by(*kind)
    counts = counts.where(new, findings.c.severity.in_(severities))
    most_used = select(repos.c.name).order_by(MOST_USED, repos.c.key)
    rules = []
    for rule, severity, count in connection.execute(counts).all():
        hit = select(findings.c.repo_id).where(new, kind[0] == rule, kind[1] == severity)
        examples = connection.scalars(most_used.where(repos.c.id.in_(hit)).limit(_EXAMPLES))
        rules.append(RuleNews(rule, Severity(severity), count, tuple(examples)))
    return tuple(sorted(rules, key=lambda news: (-news.severity.rank, -news.repos, news.rule)))


def _pulls(connection: Connection) -> tuple[PullNews, ...]:
    query = (
        select(pulls.c.id, pulls.c.state, repos.c.name, pulls.c.number)
        .join_from(pulls, repos)
        .outerjoin_from(pulls, announced_pulls)
        .where(pulls.c.state.in_(_WORTH_TELLING), pulls.c.number.is_not(None))
        .where(pulls.c.state.is_distinct_from(announced_pulls.c.state))
        .order_by(pulls.c.id)
    )
    return tuple(PullNews(*row) for row in connection.execute(query))


def _replies(connection: Connection, after: int) -> tuple[ReplyNews, ...]:
    reply = pull_replies.c
    query = select(reply.id, repos.c.name, pulls.c.number, reply.author, reply.text)
    query = query.join_from(pull_replies, pulls).join(repos).where(reply.id > after)
    return tuple(ReplyNews(*row) for row in connection.execute(query.order_by(reply.id)))
