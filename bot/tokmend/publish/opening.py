"""Take one offer through the gates, to a pull request or to its preview."""

import logging
from collections.abc import Iterator
from datetime import timedelta

from msgspec.structs import replace

from tokmend.core.patches import RefusedFix
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub.refusals import HubRefusalError
from tokmend.hub.writer import Failure, WriteError
from tokmend.publish import gates, policy
from tokmend.publish.amending import amend, plan_amendment
from tokmend.publish.description import title_of
from tokmend.publish.events import Action, PullEvent, held
from tokmend.publish.following import Listing, hear_owner, refresh, unreadable
from tokmend.publish.gates import Clearance, HeldError, Offer, require
from tokmend.publish.hearing import hear_unread
from tokmend.publish.policy import Gate, Hold
from tokmend.publish.preview import Preview
from tokmend.publish.proposals import Proposal, rules_of
from tokmend.publish.publisher import Publisher
from tokmend.publish.submitting import submit
from tokmend.publish.withdrawing import withdraw
from tokmend.store.pull_records import Pull, Withdrawal, owner_of
from tokmend.targets.changing import publishable
from tokmend.targets.session import StoppedError

_log = logging.getLogger(__name__)

_ATTEMPTS = 3
# How old the listing may be when the commit is sent.
_FRESH = timedelta(seconds=60)


