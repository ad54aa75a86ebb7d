"""Close pull requests of ours, with a comment that says why."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from tokmend.core.snapshots import NotCheckedError
from tokmend.hub.writer import WriteError
from tokmend.publish import lifecycle
from tokmend.publish.description import withdrawal_comment
from tokmend.publish.events import Action, PullEvent, held
from tokmend.publish.following import news_of, recover_all_pulls, refresh, unreadable
from tokmend.publish.policy import Gate, Hold
from tokmend.publish.publisher import Publisher
from tokmend.store.pull_queries import followed_repos, named_repo
from tokmend.store.pull_records import Pull, ScannedRepo, Withdrawal
from tokmend.targets.session import StoppedError


def recall(publisher: Publisher, name: str | None, rules: Sequence[str]) -> Iterator[PullEvent]:
    """Withdraw the open pull requests of a repo, of some rules, or of both at once."""
    repo = named_repo(publisher.database, name) if name else None
    with suppress(StoppedError):
        if repo is None:
            yield from recover_all_pulls(publisher)
        for followed in [repo] if repo else followed_repos(publisher.database, publisher.clock()):
            try:
                yield from _recall_from(publisher, followed, rules)
            except NotCheckedError as error:
                yield unreadable(publisher, followed, error)


def _recall_from(
    publisher: Publisher, repo: ScannedRepo, rules: Sequence[str]
) -> Iterator[PullEvent]:
    repo = replace(repo, name=publisher.hub.info(repo.name).name)
    listing = refresh(publisher, repo)
    yield from listing.news
    for pull, _ in listing.live:
        recalled = tuple(rule for rule in pull.rules if not rules or rule in rules)
        if recalled or not rules:
            yield withdraw(publisher, repo, pull, Withdrawal.RECALLED, recalled)


def withdraw(
    publisher: Publisher,
    repo: ScannedRepo,
    pull: Pull,
    why: Withdrawal,
    recalled: tuple[str, ...] = (),
) -> PullEvent:
    if publisher.halted:
        return held(repo.name, Hold(Gate.HUB_FAILURE, publisher.halted))
    # The owner may have acted while the head was being checked.
    thread = publisher.hub.listed_thread(repo.name, pull.number or 0)
    after = lifecycle.update_record(pull, thread, publisher.clock())
    if thread.is_live:
        reason = lifecycle.WITHDRAWAL_REASONS[why]
        if objection := lifecycle.hands_off(thread, publisher.account):
            reason = f"{reason}, but {objection}"
            return PullEvent(repo.name, Action.LEFT_ALONE, pull.rules, pull.url, reason=reason)
        if publisher.writer is None:
            return PullEvent(repo.name, Action.WOULD_WITHDRAW, pull.rules, pull.url, reason=reason)
        try:
            publisher.writer.close_pull(repo.name, thread.number, withdrawal_comment(why, recalled))
        except WriteError as error:
            publisher.note_failure(error)
            return replace(held(repo.name, Hold(Gate.HUB_FAILURE, str(error))), url=pull.url)
        after = lifecycle.withdrawn(after, why, recalled, publisher.clock())
    with publisher.records(write=True) as records:
        records.advance(repo, pull, after)
    return news_of(repo, after)
