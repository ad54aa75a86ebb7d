"""Add later fixes to an open pull request, as a commit and a comment."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from io import BytesIO

from msgspec import Struct
from msgspec.structs import asdict, replace

from tokmend.analysis.jobs import RepairRequest
from tokmend.core.patches import AppliedFix
from tokmend.core.repos import RepoInfo
from tokmend.hub.threads import Thread
from tokmend.publish import description, lifecycle, markers, policy
from tokmend.publish.events import Action, PullEvent
from tokmend.publish.gates import HeldError, require
from tokmend.publish.policy import Gate, Hold
from tokmend.publish.proposals import Proposal, content_ids, rules_of
from tokmend.publish.publisher import Publisher
from tokmend.publish.repairing import overruled_in, request_for_pull
from tokmend.publish.submitting import marker_for
from tokmend.publish.writing import LoggedWriter
from tokmend.store.file_cache import has_content_id
from tokmend.store.pull_records import Pull, ScannedRepo


class Amendment(Struct, frozen=True):
    pull: Pull
    request: RepairRequest
    # The earlier fixes and the new ones, verified together on the repo's head.
    proposal: Proposal
    added: tuple[AppliedFix, ...]
    # The head of the pull request's branch, and the files that differ from it.
    parent: str
    files: dict[str, bytes]
    # False when the result could not be merged, so that a new pull request is needed.
    fits: bool


def plan_amendment(
    publisher: Publisher, info: RepoInfo, pull: Pull, thread: Thread, wanted: RepairRequest
) -> Amendment:
    """Work out what the pull request lacks. Raises HeldError if it can take nothing."""
    _require_ours(publisher, pull, thread)
    if (earlier := request_for_pull(pull, wanted.options)) is None:
        raise HeldError(policy.already_open(pull, "the options that verified it are missing"))
    request = _joined(earlier, wanted)
    snapshot = publisher.repairer.snapshot(info, request.options)
    patch = publisher.repairer.patch(snapshot, request)
    # The record also has the rules of a commit whose comment is still to come.
    marker = markers.marker_of(thread)
    described = replace(pull, rules=marker.rules if marker else ())
    added = tuple(fix for fix in patch.applied if not described.offers(fix.finding.rule, fix.level))
    if not added:
        raise HeldError(policy.already_open(pull))
    branch = publisher.hub.info(info.name, f"refs/pr/{thread.number}")
    on_branch, on_main = content_ids(publisher.hub.snapshot(branch, None)), content_ids(snapshot)
    files = {
        path: content
        for path, content in patch.files.items()
        if not has_content_id(BytesIO(content), len(content), on_branch.get(path, ""))
    }
    # Where main has moved on in a file that the pull request left alone, a commit would conflict.
    offered = [fix for fix in patch.applied if pull.offers(fix.finding.rule, fix.level)]
    changed = {change.file for fix in offered for change in fix.changes}
    moved = any(on_branch.get(path) != on_main.get(path) for path in files.keys() - changed)
    still_holds = set(pull.rules) <= set(rules_of(patch.applied))
    fits = still_holds and not moved and not thread.conflicted
    proposal = Proposal(snapshot, patch)
    return Amendment(pull, request, proposal, added, branch.revision or "", files, fits)


def amend(
    publisher: Publisher, writer: LoggedWriter, repo: ScannedRepo, amendment: Amendment
) -> PullEvent:
    """Commit, then comment. Whatever is cut short, the next run does what is left."""
    pull, added, number = amendment.pull, amendment.added, amendment.pull.number or 0
    overruled = publisher.plan.ignored_by_default.intersection(rules_of(added))
    overruled = overruled.union(overruled_in(pull))
    marker = marker_for(
        amendment.proposal, amendment.request.options, overruled, pull.nonce, pull.author
    )
    text = f"{description.describe_addition(added, repo.name, number)}\n\n{marker.line()}"
    with _claim(publisher, repo, pull):
        upload = None
        if amendment.files:
            upload = writer.upload(repo.name, amendment.files, f"refs/pr/{number}")
        # The owner, or another publisher, may have acted while the fixes were verified.
        thread = publisher.hub.listed_thread(repo.name, number)
        seen = _record(publisher, repo, pull, thread)
        require(policy.reply_hold(repo.name, publisher.account, [seen], owner_opted_out=False))
        _require_ours(publisher, pull, thread)
        if seen.digest != pull.digest or not (upload or seen.unexplained):
            raise HeldError(policy.already_open(pull))
        publisher.submitted += 1
        if upload:
            subject = markers.commit_subject(description.effect_of(added), rules_of(added))
            writer.add_commit(upload, number, amendment.parent, subject)
        writer.comment(repo.name, number, text)
        now_has = replace(seen, unexplained=False, **asdict(marker))
        with publisher.records(write=True) as records:
            records.advance(repo, seen, now_has)
    return PullEvent(repo.name, Action.AMENDED, rules_of(added), pull.url)


def _joined(earlier: RepairRequest, wanted: RepairRequest) -> RepairRequest:
    """Ask for both. The earlier request's options ignore no rule, so the rules are named."""
    options = wanted.options
    chosen = set(wanted.rules or ()).difference(options.ignore)
    if options.select is not None:
        chosen.intersection_update(options.select)
    excluded = tuple(sorted({*earlier.options.exclude_paths, *options.exclude_paths}))
    return replace(
        earlier,
        options=replace(earlier.options, exclude_paths=excluded),
        rules=tuple(sorted(chosen.union(earlier.rules or ()))),
        fixes=wanted.fixes if wanted.fixes.includes(earlier.fixes) else earlier.fixes,
        unsafe_rules=tuple(sorted({*earlier.unsafe_rules, *wanted.unsafe_rules})),
    )


def _require_ours(publisher: Publisher, pull: Pull, thread: Thread) -> None:
    if not thread.is_live:
        raise HeldError(Hold(Gate.NOT_CHECKED, f"{pull.url} has just ended; run again"))
    if objection := lifecycle.hands_off(thread, publisher.account):
        raise HeldError(policy.already_open(pull, objection))


def _record(publisher: Publisher, repo: ScannedRepo, pull: Pull, thread: Thread) -> Pull:
    seen = lifecycle.update_record(pull, thread, publisher.clock())
    with publisher.records(write=True) as records:
        records.advance(repo, pull, seen)
    return seen


@contextmanager
def _claim(publisher: Publisher, repo: ScannedRepo, pull: Pull) -> Iterator[None]:
    """Let one publisher at a time add to a pull request. A killed one's claim lapses."""
    now = publisher.clock()
    lapsed = now - timedelta(minutes=publisher.settings.settle_minutes)
    with publisher.records(write=True) as records:
        if any((other.amending_since or lapsed) > lapsed for other in records.pulls(repo)):
            raise HeldError(Hold(Gate.SUBMITTING, f"another run may be adding to {pull.url}"))
        records.set_amending(pull, now)
    try:
        yield
    finally:
        with publisher.records(write=True) as records:
            records.set_amending(pull, None)
