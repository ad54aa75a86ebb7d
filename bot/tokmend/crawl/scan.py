"""Scan repos on the Hub into the database."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from msgspec.structs import asdict

from tokmend.core.findings import Status
from tokmend.core.repos import RepoInfo, Viewer
from tokmend.core.snapshots import NotCheckedError
from tokmend.crawl.crawler import Crawler
from tokmend.crawl.progress import Progress, progress_display
from tokmend.crawl.scope import Scope
from tokmend.crawl.sources import Sources
from tokmend.crawl.summary import ScanResult
from tokmend.crawl.visits import Visitor
from tokmend.crawl.watching import ChangeWatcher
from tokmend.crawl.writer import BatchWriter
from tokmend.hub import environment
from tokmend.hub.discussions import whoami
from tokmend.hub.threads import Account
from tokmend.hub.transport import Transport
from tokmend.lint.selection import LintPlan, fingerprint
from tokmend.loaders.environments import warn_of_absent
from tokmend.settings.model import Settings
from tokmend.store.changes import ChangeRecords
from tokmend.store.database import Store
from tokmend.store.pruning import prune_scans
from tokmend.store.recording import ScanRecorder
from tokmend.targets.session import Session, open_session
from tokmend.workers.pool import Workers

# Fine-tunes wait for the analysis of their tokenizer; this many let fetching go on meanwhile.
_WAITING_REPOS = 256


def scan(
    database: Store,
    targets: Sequence[str],
    settings: Settings,
    plan: LintPlan,
    *,
    stop: threading.Event | None = None,
    account: Account | None = None,
) -> ScanResult:
    """Scan `targets` or, without any, those of the settings. An unfinished scan is resumed.

    Setting `stop` ends the scan early, with all finished work stored. A caller that knows the
    token's `account` spares a request.
    """
    scope = Scope(targets, settings)
    with ExitStack() as stack:
        stop = stop or threading.Event()
        cluster, plan = _cluster(settings, plan, stack)
        session = stack.enter_context(open_session(settings, cluster))
        result = session.run(_scan(database, scope, plan, session, stop, account))
        if not stop.is_set():
            session.cache.trim(settings.scan.cache_bytes)
    if result.complete and settings.scan.keep_scans:
        prune_scans(database, settings.scan.keep_scans)
    return result


async def _scan(
    database: Store,
    scope: Scope,
    plan: LintPlan,
    session: Session,
    stop: threading.Event,
    account: Account | None,
) -> ScanResult:
    started, options = time.monotonic(), scope.settings
    reader = session.reader
    loaders = [runtime.spec for runtime in plan.options.runtimes]
    viewer = await _viewer(reader.transport, account)
    recorder = ScanRecorder.start(database, scope.describe(), loaders)
    recorder.viewer = viewer
    if recorder.checkpoint:
        logging.getLogger(__name__).info("Resuming scan %d.", recorder.scan_id)
    writer = BatchWriter(recorder)
    sources = Sources(scope, reader, writer.start_position(fingerprint(plan.options)))
    watcher = ChangeWatcher(session, ChangeRecords(database), options.accepted_commits)
    visitor = Visitor(session, plan, writer, watcher, options.concurrency)
    width = options.concurrency + 2 * session.workers.size + _WAITING_REPOS
    progress = Progress(reader.quota)
    crawler = Crawler(sources, visitor, writer, progress, width)
    with progress_display() as show:
        ended = await crawler.run(stop, show, session.cache, options.cache_bytes)
    ended = ended and not sources.outage
    if ended and scope.lists_all:
        for owner in sources.listed_owners:
            denied = [
                visitor.failure(RepoInfo(name=name), Status.DENIED, reason)
                for name, reason in recorder.out_of_reach(owner).items()
                if scope.admits(name)
            ]
            recorder.record(denied)
            for outcome in denied:
                crawler.keep_failure(outcome)
            recorder.mark_missing(owner, scope.admits)
    if options.exclude:
        recorder.mark_excluded(scope.excludes)
    summary = recorder.finish(ended and sources.exhausted)
    problems = [*filter(None, [sources.outage, visitor.missing_loaders]), *sources.problems]
    if summary.complete and not summary.repos and not problems:
        problems = ["no repo matches the targets and filters"]
    return ScanResult(
        **asdict(summary),
        problems=tuple(problems),
        failures=tuple(crawler.failures),
        not_reached=progress.queued - progress.finished + sources.named_left,
        unlisted=not sources.listed_all,
        requests=reader.transport.sent,
        downloads=reader.downloads.count,
        downloaded_bytes=reader.downloads.bytes,
        seconds=time.monotonic() - started,
    )


async def _viewer(transport: Transport, account: Account | None) -> Viewer:
    if transport.is_anonymous:
        return Viewer(handicap=environment.why_no_token())
    # A mirror tells nobody who they are.
    with suppress(NotCheckedError):
        account = account or await whoami(transport)
    if account is None:
        return Viewer(handicap="the Hub does not say whose token this is")
    return Viewer(
        account=account.name,
        owners=account.owners,
        token_reach=account.token_reach,
        handicap=f"this token of {account.name} cannot see it",
    )


def _cluster(
    settings: Settings, plan: LintPlan, stack: ExitStack
) -> tuple[Workers | None, LintPlan]:
    """Connect to the cluster, if any, and drop the default loaders that it cannot install."""
    if not settings.scan.cluster:
        return None, plan
    from tokmend.workers.cluster import ClusterWorkers

    cluster = stack.enter_context(ClusterWorkers(settings.scan.cluster))
    unasked = plan.options.default_runtimes and not plan.options.reference
    if unasked and (reason := cluster.install_defaults(plan.options.runtimes)):
        plan = plan.without_default_runtimes(reason)
        warn_of_absent(plan.options.absent_runtimes, reason)
    return cluster, plan
