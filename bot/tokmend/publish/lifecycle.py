"""How a pull request's record follows what the Hub shows. Pure."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from msgspec.structs import asdict, replace

from tokmend.hub.threads import Account, Thread, ThreadEvent
from tokmend.publish import markers
from tokmend.store.pull_records import OptOut, Pull, PullState, Reply, Withdrawal

Step = tuple[Pull | None, Pull]

WITHDRAWAL_REASONS = {
    Withdrawal.FIXED: "the defect was fixed another way",
    Withdrawal.CONFLICT: "it no longer fits the repo's files",
    Withdrawal.TWIN: "it duplicates another pull request",
    Withdrawal.RECALLED: "the operator recalled it",
    Withdrawal.SUPERSEDED: "the repo has changed, and a new one with more fixes takes its place",
    Withdrawal.IGNORED: "the operator now ignores one of its rules; the rest may come in a new one",
}
# How far the Hub's clock may be behind ours.
_CLOCK_SKEW = timedelta(minutes=5)

# A line of its own, so that quoting tokmend's instructions is not a request.
_STOP = re.compile(r"^[ \t`*\"'@/]*tokmend[:, ]+stop( +all)?[ \t\r`*\"'.!]*$", re.I | re.M)


def reconcile(
    stored: Sequence[Pull],
    threads: Sequence[Thread],
    account: Account | None,
    listed_at: datetime,
    settle: timedelta,
) -> list[Step]:
    """Work out how a repo's records change, from a whole listing that began at `listed_at`."""
    steps: list[Step] = []
    unseen = list(stored)
    for thread in sorted(threads, key=lambda thread: thread.number):
        if known := record_of(thread, unseen):
            unseen.remove(known)
            steps.append((known, update_record(known, thread, listed_at)))
        elif account and account.is_named(thread.author) and (found := recover(thread, listed_at)):
            steps.append((None, found))
    for pull in unseen:
        if listed_at >= pull.created_at + settle:
            steps.append((pull, _absent(pull, listed_at)))
    return [(before, after) for before, after in steps if before != after]


def record_of(thread: Thread, pulls: Sequence[Pull]) -> Pull | None:
    """Find the record of a pull request on the Hub.

    The number alone is not enough: a repo that is made anew starts counting again.
    """
    marker = markers.marker_of(thread)
    for pull in pulls:
        if marker and pull.nonce != markers.UNKNOWN_NONCE:
            is_same = marker.nonce == pull.nonce
        else:
            is_same = pull.author.lower() == thread.author.lower()
        if is_same and pull.number == thread.number:
            return pull
    unplaced = (p for p in pulls if p.number is None and p.author.lower() == thread.author.lower())
    if marker:
        return next((pull for pull in unplaced if marker.nonce == pull.nonce), None)
    # The answer was lost, and the Hub did not keep the description either.
    recent = (pull for pull in unplaced if thread.created_at >= pull.created_at - _CLOCK_SKEW)
    return next((pull for pull in recent if pull.title == thread.title), None)


def recover(thread: Thread, now: datetime) -> Pull | None:
    """Make a record from the Hub alone, if the pull request is recognisably tokmend's."""
    if (marker := markers.marker_of(thread) or markers.from_title(thread)) is None:
        return None
    pull = submitting(marker, thread.title, thread.created_at)
    return update_record(
        replace(pull, author=thread.author, recovered=True, marked=True), thread, now
    )


def submitting(marker: markers.Marker, title: str, now: datetime) -> Pull:
    return Pull(
        state=PullState.SUBMITTING, title=title, created_at=now, marked=None, **asdict(marker)
    )


def of_other_operators(
    threads: Sequence[Thread], stored: Sequence[Pull], now: datetime
) -> list[Pull]:
    """Return what tokmend opened under other accounts. It is respected, and never changed."""
    return [
        pull
        for thread in threads
        if record_of(thread, stored) is None
        and (marker := markers.marker_of(thread))
        and marker.author.lower() == thread.author.lower()
        and (pull := recover(thread, now))
    ]


def update_record(pull: Pull, thread: Thread, now: datetime) -> Pull:
    seen = replace(
        _with_contents(pull, thread),
        number=thread.number,
        url=thread.url,
        opt_out=opt_out_of(thread),
    )
    seen = replace(seen, reason=None, withdrawal=None, recalled_rules=())
    if thread.is_live:
        return replace(seen, state=PullState.OPEN, closed_at=None)
    seen = replace(seen, closed_at=thread.status_changed_at or pull.closed_at or now)
    if thread.status == "merged":
        return replace(seen, state=PullState.MERGED)
    if ours := _our_withdrawal(pull, thread):
        return withdrawn(seen, *ours, now)
    return replace(seen, state=PullState.DECLINED)


