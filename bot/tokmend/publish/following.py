"""Bring the records of a repo's pull requests up to date with the Hub."""

import logging
from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta

from msgspec import Struct

from tokmend.core.findings import Status
from tokmend.core.snapshots import NotCheckedError
from tokmend.core.text import shorten
from tokmend.hub.discussions import DiscussionsOffError
from tokmend.hub.threads import Thread
from tokmend.publish import lifecycle, markers
from tokmend.publish.events import Action, PullEvent, held
from tokmend.publish.hearing import WATCHED
from tokmend.publish.policy import Gate, Hold
from tokmend.publish.publisher import Publisher
from tokmend.store import pull_queries
from tokmend.store.pull_records import Pull, PullState, ScannedRepo, owner_of

_log = logging.getLogger(__name__)

# An earlier database would have opened its pull requests among these repos of an owner.
_LIKELY_REPOS = 200
_NOTICEABLE_REPOS = 5
_LONGEST_REPLY = 400
_ACTIONS = {
    PullState.OPEN: Action.FOUND,
    PullState.PLANNED: Action.PLANNED,
    PullState.MERGED: Action.MERGED,
    PullState.DECLINED: Action.DECLINED,
    PullState.WITHDRAWN: Action.WITHDRAWN,
    PullState.DROPPED: Action.DROPPED,
}


class Listing(Struct, frozen=True):
    # The open pull requests that have a record.
    live: list[tuple[Pull, Thread]]
    # What tokmend opened under other accounts.
    foreign: list[Pull]
    news: list[PullEvent]
    # The account's other open pull requests, which have neither a marker nor a record.
    unmarked: tuple[Thread, ...] = ()
    # Other people's pull requests, without their events.
    others: tuple[Thread, ...] = ()


def refresh(publisher: Publisher, repo: ScannedRepo, *, by_number: bool = False) -> Listing:
    """Read a repo's pull requests from the Hub, and bring their records up to date.

    Raises NotCheckedError unless the listing is complete. `by_number` does without the listing.
    """
    began, account = publisher.clock(), publisher.account
    # Read first: a record that is made during the listing must not be judged by it.
    with publisher.records() as records:
        stored = records.pulls(repo)
    others: tuple[Thread, ...] = ()
    if by_number:
        threads = publisher.hub.threads_by_number(repo.name)
    else:
        threads, others = _read_threads(publisher, repo, stored)
    settle = timedelta(minutes=publisher.settings.settle_minutes)
    news = []
    with publisher.records(write=True) as records:
        for before, after in lifecycle.reconcile(stored, threads, account, began, settle):
            if records.advance(repo, before, after) and (not before or before.state != after.state):
                news.append(news_of(repo, after))
        if account and not by_number:
            records.mark_listed(repo)
        stored = records.pulls(repo)
        paired = [(p, thread) for thread in threads if (p := lifecycle.record_of(thread, stored))]
        for pull, thread in paired:
            for reply in records.add_replies(pull, lifecycle.replies(thread, began)):
                said = shorten(f"{reply.author}: {' '.join(reply.text.split())}", _LONGEST_REPLY)
                news.append(PullEvent(repo.name, Action.REPLIED, url=pull.url, reason=said))
    publisher.unlisted.pop(repo.id, None)
    if not by_number:
        publisher.refreshed.add(repo.id)
    live = [(pull, thread) for pull, thread in paired if thread.is_live]
    own = (thread for thread in threads if account and account.is_named(thread.author))
    unmarked = tuple(
        thread for thread in own if thread.is_live and not lifecycle.record_of(thread, stored)
    )
    foreign = lifecycle.of_other_operators(threads, stored, began)
    return Listing(live, foreign, news, unmarked, others)


def hear_owner(publisher: Publisher, repo: ScannedRepo) -> Iterator[PullEvent]:
    """Read the owner's other pull requests once a run: a reply on any of them can opt it out."""
    owner, account = owner_of(repo.name), publisher.account
    # The operator's own repos may have thousands, and their people can change the settings.
    is_own = account and account.looks_after(owner)
    database = publisher.database
    others = watched_repos(publisher) if is_own else pull_queries.repos_with_pulls(database, owner)
    for other in others:
        if (
            other.id != repo.id
            and owner_of(other.name) == owner
            and other.id not in publisher.refreshed
        ):
            try:
                yield from _refresh_somehow(publisher, other).news
            except NotCheckedError as error:
                _log.warning("Cannot read the replies on %s: %s", other.name, error)
            publisher.refreshed.add(other.id)


