"""Open a pull request exactly once: store the attempt, commit, and read the result back."""

import logging
import secrets
from collections.abc import Iterable

from msgspec.structs import replace

from tokmend.core.findings import FixLevel
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub.writer import Failure, Upload, WriteError
from tokmend.publish import description, gates, lifecycle, policy
from tokmend.publish.events import Action, PullEvent, held
from tokmend.publish.following import refresh
from tokmend.publish.gates import Offer, require
from tokmend.publish.markers import Marker
from tokmend.publish.proposals import Proposal, basis_of, edits_of, rules_of
from tokmend.publish.publisher import Publisher
from tokmend.publish.repairing import verified_with
from tokmend.publish.writing import LoggedWriter
from tokmend.store.pull_records import Pull, PullState, ScannedRepo
from tokmend.targets.session import StoppedError

_log = logging.getLogger(__name__)


def marker_for(
    proposal: Proposal, options: LintOptions, overruled: Iterable[str], nonce: str, author: str
) -> Marker:
    patch = proposal.patch
    return Marker(
        nonce=nonce,
        author=author,
        rules=rules_of(patch.applied),
        unsafe_rules=rules_of(fix for fix in patch.applied if fix.level is FixLevel.UNSAFE),
        basis=basis_of(proposal.snapshot),
        edits=edits_of(patch),
        options=verified_with(options, patch, overruled),
        request=proposal.request_digest,
        digest=proposal.files_digest,
    )


def submit(
    publisher: Publisher,
    writer: LoggedWriter,
    offer: Offer,
    proposal: Proposal,
    upload: Upload,
    news: list[PullEvent],
) -> PullEvent:
    repo, patch = offer.repo, proposal.patch
    nonce = secrets.token_hex(12)
    marker = marker_for(
        proposal,
        offer.options_in(publisher),
        publisher.plan.ignored_by_default,
        nonce,
        writer.account.name,
    )
    text = f"{description.describe(patch, repo.name)}\n\n{marker.line()}"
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
    now_open = replace(pull, state=PullState.OPEN, number=opened.number, url=opened.url)
    with publisher.records(write=True) as records:
        records.advance(repo, pull, now_open)
    if _lost_its_marker(publisher, repo, now_open):
        news.append(held(repo.name, policy.unmarked_hold(opened.url)))
    return PullEvent(repo.name, Action.OPENED, pull.rules, opened.url)


def _claim(publisher: Publisher, offer: Offer, marker: Marker, title: str) -> Pull:
    """Store the attempt, and pass the gates in the same transaction, so that one run wins."""
    with publisher.records(write=True) as records:
        history = records.history(offer.repo)
        clearance = gates.judge(publisher, history, offer)
        require(policy.already_open(clearance.to_amend) if clearance.to_amend else clearance.first)
        require(gates.caps(publisher, history, offer.repo))
        for rule in marker.rules:
            require(clearance.barred.get(rule))
        pull = lifecycle.submitting(marker, title, publisher.clock())
        return records.begin_submission(offer.repo, pull)


def _after_failure(publisher: Publisher, pull: Pull, error: WriteError) -> Pull:
    if error.failure is Failure.UNCLEAR:
        return replace(pull, reason=str(error))
    if error.failure is Failure.RATE_LIMITED:
        return replace(pull, state=PullState.PLANNED, reason=str(error))
    return lifecycle.dropped(pull, str(error), publisher.clock())


def _lost_its_marker(publisher: Publisher, repo: ScannedRepo, pull: Pull) -> bool:
    """Read a new pull request back. If that fails, the next listing of the repo does it."""
    try:
        thread = publisher.hub.listed_thread(repo.name, pull.number or 0)
    except StoppedError:
        return False
    except NotCheckedError as error:
        _log.warning("Cannot read %s back: %s", pull.url, error)
        return False
    seen = lifecycle.update_record(pull, thread, publisher.clock())
    with publisher.records(write=True) as records:
        records.advance(repo, pull, seen)
    return not seen.marked
