"""Offer many repos their patches: the worst defects first, and each decision on record."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from tokmend.analysis.jobs import RepairRequest
from tokmend.core.findings import Severity
from tokmend.core.snapshots import NotCheckedError
from tokmend.publish import gates, policy
from tokmend.publish.events import PullEvent, held
from tokmend.publish.following import recover_pulls
from tokmend.publish.gates import HeldError, Offer, require
from tokmend.publish.opening import Opening
from tokmend.publish.policy import Gate, Hold
from tokmend.publish.preview import Preview
from tokmend.publish.proposals import Proposal
from tokmend.publish.publisher import Publisher
from tokmend.publish.waiting import preview_waiting
from tokmend.store.columns import batches
from tokmend.store.pruning import forget_unscanned
from tokmend.store.pull_queries import enter_repo, fixable_repos, note_outsiders, unscanned
from tokmend.store.pull_records import Fixable, owner_of
from tokmend.targets.session import StoppedError

_log = logging.getLogger(__name__)


def open_pulls(
    publisher: Publisher, preview: Preview | None = None, *, again: bool = False
) -> Iterator[PullEvent]:
    """Work through the allowed repos that have a fix: by severity, then by downloads."""
    settings, database = publisher.settings, publisher.database
    offers = [
        Offer(repo, settings, again=again) for repo in fixable_repos(database, settings.allow)
    ]
    for name in unscanned(database, settings.allow):
        _log.warning("No scanned repo matches %s; run `tokmend scan %s` first.", name, name)
    note_outsiders(database, settings.allow, Gate.NOT_ALLOWED, "the owner is not allowed")
    with suppress(StoppedError):
        if publisher.writer and offers:
            ready = [offer.repo for offer in _in_turn(publisher, offers, only_permitted=True)]
            yield from recover_pulls(publisher, sorted(set(map(owner_of, settings.allow))), ready)
        offers = _in_turn(publisher, offers)
        yield from make_offers(publisher, offers, preview)


def open_proposals(
    publisher: Publisher, proposals: Sequence[Proposal], preview: Preview | None = None
) -> Iterator[PullEvent]:
    """Offer patches that the operator made for repos by name, which allows those repos."""
    offers: dict[tuple[int, str], Offer] = {}
    try:
        with suppress(StoppedError):
            for proposal in proposals:
                try:
                    offer = _offer_of(publisher, proposal)
                    offers[offer.repo.id, proposal.request_digest] = offer
                except HeldError as error:
                    yield held(proposal.snapshot.repo or "", error.hold)
            if publisher.writer and offers:
                names = *publisher.settings.allow, *(named.repo.name for named in offers.values())
                yield from recover_pulls(publisher, sorted(set(map(owner_of, names))))
            yield from make_offers(publisher, offers.values(), preview)
    finally:
        # Or a mere preview would leave repos behind that count as not checked.
        for batch in batches(repo_id for repo_id, _ in offers):
            forget_unscanned(publisher.database, batch)


def make_offers(
    publisher: Publisher, offers: Iterable[Offer], preview: Preview | None = None
) -> Iterator[PullEvent]:
    """Give each offer its turn. A preview also gets the patches that a cap leaves for later."""
    decisions: dict[tuple[int, str], tuple[str | None, str | None]] = {}
    last: dict[int, PullEvent] = {}
    waiting = []
    try:
        for offer in offers:
            yield from (opening := Opening(publisher, offer, preview)).run()
            if opening.decision.gate in policy.CAPS and preview and not publisher.writer:
                waiting.append(opening)
            if publisher.writer and not offer.edit:
                last[offer.repo.id] = opening.decision
            for rule, hold in opening.standings().items():
                decisions[offer.repo.id, rule] = (hold.gate, hold.reason) if hold else (None, None)
    finally:
        with publisher.records(write=True) as records:
            records.note_standings(decisions)
            for repo_id, event in last.items():
                records.note_decision(repo_id, event.gate, event.reason)
    if preview:
        yield from preview_waiting(publisher, waiting, preview)
        preview.finish()


def _in_turn(
    publisher: Publisher, offers: Sequence[Offer], *, only_permitted: bool = False
) -> list[Offer]:
    """Sort the offers by the worst finding that each would newly mend."""
    ranked = []
    for offer in offers:
        clearance = gates.judge(publisher, publisher.history(offer.repo), offer)
        pull, fixes = clearance.to_amend, clearance.permitted
        new = [fix for fix in fixes if not (pull and pull.offers(fix.rule, fix.level))]
        if fixes or not only_permitted:
            ranked.append((max(fix.severity for fix in new or offer.repo.fixes), offer))
    return [offer for _, offer in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def _offer_of(publisher: Publisher, proposal: Proposal) -> Offer:
    patch, request = proposal.patch, proposal.request
    if not patch.files:
        raise HeldError(Hold(Gate.NOTHING_TO_FIX, "there is nothing to change"))
    if patch.applied and proposal.branch != "main":
        raise HeldError(Hold(Gate.NOT_VERIFIED, "fixes are offered to the branch main alone"))
    if proposal.branch.startswith("refs/"):
        reason = f"a pull request needs a branch to merge into, and {proposal.branch} is none"
        raise HeldError(Hold(Gate.NOT_VERIFIED, reason))
    try:
        info = publisher.hub.info(proposal.snapshot.repo or "")
    except NotCheckedError as error:
        raise HeldError(Hold(Gate.NOT_CHECKED, str(error))) from None
    require(policy.marker_hold(info))
    fixes = (
        Fixable(f.finding.rule, f.level, f.finding.severity, f.finding.file) for f in patch.applied
    )
    repo = replace(enter_repo(publisher.database, info), fixes=tuple(fixes))
    terms = replace(publisher.settings, allow=(info.name.lower(),))
    if not isinstance(request, RepairRequest):
        return Offer(repo, terms, given=proposal)
    # What the operator asked `fix` for replaces the settings' choice of fixes.
    terms = replace(
        terms, fixes=request.fixes, unsafe_rules=request.unsafe_rules, min_severity=Severity.NOTE
    )
    return Offer(repo, terms, only_rules=request.rules, given=proposal)
