"""Read the verdicts on other people's open pull requests, for the report and the webhook."""

from collections.abc import Sequence

from msgspec import Struct
from sqlalchemy import Connection, case, exists, func, or_, select

from tokmend.core.findings import Severity
from tokmend.store.details import Record, records
from tokmend.store.filters import Condition
from tokmend.store.review_tables import reviewed_pulls
from tokmend.store.reviews import Verdict
from tokmend.store.schema import IS_COUNTED, repos

_ROW = reviewed_pulls.c
_ITS_REPO = or_(repos.c.hub_id == _ROW.repo_ref, repos.c.key == _ROW.repo_ref)
_IS_CURRENT = (_ROW.state == "open") & ~exists().where(_ITS_REPO, ~IS_COUNTED)
_WORST_FIRST = case({Verdict.HARMFUL: 0, Verdict.NOT_CHECKED: 1}, value=_ROW.verdict, else_=2)
_SHOWN = ("repo", "number", "url", "title", "author", "verdict", "severity", "rules", "reason")


class ReviewNews(Struct, frozen=True):
    repo_ref: str
    repo: str
    number: int
    # Harmless stands for a pull request that was announced as harmful, and has been mended.
    verdict: Verdict
    severity: Severity | None
    rules: tuple[str, ...]

    @property
    def announcement(self) -> str:
        return " ".join([self.verdict, *self.rules])


def open_reviews(connection: Connection, *scope: Condition) -> list[Record]:
    """Return the verdicts on those that touch a tokenizer, the harmful ones first."""
    commented = _ROW.comment_id.is_not(None).label("commented")
    query = select(*_ROW[*_SHOWN, "head", "reviewed_at"], commented)
    query = query.where(_IS_CURRENT, _ROW.verdict != Verdict.UNRELATED)
    if scope:
        query = query.where(exists().where(_ITS_REPO, *scope))
    order = _WORST_FIRST, _ROW.severity, func.lower(_ROW.repo), _ROW.number
    return records(connection, query.order_by(*order))


def unannounced_reviews(connection: Connection, least: Severity) -> tuple[ReviewNews, ...]:
    """Return the verdicts that are news. Later commits are none, unless the rules change."""
    query = select(*_ROW["repo_ref", "repo", "number", "verdict", "severity", "rules", "announced"])
    query = query.where(_IS_CURRENT, _ROW.verdict.is_not(None))
    found = []
    for row in connection.execute(query.order_by(_WORST_FIRST, _ROW.repo, _ROW.number)):
        verdict = Verdict.HARMLESS if row.verdict == Verdict.UNRELATED else Verdict(row.verdict)
        severity = row.severity and Severity(row.severity)
        news = ReviewNews(row.repo_ref, row.repo, row.number, verdict, severity, tuple(row.rules))
        was_harmful = (row.announced or "").startswith(Verdict.HARMFUL)
        is_worth_telling = {
            Verdict.HARMFUL: severity is not None and severity >= least,
            Verdict.HARMLESS: was_harmful,
            Verdict.NOT_CHECKED: not was_harmful,
        }[verdict]
        if is_worth_telling and news.announcement != row.announced:
            found.append(news)
    return tuple(found)


def mark_reviews_announced(connection: Connection, told: Sequence[ReviewNews]) -> None:
    for news in told:
        same = _ROW.repo_ref == news.repo_ref, _ROW.number == news.number
        connection.execute(reviewed_pulls.update().where(*same).values(announced=news.announcement))
