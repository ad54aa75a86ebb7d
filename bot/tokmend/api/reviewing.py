"""Review other people's pull requests. Nothing is written to the Hub without `submit`."""

import threading
from collections.abc import Iterable, Mapping

from tokmend.core.arguments import StrPath, as_list
from tokmend.hub.webhook import Webhook
from tokmend.lint.selection import LintPlan
from tokmend.publish.publisher import start_publisher
from tokmend.report.slack import push_text
from tokmend.reviews.payloads import read_event
from tokmend.reviews.results import ReviewResult
from tokmend.reviews.reviewing import Reviewer
from tokmend.reviews.selecting import why_ignored
from tokmend.reviews.targets import parse_review_targets
from tokmend.settings import load_settings
from tokmend.store.database import existing_or_scratch, open_database


def review(
    targets: Iterable[str],
    *,
    submit: bool = False,
    event: StrPath | Mapping[str, object] | None = None,
    db: StrPath | None = None,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] | None = None,
    runtimes: Iterable[str] | None = None,
    reference: str | None = None,
    corpus: StrPath | None = None,
    weights: bool = False,
    config: StrPath | None = None,
    stop: threading.Event | None = None,
) -> ReviewResult:
    """Check each open pull request of these targets against the commit that it branched from.

    A target is a pull request's URL, a repo or an owner. With `submit`, a harmful pull request gets
    one comment, which is kept current. `event` is a Hub webhook's payload, or its file: only what
    it names is then read.
    """
    named, settings = parse_review_targets(as_list(targets)), load_settings(config)
    asked = None if event is None else read_event(event)
    # Most events ask for nothing, and need neither the Hub nor the loaders.
    if asked and (reason := why_ignored(asked, named, settings)):
        return ReviewResult(ignored=reason)
    webhook = Webhook.find(settings.run.webhook_url) if submit and asked and asked.push else None
    plan = LintPlan.resolve(
        settings,
        select=select,
        ignore=ignore,
        runtimes=runtimes,
        reference=reference,
        corpus=corpus,
        weights=weights,
    )
    keeps_record = bool(db) or (submit and asked is None)
    with (
        existing_or_scratch(settings.database(db), create=keeps_record) as location,
        open_database(location) as database,
        start_publisher(database, settings.publish, plan, submit=submit, stop=stop) as publisher,
    ):
        reviewer = Reviewer(publisher, settings, named)
        result = reviewer.review_event(asked) if asked else reviewer.review_targets()
    # A push has no thread to comment on.
    for pushed in (review for review in result.reviews if review.number is None):
        if webhook and (text := push_text(pushed, settings.run.webhook_severity)):
            webhook.post(text)
    return result
