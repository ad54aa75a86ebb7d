"""Follow merges and closures, withdraw what is obsolete, and replace it where fixes are left."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from tokmend.core.findings import FixLevel, Severity, Status
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub.threads import Thread
from tokmend.publish import lifecycle, policy
from tokmend.publish.events import PullEvent, held
from tokmend.publish.following import news_of, recover_all_pulls, refresh, unreadable, watched_repos
from tokmend.publish.gates import Offer
from tokmend.publish.offering import make_offers
from tokmend.publish.policy import Gate, Hold
from tokmend.publish.proposals import basis_of, edits_of, first_release_basis_of
from tokmend.publish.publisher import Publisher
from tokmend.publish.repairing import overruled_in, request_for_pull, with_exclusions_of
from tokmend.publish.withdrawing import withdraw
from tokmend.store.pull_records import Fixable, Pull, PullState, ScannedRepo, Withdrawal, owner_of
from tokmend.targets.session import StoppedError

_REPLACED = (Withdrawal.CONFLICT, Withdrawal.IGNORED)


def sync_pulls(publisher: Publisher) -> Iterator[PullEvent]:
    """Follow every watched repo, and yield only what has changed, or needs to."""
    with suppress(StoppedError):
        yield from recover_all_pulls(publisher)
        repos = watched_repos(publisher)
        for repo in repos:
            yield from _follow(publisher, repo)
        # Last, so that the caps count what has just been merged or withdrawn.
        if publisher.writer:
            offers = (_replacement(publisher, repo) for repo in repos if not repo.is_left_out)
            yield from make_offers(publisher, filter(None, offers))


def _follow(publisher: Publisher, repo: ScannedRepo) -> Iterator[PullEvent]:
    if publisher.halted:
        yield held(repo.name, Hold(Gate.HUB_FAILURE, publisher.halted))
        return
    listing = None
    try:
        listing = refresh(publisher, repo)
        yield from listing.news
        if listing.live:
            yield from _tend(publisher, repo, listing.live)
        yield from _drop_stale_plans(publisher, repo)
        publisher.failures_in_a_row = 0
    except NotCheckedError as error:
        if listing is None and error.status is Status.NOT_FOUND and publisher.account:
            yield from _drop_unfinished(publisher, repo, "the repo is gone, or hidden")
        else:
            yield unreadable(publisher, repo, error)


def _tend(
    publisher: Publisher, repo: ScannedRepo, live: list[tuple[Pull, Thread]]
) -> Iterator[PullEvent]:
    info = publisher.hub.info(repo.name)
    repo = replace(repo, name=info.name)
    twins = list(lifecycle.twins(live, publisher.account))
    for pull, thread in live:
        if thread in twins:
            yield withdraw(publisher, repo, pull, Withdrawal.TWIN)
        elif lifecycle.hands_off(thread, publisher.account):
            continue
        elif why := _obsolete(publisher, info, pull, thread):
            yield withdraw(publisher, repo, pull, why)


def _obsolete(
    publisher: Publisher, info: RepoInfo, pull: Pull, thread: Thread
) -> Withdrawal | None:
    """Return why an open pull request has to be withdrawn, if it has to."""
    ignored = publisher.plan.options_for(info.name, overruled_in(pull)).ignore
    if not set(pull.rules).isdisjoint(ignored):
        return Withdrawal.IGNORED
    conflict = Withdrawal.CONFLICT if thread.conflicted else None
    if pull.request:
        # The operations are not stored, so only the Hub can tell that an edit no longer fits.
        return conflict if pull.basis else None
    if (request := request_for_pull(pull, publisher.plan.options)) is None:
        return conflict
    snapshot = publisher.repairer.snapshot(info, request.options)
    if pull.basis == (basis_of if pull.options else first_release_basis_of)(snapshot):
        return conflict
    patch = publisher.repairer.patch(snapshot, request)
    if edits_of(patch) == pull.edits:
        return conflict
    rules = set(pull.rules)
    if patch.applied or rules & {finding.rule for finding in patch.remaining}:
        # Merging it would bring in a fix that is not verified on these files.
        return Withdrawal.CONFLICT
    unchecked = publisher.repairer.unchecked_rules(snapshot, request.options)
    return conflict if rules & unchecked else Withdrawal.FIXED


def _replacement(publisher: Publisher, repo: ScannedRepo) -> Offer | None:
    """Return the offer that follows a pull request withdrawn for a conflict or an ignored rule."""
    with publisher.records() as records:
        pulls = [pull for pull in records.pulls(repo) if not pull.request]
    landed = [pull for pull in pulls if pull.number and pull.withdrawal is not Withdrawal.TWIN]
    if not landed or (last := landed[-1]).withdrawal not in _REPLACED:
        return None
    settings, today = publisher.settings, publisher.plan.options_for(repo.name, overruled_in(last))
    unwanted = {*today.ignore, *policy.barred_rules(pulls)}
    if not (rules := tuple(rule for rule in last.rules if rule not in unwanted)):
        return None
    # The last scan may be older than the pull request, or have run without its options.
    level = last.options.fixes if last.options else FixLevel.SAFE
    recorded = (
        Fixable(rule, FixLevel.UNSAFE if rule in last.unsafe_rules else level, Severity.ERROR, "")
        for rule in rules
    )
    repo = replace(repo, fixes=(*repo.fixes, *recorded))
    earlier = request_for_pull(last, today)
    options = today if earlier is None else with_exclusions_of(today, earlier.options)
    if settings.allow and last.withdrawal is Withdrawal.CONFLICT:
        return Offer(repo, settings, options=options)
    # These fixes were on offer already, so they go on the terms that they had.
    terms = replace(
        settings,
        allow=settings.allow or (owner_of(repo.name),),
        fixes=level,
        unsafe_rules=last.unsafe_rules,
    )
    return Offer(repo, terms, only_rules=rules, options=options)


def _drop_stale_plans(publisher: Publisher, repo: ScannedRepo) -> Iterator[PullEvent]:
    with publisher.records() as records:
        pulls = records.pulls(repo)
    asked_to_stop = policy.reply_hold(repo.name, publisher.account, pulls, owner_opted_out=False)
    for pull in pulls:
        if pull.state is not PullState.PLANNED or pull.request:
            continue
        if not set(pull.rules) & {fix.rule for fix in repo.fixes if not fix.accepted}:
            yield from _drop(publisher, repo, pull, "the finding is gone")
        elif asked_to_stop or policy.marker_hold(publisher.hub.info(repo.name)):
            yield from _drop(publisher, repo, pull, "the owner opted out")


def _drop_unfinished(publisher: Publisher, repo: ScannedRepo, reason: str) -> Iterator[PullEvent]:
    with publisher.records() as records:
        pulls = records.pulls(repo)
    for pull in pulls:
        ours = publisher.account and publisher.account.is_named(pull.author)
        if ours and pull.state in (PullState.PLANNED, PullState.SUBMITTING, PullState.OPEN):
            yield from _drop(publisher, repo, pull, reason)


def _drop(publisher: Publisher, repo: ScannedRepo, pull: Pull, reason: str) -> Iterator[PullEvent]:
    after = lifecycle.dropped(pull, reason, publisher.clock())
    with publisher.records(write=True) as records:
        changed = records.advance(repo, pull, after)
    if changed:
        yield news_of(repo, after)