def withdrawn(pull: Pull, why: Withdrawal, recalled: tuple[str, ...], now: datetime) -> Pull:
    return replace(
        pull,
        state=PullState.WITHDRAWN,
        withdrawal=why,
        recalled_rules=recalled,
        reason=WITHDRAWAL_REASONS[why],
        closed_at=pull.closed_at or now,
    )


def dropped(pull: Pull, reason: str, now: datetime) -> Pull:
    return replace(pull, state=PullState.DROPPED, reason=reason, closed_at=now)


def hands_off(thread: Thread, account: Account | None) -> str | None:
    """Say why tokmend must not change or close this pull request. None if it may."""
    if account and not account.is_named(thread.author):
        return "another account opened it"
    if markers.marker_of(thread) is None:
        return "its marker was removed"
    if has_other_commits(thread):
        return "someone else has committed to it"
    if len(_since_reopening(thread)) < len(thread.events):
        return "someone has reopened it"
    return None


def has_other_commits(thread: Thread) -> bool:
    """Whether someone has committed to a pull request that tokmend opened."""
    # tokmend signs the commits that it adds, so another is someone else's even under its account.
    commits = [
        event
        for event in thread.events
        if event.kind == "commit" and markers.added_rules(thread, event) is None
    ]
    return len(commits) > 1 or any(event.author != thread.author for event in commits)


def twins(live: Sequence[tuple[Pull, Thread]], account: Account | None) -> Iterator[Thread]:
    """Yield all but one open pull request for each purpose. Every publisher picks the same."""
    for request in {pull.request for pull, _ in live}:
        alike = (thread for pull, thread in live if pull.request == request)
        ranked = sorted(alike, key=lambda thread: (not hands_off(thread, account), thread.number))
        yield from (thread for thread in ranked[1:] if not hands_off(thread, account))


def replies(thread: Thread, now: datetime) -> list[Reply]:
    """Return the visible comments of everyone but the pull request's author."""
    comments = (event for event in thread.events if event.kind == "comment")
    return [
        Reply(position, comment.author, comment.text, comment.at or now)
        for position, comment in enumerate(comments)
        if comment.author != thread.author and comment.text.strip()
    ]


def _with_contents(pull: Pull, thread: Thread) -> Pull:
    """Return the record with all that the pull request has come to offer."""
    rules, amended, unexplained = set(pull.rules), False, False
    for event in thread.events:
        if (added := markers.added_rules(thread, event)) is not None:
            rules, amended, unexplained = rules.union(added), True, True
        elif (event.kind, event.author) == ("comment", thread.author):
            # A hidden comment has no text, and may have been the explanation.
            unexplained &= bool(event.text) and markers.read_marker(event.text) is None
    marker = markers.marker_of(thread)
    if marker and amended and marker.nonce == pull.nonce:
        pull = replace(pull, **asdict(marker))
    return replace(
        pull,
        rules=tuple(sorted(rules.union(pull.rules))),
        unexplained=unexplained,
        marked=bool(pull.marked or marker),
    )


def _absent(pull: Pull, now: datetime) -> Pull:
    if pull.state is PullState.SUBMITTING:
        return replace(pull, state=PullState.PLANNED, reason="the submission did not arrive")
    if pull.state is PullState.OPEN:
        return replace(pull, state=PullState.DECLINED, reason="it was deleted", closed_at=now)
    return pull


def _since_reopening(thread: Thread) -> Sequence[ThreadEvent]:
    start, closed = 0, False
    for index, event in enumerate(thread.events):
        if event.kind == "status-change":
            if closed and event.text == "open":
                start = index + 1
            closed = event.text == "closed"
    return thread.events[start:]


def _our_withdrawal(pull: Pull, thread: Thread) -> tuple[Withdrawal, tuple[str, ...]] | None:
    events = _since_reopening(thread)
    closings = [e for e in events if e.kind == "status-change" and e.text == "closed"]
    if closings and closings[0].author != thread.author:
        return None
    for event in events:
        ours = event.kind == "comment" and event.author == thread.author
        if ours and (found := markers.read_withdrawal(event.text)):
            return found
    # The comment may have been hidden since.
    never_reopened = len(events) == len(thread.events)
    return (pull.withdrawal, pull.recalled_rules) if pull.withdrawal and never_reopened else None


def requests_to_stop(thread: Thread) -> list[ThreadEvent]:
    comments = (event for event in thread.events if event.kind == "comment")
    return [comment for comment in comments if _STOP.search(comment.text)]


def opt_out_of(thread: Thread) -> OptOut | None:
    """Return the widest request to stop that the replies make with authority."""
    if not (asked := requests_to_stop(thread)):
        return None
    owners = [match for reply in asked if reply.by_owner for match in _STOP.finditer(reply.text)]
    if not owners:
        return OptOut.BYSTANDER
    return OptOut.OWNER if any(match[1] for match in owners) else OptOut.REPO
