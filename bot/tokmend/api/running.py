"""Do one scheduled run."""

import threading
from collections.abc import Iterable

from msgspec.structs import replace

from tokmend.core.arguments import StrPath, as_list, choose, option
from tokmend.core.findings import FixLevel
from tokmend.loaders.pinning import pin_specs
from tokmend.schedule.run import run_once as run_once
from tokmend.schedule.summary import RunResult
from tokmend.settings import Settings, load_settings


def run(
    targets: Iterable[str] = (),
    *,
    db: StrPath | None = None,
    config: StrPath | None = None,
    submit: bool | None = None,
    fixes: str | None = None,
    runtimes: Iterable[str] | None = None,
    time_budget: str | None = None,
    stop: threading.Event | None = None,
) -> RunResult:
    """Scan, follow and open pull requests, write the reports and tell the webhook."""
    settings = run_settings(config, submit, fixes, runtimes, time_budget)
    return run_once(as_list(targets), settings, db, stop or threading.Event())


def run_settings(
    config: StrPath | None,
    submit: bool | None,
    fixes: str | None,
    runtimes: Iterable[str] | None,
    time_budget: str | None,
) -> Settings:
    settings = load_settings(config)
    if runtimes is not None:
        settings = replace(
            settings, lint=replace(settings.lint, runtimes=tuple(pin_specs(as_list(runtimes))))
        )
    level = None if fixes is None else choose(f"{option('fixes')} value", fixes, FixLevel)
    return replace(
        settings,
        run=settings.run.overridden(submit=submit, time_budget=time_budget),
        publish=settings.publish.overridden(fixes=level),
    )
