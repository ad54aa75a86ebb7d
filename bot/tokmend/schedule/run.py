"""One scheduled run: scan, sync, open, report, and tell the webhook."""

import logging
import math
import threading
from collections.abc import Sequence
from time import monotonic

from msgspec.structs import asdict, replace

from tokmend.core.arguments import StrPath, option
from tokmend.core.errors import TokmendError
from tokmend.core.logs import event
from tokmend.crawl.scan import scan
from tokmend.crawl.scope import Scope
from tokmend.hub import environment
from tokmend.hub.threads import Account
from tokmend.hub.webhook import Webhook
from tokmend.lint.selection import LintPlan
from tokmend.publish.events import Action, PullEvent
from tokmend.publish.offering import open_pulls
from tokmend.publish.publisher import Publisher, start_publisher, tidy_settings
from tokmend.publish.session import HubSession
from tokmend.publish.syncing import sync_pulls
from tokmend.report.slack import slack_text
from tokmend.reviews.reviewing import Reviewer
from tokmend.reviews.targets import parse_review_targets
from tokmend.schedule.reports import report_files, save_report
from tokmend.schedule.summary import RunResult
from tokmend.settings import Settings
from tokmend.settings.run import parse_duration
from tokmend.store import run_news, runs
from tokmend.store.database import Store, open_database
from tokmend.store.pull_queries import owners_with_pulls
from tokmend.store.scan_counts import repos_behind
from tokmend.targets.session import StoppedError
from tokmend.workers.pool import LocalWorkers

_log = logging.getLogger(__name__)

# The rest of a time budget is kept for the pull requests.
_SCAN_SHARE = 0.75
# After this many runs in a row were ended from outside, the pull requests go first for once.
_STARVED_AFTER = 2


class _Deadline(threading.Event):
    """Counts as set once `stop` is, or from `moment` on."""

    def __init__(self, stop: threading.Event, moment: float) -> None:
        super().__init__()
        self._stop = stop
        self._moment = moment

    def is_set(self) -> bool:
        return self._stop.is_set() or monotonic() >= self._moment


def run_once(
    targets: Sequence[str], settings: Settings, db: StrPath | None, stop: threading.Event
) -> RunResult:
    """Whatever can be found wrong in the settings raises before the scan starts."""
    if targets:
        named = replace(settings.scan, targets=tuple(targets), targets_file=None, whole_hub=False)
        settings = replace(settings, scan=named)
    if not settings.scan.has_targets:
        raise TokmendError(
            f"nothing to scan. Name an owner, or give {option('config')} a settings file "
            'with targets = ["OWNER"] under [scan].'
        )
    scope = Scope((), settings)
    terms = settings.publish
    # Naming an owner is enough for a preview, and never for a write.
    if targets and not terms.allow and not settings.run.submit:
        terms = replace(terms, allow=(*scope.owners, *(repo.name for repo in scope.repos)))
    settings = replace(settings, publish=tidy_settings(terms))
    webhook = Webhook.find(settings.run.webhook_url)
    with open_database(settings.database(db)) as database, runs.run_lock(database) as held:
        if not held:
            return RunResult(status="overlap", submit=settings.run.submit)
        return _Run(settings, database, webhook, stop).run()


