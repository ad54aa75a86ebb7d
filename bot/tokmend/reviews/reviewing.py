"""Review pull requests: find them, judge each one, and then keep their comments current.

Everything is read before anything is written, so that the caps and the opt-outs count what a new
database has only just found on the Hub.
"""

import random
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from msgspec.structs import asdict, replace

from tokmend.core.changes import IDS_CHANGED, ChangeResult
from tokmend.core.findings import Status
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub.threads import Thread
from tokmend.lint.selection import fingerprint
from tokmend.publish import following, hearing, lifecycle, markers
from tokmend.publish.commenting import CommentAction, Commenter, CommentOutcome, MovedError
from tokmend.publish.events import PullEvent
from tokmend.publish.policy import Gate
from tokmend.publish.publisher import Publisher
from tokmend.publish.review_comment import ReviewComment, word_review
from tokmend.reviews.branch_points import branch_point, version_at
from tokmend.reviews.judging import Judgement, judge_change, not_checked
from tokmend.reviews.payloads import HubEvent, Push
from tokmend.reviews.results import Review, ReviewResult
from tokmend.reviews.selecting import RepoFinder, why_ignored, within_targets
from tokmend.reviews.targets import ReviewTarget
from tokmend.settings import Settings
from tokmend.store.columns import batches
from tokmend.store.pull_records import ScannedRepo, owner_of
from tokmend.store.reviews import Verdict
from tokmend.targets.session import StoppedError

_ATTEMPTS = 3
_LISTED_AT_ONCE = 32
# A `tokmend stop all` is looked for on this many of an owner's most downloaded repos.
_HEARD_REPOS = 200


@dataclass
class _Pull:
    """A pull request with its verdict."""

    repo: RepoInfo
    thread: Thread
    verdict: Verdict
    result: ChangeResult
    # Of what a comment would say, and the comment itself unless the verdict is a stored one.
    digest: str = ""
    wording: ReviewComment | None = None
    comment: CommentOutcome | None = None

    def as_review(self) -> Review:
        shown = {name: getattr(self.thread, name) for name in ("number", "url", "title", "author")}
        fields = asdict(self.result) | shown
        return Review(**fields, verdict=self.verdict, repo=self.repo.name, comment=self.comment)


