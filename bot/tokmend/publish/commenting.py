"""Leave one comment on someone else's pull request, and keep it current.

The Hub's thread says whether there is a comment, so a lost database never brings a second one.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub.threads import Account, Thread
from tokmend.hub.writer import Failure, WriteError, unwritable
from tokmend.publish import markers, policy
from tokmend.publish.events import Action, held
from tokmend.publish.gates import HeldError, require
from tokmend.publish.hearing import hear_threads, note_thread, review_comments
from tokmend.publish.policy import Gate, Hold
from tokmend.publish.publisher import Publisher
from tokmend.publish.review_comment import DUPLICATE, ReviewComment
from tokmend.publish.writing import LoggedWriter
from tokmend.store.pull_records import Pull, Stop
from tokmend.store.pulls import PullStore
from tokmend.targets.session import StoppedError

# After these answers the Hub has stopped working on the request. After a gateway's, it may not.
_FINAL_ERRORS = (500, 503)


class CommentAction(StrEnum):
    COMMENTED = "commented"
    WOULD_COMMENT = "would-comment"
    UPDATED = "updated"
    WOULD_UPDATE = "would-update"
    # The comment already says this.
    CURRENT = "current"
    HELD = "held"
    FAILED = "failed"


class CommentOutcome(Struct, frozen=True):
    action: CommentAction
    gate: Gate | None = None
    reason: str | None = None
    # What was written, or would be.
    text: str | None = None


class MovedError(Exception):
    """The pull request has changed since it was judged, and has to be judged again."""


class Commenter:
    """Writes, or in a preview would write, the comments of one run."""

    def __init__(self, publisher: Publisher, hear_owner: Callable[[RepoInfo], None]) -> None:
        """Take `hear_owner`, which reads the replies on an owner's other repos."""
        self._publisher = publisher
        self._hear_owner = hear_owner

    def keep_current(
        self,
        repo: RepoInfo,
        thread: Thread,
        head: str,
        digest: str,
        word: Callable[[], ReviewComment],
    ) -> CommentOutcome | None:
        """Make the comment say what `word` does. None if there is no comment, and no need of one.

        `digest` is that of the wording, which is worked out only if it has to be written.
        """
        publisher = self._publisher
        comments = review_comments(thread, publisher.account)
        if not (comments or digest):
            return None
        is_current = comments and markers.review_digest(comments[0]) == (digest or markers.MENDED)
        if is_current and not (comments[1:] and publisher.writer):
            return CommentOutcome(CommentAction.CURRENT)
        try:
            self._pass_gates(repo, thread, is_new=not comments)
            comment = word()
            if not (comments or comment.digest):
                return None
            outcome = self._write(repo, thread, head, comment)
            publisher.failures_in_a_row = 0
        except HeldError as error:
            failed = held(repo.name, error.hold).action is Action.FAILED
            action = CommentAction.FAILED if failed else CommentAction.HELD
            return CommentOutcome(action, error.hold.gate, error.hold.reason)
        except (NotCheckedError, WriteError) as error:
            publisher.note_failure(error)
            gate = Gate.HUB_FAILURE if isinstance(error, WriteError) else Gate.NOT_CHECKED
            return CommentOutcome(CommentAction.FAILED, gate, str(error))
        return outcome

    def _pass_gates(self, repo: RepoInfo, thread: Thread, *, is_new: bool) -> None:
        publisher = self._publisher
        if publisher.halted:
            raise HeldError(Hold(Gate.HUB_FAILURE, publisher.halted))
        if thread.locked:
            raise HeldError(Hold(Gate.HANDS_OFF, "the owner has locked the thread"))
        # Naming a target allows it.
        terms = replace(publisher.settings, allow=(repo.name.lower(),))
        require(policy.operator_hold(repo.name, terms))
        if name_fault := unwritable(repo.name):
            raise HeldError(Hold(Gate.UNWRITABLE, name_fault))
        with publisher.records() as records:
            self._pass_stored_gates(records, repo, thread, is_new=is_new)
        # On main, so that a pull request cannot opt itself out.
        require(policy.marker_hold(publisher.hub.info(repo.name)))
        if is_new and publisher.writer:
            listed = publisher.hub.listing(repo.name)
            hear_threads(publisher, repo, [item for item in listed if item.number != thread.number])
            self._hear_owner(repo)

    def _pass_stored_gates(
        self, records: PullStore, repo: RepoInfo, thread: Thread, *, is_new: bool
    ) -> None:
        publisher, settings = self._publisher, self._publisher.settings
        history = records.history(records.scanned_or_blank(repo))
        replies: list[Pull | Stop] = [*history.pulls, *history.stops]
        require(policy.reply_hold(repo.name, publisher.account, replies, history.owner_opted_out))
        if is_new:
            record = records.reviews.of_repo(repo)[thread.number]
            if record.comment_id is not None or _may_have_commented(thread, publisher.account):
                reason = "a comment of tokmend's is there, but hidden, edited or another account's"
                raise HeldError(Hold(Gate.HANDS_OFF, reason))
            lapsed = publisher.clock() - timedelta(minutes=settings.settle_minutes)
            if record.sending_since and record.sending_since > lapsed:
                raise HeldError(Hold(Gate.SUBMITTING, "an earlier comment may still show up"))
            last_day = history.usage.last_day + publisher.previewed_comments
            require(policy.day_cap_hold(settings, last_day - bool(record.sending_since)))
        require(policy.run_cap_hold(settings, publisher.submitted))

    def _write(
        self, repo: RepoInfo, thread: Thread, head: str, comment: ReviewComment
    ) -> CommentOutcome:
        publisher = self._publisher
        is_new = not review_comments(thread, publisher.account)
        if (writer := publisher.writer) is None:
            publisher.submitted += 1
            publisher.previewed_comments += is_new
            action = CommentAction.WOULD_COMMENT if is_new else CommentAction.WOULD_UPDATE
            return CommentOutcome(action, text=comment.text)
        text = f"{comment.text}\n\n{markers.review_line(writer.account.name, comment.digest)}"
        if is_new:
            # A new pull request fires two events at once, whose runs may share no database.
            with publisher.hub.session.cache.turn("comments"):
                self._post(writer, repo, thread, head, text)
            return CommentOutcome(CommentAction.COMMENTED, text=comment.text)
        first, *twins = review_comments(self._read_again(repo, thread, head), writer.account)
        publisher.submitted += 1
        if markers.review_digest(first) != (comment.digest or markers.MENDED):
            writer.edit_comment(repo.name, thread.number, first.id, text)
        # Jobs on different machines can post at the same moment, and the Hub deletes nothing.
        for twin in twins:
            writer.edit_comment(repo.name, thread.number, twin.id, DUPLICATE)
        return CommentOutcome(CommentAction.UPDATED, text=comment.text)

    def _post(
        self, writer: LoggedWriter, repo: RepoInfo, thread: Thread, head: str, text: str
    ) -> None:
        publisher = self._publisher
        with self._claim(repo, thread):
            self._read_again(repo, thread, head)
        try:
            comment_id = writer.comment(repo.name, thread.number, text)
        except WriteError as error:
            if self._has_arrived(repo, thread, error):
                return
            raise
        publisher.submitted += 1
        made = {"comment_id": comment_id, "commented_at": publisher.clock(), "sending_since": None}
        with publisher.records(write=True) as records:
            records.reviews.update(repo, thread.number, **made)

    def _has_arrived(self, repo: RepoInfo, thread: Thread, error: WriteError) -> bool:
        """Look for a comment whose answer failed. The claim stays while it may yet arrive."""
        publisher = self._publisher
        if error.failure is not Failure.UNCLEAR:
            self._release(repo, thread)
            return False
        publisher.submitted += 1
        with suppress(NotCheckedError, StoppedError):
            seen = publisher.hub.listed_thread(repo.name, thread.number)
            note_thread(publisher, repo, seen)
            if review_comments(seen, publisher.account):
                return True
            if error.http_status in _FINAL_ERRORS:
                self._release(repo, thread)
        return False

    def _read_again(self, repo: RepoInfo, thread: Thread, head: str) -> Thread:
        """Just before a write, make sure that the pull request is still as it was judged."""
        publisher = self._publisher
        now_at = publisher.hub.info(repo.name, f"refs/pr/{thread.number}").revision
        seen = publisher.hub.listed_thread(repo.name, thread.number)
        note_thread(publisher, repo, seen)
        if now_at != head or not seen.is_live or _comments(seen) != _comments(thread):
            raise MovedError
        return seen

    @contextmanager
    def _claim(self, repo: RepoInfo, thread: Thread) -> Iterator[None]:
        """Pass the gates again where the attempt is stored, so that one of two runs wins."""
        publisher = self._publisher
        with publisher.records(write=True) as records:
            self._pass_stored_gates(records, repo, thread, is_new=True)
            records.reviews.update(repo, thread.number, sending_since=publisher.clock())
        try:
            yield
        except BaseException:
            self._release(repo, thread)
            raise

    def _release(self, repo: RepoInfo, thread: Thread) -> None:
        with self._publisher.records(write=True) as records:
            records.reviews.update(repo, thread.number, sending_since=None)


def _comments(thread: Thread) -> list[tuple[str, str]]:
    return [(event.author, event.text) for event in thread.events if event.kind == "comment"]


def _may_have_commented(thread: Thread, account: Account | None) -> bool:
    """Whether a review has lost its marker, or the owner's other account has written one."""
    comments = [event for event in thread.events if event.kind == "comment"]
    if comments and comments[0].author == thread.author:
        del comments[0]  # The description.
    return any(
        (comment.hidden or comment.edited)
        if account and account.is_named(comment.author)
        else (comment.by_owner and markers.review_digest(comment))
        for comment in comments
    )
