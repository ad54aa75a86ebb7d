"""Open one pull request a repo, or preview it."""

import logging
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta

from msgspec.structs import replace

from tokmend.changes.job import RepairRequest
from tokmend.core.findings import Safety
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub.refusals import HubRefusalError
from tokmend.hub.writer import Failure, Upload, WriteError
from tokmend.publish import description, gates, lifecycle, policy
from tokmend.publish.events import Action, PullEvent, held
from tokmend.publish.following import Listing, hear_owner, recover_pulls, refresh, unreadable
from tokmend.publish.gates import Offer
from tokmend.publish.markers import Marker
from tokmend.publish.policy import Gate, Hold
from tokmend.publish.preview import Preview
from tokmend.publish.proposals import Proposal, basis_of, edits_of
from tokmend.publish.publisher import Publisher
from tokmend.publish.repairing import verified_with
from tokmend.publish.writing import LoggedWriter
from tokmend.rules.registry import all_rules
from tokmend.store.pull_queries import enter_repo, fixable_repos, unscanned
from tokmend.store.pull_records import Pull, PullState, ScannedRepo, owner_of
from tokmend.store.pulls import PullStore
from tokmend.targets.session import StoppedError

_log = logging.getLogger(__name__)

_ATTEMPTS = 3
# How old the listing may be when the commit is sent.
_FRESH = timedelta(seconds=60)


class _HeldError(Exception):
    def __init__(self, hold: Hold) -> None:
        self.hold = hold


def open_pulls(
    publisher: Publisher, preview: Preview | None = None, *, again: bool = False
) -> Iterator[PullEvent]:
    """Work through the allowed repos that have a fix, the most downloaded first."""
    settings, preview = publisher.settings, preview or Preview()
    repos = fixable_repos(publisher.database, settings.allow)
    for name in unscanned(publisher.database, settings.allow):
        _log.warning("No scanned repo matches %s; run `tokmend scan %s` first.", name, name)
    with suppress(StoppedError):
        if publisher.writer and repos:
            yield from recover_pulls(publisher, sorted(set(map(owner_of, settings.allow))))
        for repo in repos:
            yield from make_offer(publisher, Offer(repo, settings, again=again), preview)


def open_proposals(
    publisher: Publisher, proposals: Sequence[Proposal], preview: Preview
) -> Iterator[PullEvent]:
    """Offer patches that the operator made for repos by name, which allows those repos."""
    with suppress(StoppedError):
        for proposal in proposals:
            info = publisher.hub.info(proposal.snapshot.repo or "")
            terms = replace(publisher.settings, allow=(info.name.lower(),))
            offer = Offer(enter_repo(publisher.database, info), terms, edit=proposal)
            yield from make_offer(publisher, offer, preview)


def make_offer(publisher: Publisher, offer: Offer, preview: Preview) -> Iterator[PullEvent]:
    """Yields what it learnt about earlier pull requests, and then the decision."""
    if publisher.hub.stop.is_set():
        raise StoppedError
    news: list[PullEvent] = []
    try:
        event = _decide(publisher, offer, preview, news)
        publisher.failures_in_a_row = 0
    except _HeldError as error:
        event = held(offer.repo.name, error.hold)
    except NotCheckedError as error:
        event = unreadable(publisher, offer.repo, error)
    except WriteError as error:
        publisher.note_failure(error)
        off = error.failure is Failure.DISCUSSIONS_OFF
        gate = Gate.DISCUSSIONS_OFF if off else Gate.HUB_FAILURE
        event = held(offer.repo.name, Hold(gate, str(error)))
    if publisher.writer:
        with publisher.records(write=True) as records:
            records.note_decision(offer.repo, event.gate, event.reason)
    yield from (*news, event)


def _decide(
    publisher: Publisher, offer: Offer, preview: Preview, news: list[PullEvent]
) -> PullEvent:
    with publisher.records() as records:
        hold = gates.judge(publisher, records, offer).first or _cap(publisher, records, offer)
    # These two may have ended on the Hub since they were recorded.
    if hold and hold.gate not in (Gate.ALREADY_OPEN, Gate.SUBMITTING):
        raise _HeldError(hold)
    if publisher.halted:
        raise _HeldError(Hold(Gate.HUB_FAILURE, publisher.halted))
    if publisher.writer:
        news += hear_owner(publisher, offer.repo)
    info = publisher.hub.info(offer.repo.name)
    for _ in range(_ATTEMPTS):
        began = publisher.clock()
        offer, proposal = _propose(publisher, offer, info, news)
        if (writer := publisher.writer) is None:
            return _preview(publisher, offer, proposal, preview)
        upload = writer.upload(info.name, proposal.patch.files, proposal.branch)
        before, info = info, publisher.hub.info(info.name)
        same_head = (info.name, info.revision) == (before.name, before.revision)
        if same_head and (publisher.clock() - began < _FRESH or _still_clear(publisher, offer)):
            return _submit(publisher, writer, offer, proposal, upload)
    raise _HeldError(Hold(Gate.NOT_CHECKED, "the repo keeps changing; the next run tries again"))


def _cap(publisher: Publisher, records: PullStore, offer: Offer) -> Hold | None:
    """A preview goes past the caps, so that every patch can be reviewed at once."""
    return gates.caps(publisher, records, offer.repo) if publisher.writer else None


