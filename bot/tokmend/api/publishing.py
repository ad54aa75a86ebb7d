"""Open, follow and withdraw pull requests. Nothing is written to the Hub without `submit`."""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tokmend.core.arguments import StrPath, as_list, choose, option
from tokmend.core.errors import TokmendError
from tokmend.lint.selection import LintPlan, rule_names
from tokmend.publish.events import PublishResult, PullEvent
from tokmend.publish.explaining import explain
from tokmend.publish.offering import open_proposals, open_pulls
from tokmend.publish.preview import Preview
from tokmend.publish.proposals import Proposal
from tokmend.publish.publisher import Publisher, start_publisher, tidy_settings
from tokmend.publish.syncing import sync_pulls
from tokmend.publish.withdrawing import recall
from tokmend.settings import Settings, load_settings
from tokmend.store.database import existing_or_scratch, open_database
from tokmend.store.pull_queries import list_pulls
from tokmend.store.pull_records import PullState

Names = Iterable[str] | None
Listener = Callable[[PullEvent], None] | None


def open_pull_requests(
    *,
    db: StrPath | None = None,
    allow: Names = None,
    submit: bool = False,
    fixes: str | None = None,
    unsafe_rules: Names = None,
    select: Names = None,
    ignore: Names = None,
    runtimes: Names = None,
    weights: bool = False,
    reference: str | None = None,
    corpus: StrPath | None = None,
    output: StrPath | None = None,
    again: bool = False,
    config: StrPath | None = None,
    stop: threading.Event | None = None,
    on_event: Listener = None,
) -> PublishResult:
    """Preview or open one verified pull request for each allowed repo that the last scan can fix.

    `on_event` hears each event as it happens. Once `stop` is set, no further write begins.
    """
    settings = _settings(
        config, allow=as_list(allow), fixes=fixes, unsafe_rules=as_list(unsafe_rules)
    )
    if not settings.publish.allow:
        raise TokmendError(
            f"no owner is allowed; name one with {option('allow')}, or under [publish]"
        )
    if submit and output:
        raise TokmendError(
            f"{option('output')} writes a preview's patches; leave out {option('submit')}"
        )
    plan = LintPlan.resolve(
        settings,
        select=select,
        ignore=ignore,
        runtimes=runtimes,
        reference=reference,
        corpus=corpus,
        weights=weights,
    )
    preview = Preview(Path(output) if output else None)
    work = partial(open_pulls, preview=preview, again=again)
    result = _publish(work, settings, plan, db, submit, stop, on_event)
    return replace(result, patches=tuple(preview.groups.values()))


def sync_pull_requests(
    *,
    db: StrPath | None = None,
    submit: bool = False,
    allow: Names = None,
    fixes: str | None = None,
    unsafe_rules: Names = None,
    ignore: Names = None,
    runtimes: Names = None,
    weights: bool = False,
    config: StrPath | None = None,
    stop: threading.Event | None = None,
    on_event: Listener = None,
) -> PublishResult:
    """Record merges and closures; with `submit`, withdraw or replace what is obsolete."""
    settings = _settings(
        config, allow=as_list(allow), fixes=fixes, unsafe_rules=as_list(unsafe_rules)
    )
    plan = LintPlan.resolve(settings, ignore=ignore, runtimes=runtimes, weights=weights)
    return _publish(sync_pulls, settings, plan, db, submit, stop, on_event)


def withdraw_pull_requests(
    repo: str | None = None,
    *,
    rules: Names = None,
    db: StrPath | None = None,
    submit: bool = False,
    config: StrPath | None = None,
    stop: threading.Event | None = None,
    on_event: Listener = None,
) -> PublishResult:
    """Close the open pull requests of a repo, of some rules, or of both at once."""
    if not (names := rule_names(as_list(rules))) and not repo:
        raise TokmendError("name a repo, or a rule")
    settings, work = _settings(config), partial(recall, name=repo, rules=names)
    plan = LintPlan.resolve(settings, runtimes=[])
    return _publish(work, settings, plan, db, submit, stop, on_event)


def explain_pull_request(
    repo: str,
    *,
    db: StrPath | None = None,
    allow: Names = None,
    fixes: str | None = None,
    unsafe_rules: Names = None,
    runtimes: Names = None,
    weights: bool = False,
    config: StrPath | None = None,
) -> PublishResult:
    """Name every gate that holds a repo's fixes back, or else what would be opened."""
    settings = _settings(
        config, allow=as_list(allow), fixes=fixes, unsafe_rules=as_list(unsafe_rules)
    )
    plan = LintPlan.resolve(settings, runtimes=runtimes, weights=weights)
    return _publish(partial(explain, name=repo), settings, plan, db, submit=False)


def list_pull_requests(
    *, db: StrPath | None = None, state: str | None = None, config: StrPath | None = None
) -> list[dict[str, Any]]:
    """Return the rows of the view `pull_requests`, the newest first."""
    wanted = state and choose("state", state, PullState)
    with open_database(load_settings(config).database(db), create=False) as database:
        return [row for row in list_pulls(database) if not wanted or row["state"] == wanted]


def propose(
    proposals: Sequence[Proposal],
    settings: Settings,
    plan: LintPlan,
    *,
    submit: bool,
    db: StrPath | None = None,
    keep_record: bool = True,
    stop: threading.Event | None = None,
    on_event: Listener = None,
) -> PublishResult:
    """Take the patches of `fix`, `edit` or `rename` through the gates, to pull requests.

    A missing database is created only to submit, and then only if it is named or `keep_record`.
    """
    preview = Preview()
    work = partial(open_proposals, proposals=proposals, preview=preview)
    keeps_record = submit and bool(keep_record or db)
    with existing_or_scratch(settings.database(db), create=keeps_record) as location:
        open_database(location).close()
        result = _publish(work, settings, plan, location, submit, stop, on_event)
    return replace(result, patches=tuple(preview.groups.values()))


def _settings(config: StrPath | None, **terms: object) -> Settings:
    """Load the settings. An argument replaces the file's value, so a call can be narrower."""
    settings = load_settings(config)
    return replace(settings, publish=tidy_settings(settings.publish.overridden(**terms)))


def _publish(
    work: Callable[[Publisher], Iterable[PullEvent]],
    settings: Settings,
    plan: LintPlan,
    db: StrPath | None,
    submit: bool,
    stop: threading.Event | None = None,
    on_event: Listener = None,
) -> PublishResult:
    events = []
    with (
        open_database(settings.database(db), create=False) as database,
        start_publisher(database, settings.publish, plan, submit=submit, stop=stop) as publisher,
    ):
        for event in work(publisher):
            events.append(event)
            if on_event:
                on_event(event)
    return PublishResult(tuple(events), stopped=bool(stop and stop.is_set()))
