"""Read other people's pull requests for two things: requests to stop, and tokmend's comment."""

from collections.abc import Sequence
from datetime import timedelta

from tokmend.core.repos import RepoInfo
from tokmend.hub.threads import Account, Thread, ThreadEvent
from tokmend.publish import lifecycle, markers
from tokmend.publish.publisher import Publisher
from tokmend.store.pull_records import ScannedRepo
from tokmend.store.reviews import ReviewRecord

# How long a finished pull request is still read, for a late reply or a reopening.
WATCHED = timedelta(days=14)
_MOST_THREADS = 50


def review_comments(thread: Thread, account: Account | None) -> list[ThreadEvent]:
    """Return the account's reviews, the oldest first. Without an account, anyone's."""
    return [
        event
        for event in thread.events
        if (account is None or account.is_named(event.author)) and markers.review_digest(event)
    ]


def note_thread(publisher: Publisher, repo: RepoInfo | ScannedRepo, thread: Thread) -> None:
    """Store a pull request that was read with its events."""
    seen = {"opt_out": lifecycle.opt_out_of(thread), **_listed(thread)}
    if publisher.account and (comments := review_comments(thread, publisher.account)):
        made_at = comments[0].at or publisher.clock()
        seen |= {"comment_id": comments[0].id, "commented_at": made_at, "sending_since": None}
    seen["closed_at"] = None if thread.is_live else thread.status_changed_at or publisher.clock()
    with publisher.records(write=True) as records:
        records.reviews.note_thread(repo, thread.number, **seen)


def note_ended(publisher: Publisher, repo: RepoInfo, listed: Sequence[Thread]) -> None:
    """Follow the pull requests that were open and are not, in a repo's complete listing."""
    with publisher.records() as records:
        stored = records.reviews.of_repo(repo)
    live = {thread.number for thread in listed if thread.is_live}
    for record in stored.values():
        if record.state != "open" or record.number in live:
            continue
        if thread := publisher.hub.thread(repo.name, record.number):
            note_thread(publisher, repo, thread)
        else:
            with publisher.records(write=True) as records:
                records.reviews.update(repo, record.number, state="closed")


def hear_threads(
    publisher: Publisher, repo: RepoInfo | ScannedRepo, listed: Sequence[Thread]
) -> None:
    """Read the replies on a repo's latest pull requests."""
    for item in sorted(listed, key=lambda thread: -thread.number)[:_MOST_THREADS]:
        if thread := publisher.hub.thread(repo.name, item.number):
            note_thread(publisher, repo, thread)


def hear_unread(publisher: Publisher, repo: RepoInfo, listed: Sequence[Thread]) -> None:
    """Read those that the database lacks, and those on which a reply may still come."""
    with publisher.records() as records:
        stored = records.reviews.of_repo(repo)

    def may_have_news(record: ReviewRecord | None) -> bool:
        if record is None:
            return True
        is_recent = record.closed_at is None or record.closed_at > publisher.clock() - WATCHED
        return record.comment_id is not None and is_recent

    hear_threads(
        publisher, repo, [item for item in listed if may_have_news(stored.get(item.number))]
    )


def _listed(thread: Thread) -> dict[str, object]:
    state = "open" if thread.is_live else thread.status
    return {"url": thread.url, "title": thread.title, "author": thread.author, "state": state}