def _propose(
    publisher: Publisher, offer: Offer, info: RepoInfo, news: list[PullEvent]
) -> tuple[Offer, Proposal]:
    # With both ids known, two different ones under one name mean that the name was reused.
    if info.name == offer.repo.name and len({info.hub_id, offer.repo.hub_id} - {None}) > 1:
        raise _HeldError(Hold(Gate.NOT_CHECKED, "the name now belongs to another repo; scan again"))
    offer = replace(offer, repo=replace(offer.repo, name=info.name))
    _require(policy.operator_hold(info.name, offer.settings) or policy.marker_hold(info))
    listing = _listing(publisher, offer.repo)
    news += listing.news
    with publisher.records() as records:
        clearance = gates.judge(publisher, records, offer, listing.foreign)
        _require(clearance.first or _cap(publisher, records, offer))
    if edit := offer.edit:
        head = info if edit.branch == "main" else publisher.hub.info(info.name, edit.branch)
        if publisher.writer and head.revision != (made_on := edit.snapshot.revision):
            reason = f"the change was made on {made_on}, which is not the head of {edit.branch}"
            raise _HeldError(Hold(Gate.NOT_VERIFIED, reason))
        return offer, edit
    # One fix can bring another defect to light, so the last scan's rules are not the limit.
    request = RepairRequest(
        options=publisher.plan.options_for(info.name),
        rules=tuple(
            rule for rule in offer.only_rules or all_rules() if rule not in clearance.barred
        ),
        unsafe_rules=offer.settings.unsafe_rules,
    )
    snapshot = publisher.repairer.snapshot(info, request.options)
    patch = publisher.repairer.patch(snapshot, request)
    if patch.files:
        return offer, Proposal(snapshot, patch)
    if patch.refused:
        refused = patch.refused[0]
        raise _HeldError(Hold(Gate.NOT_VERIFIED, refused.reason, refused.finding.rule))
    raise _HeldError(Hold(Gate.NOTHING_TO_FIX, "the head has nothing that may be fixed"))


def _listing(publisher: Publisher, repo: ScannedRepo) -> Listing:
    try:
        return refresh(publisher, repo)
    except HubRefusalError as error:
        if publisher.writer:
            raise
        # A mirror has no pull requests to list.
        _log.warning("Previewing %s without its earlier pull requests: %s", repo.name, error)
        return Listing([], [], [])


def _still_clear(publisher: Publisher, offer: Offer) -> bool:
    foreign = refresh(publisher, offer.repo).foreign
    with publisher.records() as records:
        return not gates.judge(publisher, records, offer, foreign).first


def _preview(publisher: Publisher, offer: Offer, proposal: Proposal, preview: Preview) -> PullEvent:
    repo, rules = offer.repo, description.rules_of(proposal.patch)
    with publisher.records() as records:
        later = gates.caps(publisher, records, repo, preview.owners)
    preview.add(proposal.snapshot, proposal.patch, later)
    if later:
        return replace(held(repo.name, later), rules=rules)
    return PullEvent(repo.name, Action.WOULD_OPEN, rules)


def _submit(
    publisher: Publisher, writer: LoggedWriter, offer: Offer, proposal: Proposal, upload: Upload
) -> PullEvent:
    repo, patch = offer.repo, proposal.patch
    marker = Marker(
        nonce=secrets.token_hex(12),
        author=writer.account.name,
        rules=description.rules_of(patch),
        unsafe_rules=description.rules_of(patch, Safety.UNSAFE),
        basis=basis_of(proposal.snapshot),
        edits=edits_of(patch),
        options=verified_with(publisher.plan.options),
        request=proposal.request_digest,
        digest=proposal.files_digest,
    )
    text = f"{description.describe(patch)}\n\n{marker.line()}"
    pull = _claim(publisher, offer, marker, description.title_of(patch))
    try:
        opened = writer.open_pull(upload, proposal.snapshot.revision or "", pull.title, text)
    except WriteError as error:
        publisher.submitted += error.failure is Failure.UNCLEAR
        with publisher.records(write=True) as records:
            records.advance(repo, pull, _after_failure(publisher, pull, error))
        # An edit may have no later run to find it.
        if offer.edit and error.failure is Failure.UNCLEAR:
            for found, _ in refresh(publisher, repo).live:
                if found.nonce == pull.nonce:
                    return PullEvent(repo.name, Action.OPENED, url=found.url)
        raise
    publisher.submitted += 1
    with publisher.records(write=True) as records:
        now_open = replace(pull, state=PullState.OPEN, number=opened.number, url=opened.url)
        records.advance(repo, pull, now_open)
    return PullEvent(repo.name, Action.OPENED, pull.rules, opened.url)


def _claim(publisher: Publisher, offer: Offer, marker: Marker, title: str) -> Pull:
    """The gates once more, in the transaction that stores the attempt: one publisher wins."""
    with publisher.records(write=True) as records:
        clearance = gates.judge(publisher, records, offer)
        _require(clearance.first or gates.caps(publisher, records, offer.repo))
        for rule in marker.rules:
            _require(clearance.barred.get(rule))
        pull = lifecycle.submitting(marker, title, publisher.clock())
        return records.begin_submission(offer.repo, pull)


def _after_failure(publisher: Publisher, pull: Pull, error: WriteError) -> Pull:
    if error.failure is Failure.UNCLEAR:
        return replace(pull, reason=str(error))
    if error.failure is Failure.RATE_LIMITED:
        return replace(pull, state=PullState.PLANNED, reason=str(error))
    return lifecycle.dropped(pull, str(error), publisher.clock())


def _require(hold: Hold | None) -> None:
    if hold:
        raise _HeldError(hold)
