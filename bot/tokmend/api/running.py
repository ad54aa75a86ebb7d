"""Do one scheduled run."""

import threading

from msgspec.structs import replace

from tokmend.core.arguments import StrPath
from tokmend.schedule.run import run_once as run_once
from tokmend.schedule.summary import RunResult
from tokmend.settings import Settings, load_settings


def run(
    *,
    db: StrPath | None = None,
    config: StrPath | None = None,
    submit: bool | None = None,
    time_budget: str | None = None,
    stop: threading.Event | None = None,
) -> RunResult:
    """Scan, follow and open pull requests, write the reports and tell the webhook."""
    return run_once(run_settings(config, submit, time_budget), db, stop or threading.Event())


def run_settings(config: StrPath | None, submit: bool | None, time_budget: str | None) -> Settings:
    settings = load_settings(config)
    return replace(settings, run=settings.run.overridden(submit=submit, time_budget=time_budget))