class Opening:
    """One repo's turn. `run` yields what it learns of earlier pull requests, then the decision."""

    def __init__(self, publisher: Publisher, offer: Offer, preview: Preview | None = None) -> None:
        self._publisher, self._preview = publisher, preview
        self._news: list[PullEvent] = []
        self._refused: tuple[RefusedFix, ...] = ()
        self.offer = offer
        self.clearance = gates.judge(publisher, publisher.history(offer.repo), offer)

    def run(self) -> Iterator[PullEvent]:
        publisher, name = self._publisher, self.offer.repo.name
        if publisher.hub.stop.is_set():
            raise StoppedError
        try:
            self.decision = self._decide()
            publisher.failures_in_a_row = 0
        except HeldError as error:
            self.decision = held(name, error.hold)
            if error.hold.gate in policy.CAPS:
                self.decision = replace(self.decision, rules=self.clearance.rules)
        except NotCheckedError as error:
            self.decision = unreadable(publisher, self.offer.repo, error)
        except WriteError as error:
            publisher.note_failure(error)
            off = error.failure is Failure.DISCUSSIONS_OFF
            gate = Gate.DISCUSSIONS_OFF if off else Gate.HUB_FAILURE
            self.decision = held(name, Hold(gate, str(error)))
        yield from (*self._news, self.decision)

    def standings(self) -> dict[str, Hold | None]:
        """Return, after `run`, what held back each rule that has a fix."""
        decision = self.decision
        refused = {fix.finding.rule: Hold(Gate.NOT_VERIFIED, fix.reason) for fix in self._refused}
        if decision.gate:
            rest = Hold(decision.gate, decision.reason or "")
        else:
            rest = Hold(Gate.NOTHING_TO_FIX, "the head no longer has it")
        holds: dict[str, Hold | None] = {r: refused.get(r, rest) for r in self.clearance.rules}
        going = dict.fromkeys(() if decision.gate else decision.rules)
        return holds | self.clearance.held_rules | going

    def _decide(self) -> PullEvent:
        publisher, repo = self._publisher, self.offer.repo
        hold = self.clearance.first or self._cap()
        # These two may have ended on the Hub since they were recorded.
        unsure = hold and hold.gate in (Gate.ALREADY_OPEN, Gate.SUBMITTING)
        if not unsure or repo.id in publisher.refreshed:
            require(hold)
        if publisher.halted:
            raise HeldError(Hold(Gate.HUB_FAILURE, publisher.halted))
        if publisher.writer:
            self._news += hear_owner(publisher, repo)
        info = publisher.hub.info(repo.name)
        for _ in range(_ATTEMPTS):
            began = publisher.clock()
            listing = self._clear(info)
            if pull := self.clearance.to_amend:
                if event := self._add_to(pull, listing, info):
                    return event
                continue
            proposal = self._propose(info)
            if (writer := publisher.writer) is None:
                return self._show(proposal, Action.WOULD_OPEN, rules_of(proposal.patch.applied))
            upload = writer.upload(info.name, proposal.patch.files, proposal.branch)
            before, info = info, publisher.hub.info(info.name)
            if (info.name, info.revision) == (before.name, before.revision):
                if publisher.clock() - began >= _FRESH:
                    self._clear(info)
                return submit(publisher, writer, self.offer, proposal, upload, self._news)
        raise HeldError(Hold(Gate.NOT_CHECKED, "the repo keeps changing; the next run tries again"))

    def _cap(self) -> Hold | None:
        history = self._publisher.history(self.offer.repo)
        return gates.room(self._publisher, history, self.offer, self.clearance)

    def _clear(self, info: RepoInfo) -> Listing:
        """Pass the gates again, on the repo and its pull requests as they are now."""
        publisher, repo = self._publisher, self.offer.repo
        # With both ids known, two different ones under one name mean that the name was reused.
        if info.name == repo.name and len({info.hub_id, repo.hub_id} - {None}) > 1:
            reason = "the name now belongs to another repo; scan again"
            raise HeldError(Hold(Gate.NOT_CHECKED, reason))
        self.offer = offer = replace(self.offer, repo=replace(repo, name=info.name))
        require(policy.operator_hold(info.name, offer.settings) or policy.marker_hold(info))
        try:
            listing = refresh(publisher, offer.repo)
        except HubRefusalError as error:
            if publisher.writer:
                raise
            # A mirror has no pull requests to list.
            _log.warning("Previewing %s without its earlier pull requests: %s", info.name, error)
            listing = Listing([], [], [])
        self._news += listing.news
        if publisher.writer:
            # An owner may have asked to stop under one of tokmend's reviews.
            hear_unread(publisher, info, listing.others)
        history = publisher.history(offer.repo)
        self.clearance = gates.judge(publisher, history, offer, listing.foreign)
        require(self.clearance.first or self._cap())
        # Without its marker and its record, only the title shows that an edit is open already.
        for thread in listing.unmarked:
            if offer.edit and thread.title == title_of(offer.edit.patch):
                raise HeldError(policy.unmarked_hold(thread.url))
        return listing

    def _propose(self, info: RepoInfo) -> Proposal:
        publisher, given = self._publisher, self.offer.given
        if edit := self.offer.edit:
            head = info if edit.branch == "main" else publisher.hub.info(info.name, edit.branch)
            if publisher.writer and head.revision != (made_on := edit.snapshot.revision):
                reason = f"the change was made on {made_on}, which is not the head of {edit.branch}"
                raise HeldError(Hold(Gate.NOT_VERIFIED, reason))
            return edit
        if given and given.snapshot.revision == info.revision and _passes(given, self.clearance):
            return given
        request = gates.repair_request(publisher, self.offer, self.clearance)
        snapshot = publisher.repairer.snapshot(info, request.options)
        patch = publisher.repairer.patch(snapshot, request)
        self._refused = patch.refused
        if patch.files:
            return Proposal(snapshot, patch)
        if patch.refused:
            refused = patch.refused[0]
            raise HeldError(Hold(Gate.NOT_VERIFIED, refused.reason, refused.finding.rule))
        raise HeldError(Hold(Gate.NOTHING_TO_FIX, "the head has nothing that may be fixed"))

    def _add_to(self, pull: Pull, listing: Listing, info: RepoInfo) -> PullEvent | None:
        """Add the later fixes. None when the pull request was withdrawn to make way for them."""
        publisher, repo = self._publisher, self.offer.repo
        thread = next((thread for record, thread in listing.live if record.id == pull.id), None)
        if thread is None:
            raise HeldError(policy.already_open(pull))
        wanted = gates.repair_request(publisher, self.offer, self.clearance)
        amendment = plan_amendment(publisher, info, pull, thread, wanted)
        proposal = amendment.proposal
        self._refused = proposal.patch.refused
        if amendment.fits:
            if publisher.writer:
                return amend(publisher, publisher.writer, repo, amendment)
            event = self._show(proposal, Action.WOULD_AMEND, rules_of(amendment.added))
            return replace(event, url=pull.url)
        require(gates.caps(publisher, publisher.history(repo), repo, replacing=True))
        event = withdraw(publisher, repo, pull, Withdrawal.SUPERSEDED)
        if event.action not in (Action.WITHDRAWN, Action.WOULD_WITHDRAW):
            return event
        self._news.append(event)
        if publisher.writer:
            return None
        return self._show(proposal, Action.WOULD_OPEN, rules_of(proposal.patch.applied))

    def _show(self, proposal: Proposal, action: Action, rules: tuple[str, ...]) -> PullEvent:
        publisher, name = self._publisher, self.offer.repo.name
        if self._preview:
            self._preview.add(proposal.snapshot, proposal.patch)
        publisher.submitted += 1
        if not self.clearance.to_amend:
            publisher.previewed.append(owner_of(name))
        return PullEvent(name, action, rules)


def _passes(fixes: Proposal, clearance: Clearance) -> bool:
    """Whether a patch that `fix` made may go as it is."""
    unwelcome = clearance.barred.keys() | clearance.held_rules.keys()
    is_public = publishable(fixes.snapshot) == fixes.snapshot
    return is_public and unwelcome.isdisjoint(rules_of(fixes.patch.applied))