def watched_repos(publisher: Publisher) -> list[ScannedRepo]:
    return pull_queries.followed_repos(publisher.database, publisher.clock() - WATCHED)


def news_of(repo: ScannedRepo, pull: Pull) -> PullEvent:
    return PullEvent(repo.name, _ACTIONS[pull.state], pull.rules, pull.url, reason=pull.reason)


def unreadable(publisher: Publisher, repo: ScannedRepo, error: NotCheckedError) -> PullEvent:
    if isinstance(error, DiscussionsOffError):
        return held(repo.name, Hold(Gate.DISCUSSIONS_OFF, str(error)))
    if error.status is Status.ERROR:
        publisher.note_failure(error)
    return held(repo.name, Hold(Gate.NOT_CHECKED, str(error)))


def recover_pulls(
    publisher: Publisher, owners: Collection[str | None], in_turn: Sequence[ScannedRepo] = ()
) -> Iterator[PullEvent]:
    """Look once for pull requests that the database lacks, so that caps survive its loss.

    It lists each owner's most downloaded repos, and the first of those that are `in_turn` for a
    pull request. One find makes it list all of that owner's. An owner of None stands for any.
    """
    database = publisher.database
    tried: set[int] = set()
    for owner in owners:
        repos = pull_queries.unlisted_repos(database, owner, _LIKELY_REPOS)
        yield from _list_once(publisher, repos, tried)
    first = pull_queries.never_listed(database, in_turn[:_LIKELY_REPOS])
    yield from _list_once(publisher, first, tried)
    for owner in sorted(pull_queries.owners_with_pulls(database, recovered=True)):
        yield from _list_once(publisher, pull_queries.unlisted_repos(database, owner, None), tried)


def recover_all_pulls(publisher: Publisher) -> Iterator[PullEvent]:
    """Look for lost pull requests at the allowed owners or, if none is allowed, at any."""
    if publisher.account:
        allowed = sorted(set(map(owner_of, publisher.settings.allow)))
        yield from recover_pulls(publisher, allowed or [None])


def _list_once(
    publisher: Publisher, repos: list[ScannedRepo], tried: set[int]
) -> Iterator[PullEvent]:
    repos = [repo for repo in repos if repo.id not in tried]
    if len(repos) > _NOTICEABLE_REPOS:
        _log.warning("Looking once for earlier pull requests on %d repos.", len(repos))
    for repo in repos:
        tried.add(repo.id)
        publisher.unlisted[repo.id] = repo.name
        if publisher.halted:
            continue
        try:
            yield from _refresh_somehow(publisher, repo).news
        except DiscussionsOffError:
            # What is out of everyone's reach does not count against a cap.
            del publisher.unlisted[repo.id]
            with publisher.records(write=True) as records:
                records.mark_listed(repo)
        except NotCheckedError as error:
            if error.status is not Status.NOT_FOUND:
                publisher.note_failure(error)
                continue
            del publisher.unlisted[repo.id]
        publisher.failures_in_a_row = 0


def _refresh_somehow(publisher: Publisher, repo: ScannedRepo) -> Listing:
    """Refresh a repo, so that one broken listing does not hold every other repo back."""
    try:
        return refresh(publisher, repo)
    except NotCheckedError as error:
        if error.status is not Status.ERROR:
            raise
        return refresh(publisher, repo, by_number=True)


def _read_threads(
    publisher: Publisher, repo: ScannedRepo, stored: list[Pull]
) -> tuple[list[Thread], tuple[Thread, ...]]:
    """Return the pull requests that may be tokmend's, with their events, and the rest."""
    authors = {pull.author.lower() for pull in stored}
    if publisher.account:
        authors.add(publisher.account.name.lower())

    def may_be_ours(thread: Thread) -> bool:
        return thread.author.lower() in authors or markers.has_our_title(thread)

    listed = publisher.hub.listing(repo.name)
    threads = [publisher.hub.listed_thread(repo.name, t.number) for t in listed if may_be_ours(t)]
    # The listing can lag, so a known number is also asked for by itself.
    known = {pull.number for pull in stored if pull.number}
    for number in sorted(known - {thread.number for thread in threads}):
        if thread := publisher.hub.thread(repo.name, number):
            threads.append(thread)
    return threads, tuple(thread for thread in listed if not may_be_ours(thread))