class Reviewer:
    """One review of some targets."""

    def __init__(
        self, publisher: Publisher, settings: Settings, targets: Sequence[ReviewTarget]
    ) -> None:
        # What it learnt on the way about tokmend's own pull requests.
        self.news: list[PullEvent] = []
        self._publisher, self._hub = publisher, publisher.hub
        self._settings = settings
        self._targets = targets
        self._finder = RepoFinder(publisher.hub, settings)
        self._commenter = Commenter(publisher, self._hear_owner)
        self._pulls: dict[tuple[str, int], _Pull] = {}
        self._pushes: list[Review] = []
        self._heard_owners: set[str] = set()

    def review_targets(self, deadline: threading.Event | None = None) -> ReviewResult:
        """Review every open pull request. Once `deadline` is set, read no more, and comment."""
        has_read_all = False
        with suppress(StoppedError):
            has_read_all = self._read_repos(self._find_repos(), deadline)
        return self._finish(stopped=not has_read_all)

    def review_event(self, event: HubEvent) -> ReviewResult:
        """Read what the event names. The caller has made sure that the targets cover it."""
        with suppress(StoppedError):
            if repo := self._finder.describe(event.repo):
                # The Hub follows a rename, which may lead out of the targets.
                event = replace(event, repo=repo.name)
                if reason := why_ignored(event, self._targets, self._settings):
                    return ReviewResult(ignored=reason)
                event = within_targets(event, self._targets, self._settings)
                for number in event.pulls:
                    self._read_pull(repo, number)
                if event.push:
                    self._read_push(repo, event.push)
        return self._finish(stopped=False)

    def _find_repos(self) -> list[RepoInfo]:
        """Return the repos to list. Pull requests that are named one by one are read here."""
        repos: list[RepoInfo] = []
        for target in self._targets:
            if target.is_owner:
                repos += self._finder.repos_of(target.name)
            elif repo := self._finder.describe(target.name):
                if target.number is None:
                    repos.append(repo)
                else:
                    self._read_pull(repo, target.number, is_named=True)
        return list({repo.name: repo for repo in repos}.values())

    def _read_repos(self, repos: list[RepoInfo], deadline: threading.Event | None) -> bool:
        """Return whether there was time for them all."""
        if deadline:
            random.shuffle(repos)  # So that short runs do not always miss the same ones.
        for batch in batches(repos, _LISTED_AT_ONCE):
            for repo, listed in self._finder.pulls_of(batch):
                if deadline and deadline.is_set():
                    return False
                try:
                    hearing.note_ended(self._publisher, repo, listed)
                except NotCheckedError as error:
                    self._finder.failures[repo.name] = error
                for number in sorted(thread.number for thread in listed if thread.is_live):
                    self._read_pull(repo, number)
        return True

    def _read_pull(self, repo: RepoInfo, number: int, *, is_named: bool = False) -> None:
        if (repo.name, number) in self._pulls:
            return
        try:
            if (thread := self._hub.thread(repo.name, number)) is None:
                raise NotCheckedError(Status.NOT_FOUND, "there is no such pull request")
        except NotCheckedError as error:
            self._finder.failures[f"{repo.name}@refs/pr/{number}"] = error
            return
        hearing.note_thread(self._publisher, repo, thread)
        if is_named or (thread.is_live and not self._is_our_own(thread)):
            self._pulls[repo.name, number] = self._judge(repo, thread)

    def _is_our_own(self, thread: Thread) -> bool:
        """Whether it holds only what tokmend wrote. The token's owner may open some by hand."""
        account = self._publisher.account
        if account is None or hearing.review_comments(thread, account):
            return False
        is_tokmends = markers.marker_of(thread) or markers.has_our_title(thread)
        is_untouched = not lifecycle.has_other_commits(thread)
        return bool(account.is_named(thread.author) and is_tokmends and is_untouched)

    def _judge(self, repo: RepoInfo, thread: Thread, *, afresh: bool = False) -> _Pull:
        """Judge the pull request's head, unless the database has a verdict on that commit."""
        publisher, hub, ref = self._publisher, self._hub, f"refs/pr/{thread.number}"
        target, options = f"{repo.name}@{ref}", publisher.plan.options_for(repo.name)
        basis = fingerprint(options)
        with publisher.records() as records:
            stored = records.reviews.of_repo(repo)[thread.number]
        try:
            head = hub.run(version_at(hub.reader, repo.name, ref))
            known = None if afresh else stored.result_for(head.info.revision, basis)
            if known and stored.verdict:
                return _Pull(repo, thread, stored.verdict, known, stored.digest or "")
            start = hub.run(branch_point(hub.reader, thread, head))
            judged = hub.run(judge_change(hub.session, target, start, head, options))
        except NotCheckedError as error:
            judged = not_checked(target, error)
        wording = word_review(judged.public, repo.name, thread.number)
        with publisher.records(write=True) as records:
            records.reviews.note_verdict(
                repo,
                thread.number,
                judged.verdict,
                judged.result,
                fingerprint=basis,
                digest=wording.digest,
            )
        return _Pull(repo, thread, judged.verdict, judged.result, wording.digest, wording)

    def _read_push(self, repo: RepoInfo, push: Push) -> None:
        hub, target = self._hub, f"{repo.name}@{push.after}"
        options = self._publisher.plan.options_for(repo.name)
        try:
            after = hub.run(version_at(hub.reader, repo.name, push.after))
            before = (
                hub.run(version_at(hub.reader, repo.name, push.before)) if push.before else None
            )
            judged = hub.run(judge_change(hub.session, target, before, after, options))
            if judged.verdict is Verdict.HARMFUL and self._merges_ours(repo, push.after):
                # The operator asked for these ids, and the owner agreed.
                meant = replace(options, ignore=(*options.ignore, IDS_CHANGED))
                judged = hub.run(judge_change(hub.session, target, before, after, meant))
        except NotCheckedError as error:
            judged = not_checked(target, error, push.after)
        self._pushes.append(_without_thread(repo.name, judged))

    def _merges_ours(self, repo: RepoInfo, commit: str) -> bool:
        """Whether a commit merges a pull request that tokmend opened, and nobody added to."""
        if (account := self._publisher.account) is None:
            return False
        listed = (thread for _, threads in self._finder.pulls_of([repo]) for thread in threads)
        for item in listed:
            if item.status == "merged" and account.is_named(item.author):
                thread = self._hub.listed_thread(repo.name, item.number)
                if thread.merge_commit == commit:
                    return lifecycle.hands_off(thread, account) is None
        return False

    def _finish(self, *, stopped: bool) -> ReviewResult:
        def lacks_comment(pull: _Pull) -> bool:
            return not hearing.review_comments(pull.thread, self._publisher.account)

        with suppress(StoppedError):
            # An outdated comment misleads, so those come first.
            for pull in sorted(self._pulls.values(), key=lacks_comment):
                self._pulls[pull.repo.name, pull.thread.number] = self._comment(pull)
        reviews = [self._pulls[key].as_review() for key in sorted(self._pulls)] + self._pushes
        for target, error in self._finder.failures.items():
            reviews.append(_without_thread(target.partition("@")[0], not_checked(target, error)))
        shown, unrelated = [], []
        for review in reviews:
            if review.verdict is Verdict.UNRELATED and review.comment is None:
                unrelated.append(review.url or review.target)
            else:
                shown.append(review)
        stopped = stopped or self._hub.stop.is_set()
        return ReviewResult(reviews=tuple(shown), unrelated=tuple(unrelated), stopped=stopped)

    def _comment(self, pull: _Pull) -> _Pull:
        """Bring one comment up to date. If the pull request moves meanwhile, judge it again."""
        for _ in range(_ATTEMPTS):
            if self._hub.stop.is_set():
                raise StoppedError
            if pull.verdict is Verdict.NOT_CHECKED or not pull.thread.is_live:
                return pull
            head, digest = pull.result.revision or "", pull.digest
            with suppress(MovedError):
                pull.comment = self._commenter.keep_current(
                    pull.repo, pull.thread, head, digest, partial(self._word, pull)
                )
                return pull
            try:
                thread = self._hub.listed_thread(pull.repo.name, pull.thread.number)
            except NotCheckedError:
                break
            hearing.note_thread(self._publisher, pull.repo, thread)
            pull = self._judge(pull.repo, thread)
        reason = "the pull request keeps changing; the next run tries again"
        pull.comment = CommentOutcome(CommentAction.FAILED, Gate.NOT_CHECKED, reason)
        return pull

    def _word(self, pull: _Pull) -> ReviewComment:
        """Never publish a stored verdict: a base that it drew on may have turned private."""
        if pull.wording:
            return pull.wording
        fresh = self._judge(pull.repo, pull.thread, afresh=True)
        if fresh.verdict is Verdict.NOT_CHECKED:
            raise NotCheckedError(fresh.result.status, fresh.result.reason or "")
        if fresh.result.revision != pull.result.revision:
            raise MovedError
        assert fresh.wording
        return fresh.wording

    def _hear_owner(self, repo: RepoInfo) -> None:
        """Read, once a run, the replies elsewhere that could stop this whole owner."""
        if (owner := owner_of(repo.name)) in self._heard_owners:
            return
        publisher, finder = self._publisher, self._finder
        self.news += following.recover_pulls(publisher, [owner])
        self.news += following.hear_owner(publisher, ScannedRepo(id=0, name=repo.name))
        if any(target.is_owner and target.covers(repo.name, None) for target in self._targets):
            for other, listed in finder.pulls_of(finder.repos_of(owner)[:_HEARD_REPOS]):
                if other.name != repo.name:
                    hearing.hear_unread(publisher, other, listed)
        self._heard_owners.add(owner)


def _without_thread(repo: str, judged: Judgement) -> Review:
    return Review(**asdict(judged.result), verdict=judged.verdict, repo=repo)