class _Run:
    def __init__(
        self, settings: Settings, database: Store, webhook: Webhook | None, stop: threading.Event
    ) -> None:
        self._settings = settings
        self._database = database
        self._webhook = webhook
        self._stop = stop
        self._result = RunResult(status="stopped", submit=settings.run.submit)
        self._started = monotonic()
        budget = settings.run.time_budget
        self._budget = parse_duration(budget) if budget else math.inf
        self._account: Account | None = None
        self._submitted = 0

    def run(self) -> RunResult:
        reports = report_files(self._settings, self._database)
        try:
            self._check_account()
        except StoppedError:
            return self._result
        plan = LintPlan.resolve(self._settings)
        finished = self._scan_and_publish(plan)
        self._result.seconds = monotonic() - self._started
        # After a signal, a kill may follow within seconds.
        if self._stop.is_set():
            return self._result
        runs.reset_cut_short(self._database)
        self._result.status = "finished" if finished else "out-of-time"
        for path, format in reports.items():
            try:
                save_report(self._settings, self._database, path, format)
                self._result.reports.append(str(path))
            except TokmendError as error:
                self._fail("report", str(error))
        self._announce()
        return self._result

    def _check_account(self) -> None:
        submit = self._settings.run.submit
        with HubSession(self._until(1)) as hub:
            self._account = hub.account(to_write=submit)
            self._result.requests += hub.requests
        name = self._result.account = self._account.name if self._account else None
        mode = "Submitting" if submit else "Previewing"
        unknown = "as an unknown account" if environment.read_token() else "without a token"
        who = f"as {name}" if name else unknown
        message = f"{mode} {who}, with the database {self._database.name}."
        _log.info(message, extra=event("start", account=name))
        if not self._settings.publish.allow:
            hint = "No owner may get pull requests; `allow` under [publish] names them."
            _log.log(logging.WARNING if submit else logging.INFO, hint, extra=event("publish"))

    def _scan_and_publish(self, plan: LintPlan) -> bool:
        """Whether both came to their end."""
        publishing = bool(self._settings.publish.allow or owners_with_pulls(self._database))
        if runs.count_start(self._database) >= _STARVED_AFTER and publishing:
            # Beforehand, so that this cannot starve the scan in its turn.
            runs.reset_cut_short(self._database)
            self._publish(plan)
        stop = self._until(_SCAN_SHARE if publishing else 1)
        scanned = scan(self._database, (), self._settings, plan, stop=stop, account=self._account)
        self._result.scan = scanned
        self._result.requests += scanned.requests
        self._result.repos = repos_behind(self._database, scanned.scan_id)
        for gap in scanned.gaps():
            _log.warning(gap, extra=event("scan"))
        cut_short = not scanned.complete and stop.is_set()
        # With no owner allowed, this only records that gate for the report.
        return (self._publish(plan) or not publishing) and not cut_short

    def _publish(self, plan: LintPlan) -> bool:
        """Whether it had all the time that it needed."""
        stop, terms, submit = self._until(1), self._settings.publish, self._settings.run.submit
        if stop.is_set():
            return False
        self._result.forget_decisions()
        try:
            with (
                LocalWorkers(1) as workers,
                start_publisher(
                    self._database,
                    terms,
                    plan,
                    workers,
                    submit=submit,
                    stop=stop,
                    account=self._account,
                ) as publisher,
            ):
                publisher.submitted = self._submitted
                try:
                    for step in (sync_pulls, self._review, open_pulls):
                        for outcome in step(publisher):
                            self._note(outcome)
                finally:
                    self._submitted = publisher.submitted
                    self._result.requests += publisher.requests
        except TokmendError as error:
            self._fail("publish", str(error))
        return not (stop.is_set() or self._result.reviews.stopped)

    def _review(self, publisher: Publisher) -> list[PullEvent]:
        """Review before opening, so that a backlog of fixes cannot use up the caps."""
        if not (self._settings.run.review and publisher.settings.allow):
            return []
        targets = parse_review_targets(publisher.settings.allow)
        reviewer = Reviewer(publisher, self._settings, targets)
        halfway = (monotonic() + self._started + self._budget) / 2
        self._result.reviews = reviewer.review_targets(_Deadline(self._stop, halfway))
        for review in self._result.reviews.reviews:
            level = logging.WARNING if review.failed else logging.INFO
            _log.log(level, review.line(), extra=event("review", **review.brief()))
        return reviewer.news

    def _note(self, outcome: PullEvent) -> None:
        self._result.outcomes.append(outcome)
        # The same repos are held day after day, so the summary only counts them.
        if outcome.action is not Action.HELD:
            level = logging.WARNING if outcome.action is Action.FAILED else logging.INFO
            _log.log(level, outcome.line(), extra=event("pull-request", **asdict(outcome)))

    def _announce(self) -> None:
        if not self._webhook:
            return
        least = self._settings.run.webhook_severity
        news = run_news.unannounced(self._database, least, self._result.all_problems)
        try:
            if text := slack_text(news):
                self._webhook.post(text)
        except TokmendError as error:
            self._result.webhook = "failed"
            self._fail("webhook", f"{error}; the next run posts this news")
        else:
            self._result.webhook = "posted" if text else "nothing-new"
            run_news.mark_announced(self._database, news)

    def _until(self, share: float) -> threading.Event:
        return _Deadline(self._stop, self._started + share * self._budget)

    def _fail(self, step: str, message: str) -> None:
        self._result.problems.append(message)
        _log.error(message, extra=event(step))
