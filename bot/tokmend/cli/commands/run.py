"""`tokmend run`: the entry for a scheduler."""

import logging
import os
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from tokmend.cli import options
from tokmend.cli.options import Exit
from tokmend.core.arguments import choose

if TYPE_CHECKING:
    from tokmend import RunResult
    from tokmend.core.findings import Severity

Targets = Annotated[
    list[str] | None,
    typer.Argument(metavar="[OWNER]...", help="Owners or repos. Default: those of the settings."),
]
Submit = Annotated[
    bool | None,
    typer.Option(
        "--submit/--preview",
        help="Whether to write to the Hub. Default: `submit` in the settings, or else a preview.",
    ),
]
TimeBudget = Annotated[
    str | None,
    typer.Option(
        "--time-budget", metavar="TIME", help="Stop cleanly after this long, such as 50m."
    ),
]
LogFormat = Annotated[
    str | None, typer.Option("--log-format", metavar="FORMAT", help="text (the default) or json.")
]
ExitZero = Annotated[
    bool,
    typer.Option(
        "--exit-zero", help="Exit with 0 despite findings, or work that is left for the next run."
    ),
]


def run(
    targets: Targets = None,
    config: options.Config = None,
    db: options.Database = None,
    submit: Submit = None,
    fixes: options.OfferedFixes = None,
    runtime: options.Runtimes = None,
    time_budget: TimeBudget = None,
    log_format: LogFormat = None,
    fail_on: options.FailOn = None,
    exit_zero: ExitZero = False,
) -> None:
    """Scan, follow and open pull requests, and write a report. By default, a preview."""
    import json

    from tokmend.cli.exits import threshold
    from tokmend.core.logs import event, json_logs
    from tokmend.core.target_lists import gather_targets
    from tokmend.processes.signals import stop_on_signals

    log_format = log_format and choose("--log-format value", log_format, ("text", "json"))
    with stop_on_signals() as stop, ExitStack() as logs:
        from tokmend.api.running import run_once, run_settings

        try:
            try:
                settings = run_settings(config, submit, fixes, runtime or None, time_budget)
                log_format = log_format or settings.run.log_format
            finally:
                # An error in the settings is logged as JSON too, if the flag asks for that.
                if log_format == "json":
                    logs.enter_context(json_logs())
            limit = threshold(fail_on, settings.lint.fail_on)
            named = gather_targets(targets or (), (), hub=True)
            result = run_once(named, settings, db, stop)
        except Exception as error:
            if log_format != "json" or os.environ.get("TOKMEND_DEBUG"):
                raise
            logging.getLogger(__name__).error(
                error, extra=event("fatal", kind=type(error).__name__)
            )
            raise typer.Exit(Exit.FATAL) from None
        print(json.dumps(result.as_json()) if log_format == "json" else result.as_text())
    raise typer.Exit(_exit_code(result, limit, exit_zero))


def _exit_code(result: "RunResult", limit: "Severity", exit_zero: bool) -> Exit:
    if result.failed or (result.cut_short and not exit_zero):
        return Exit.NOT_CHECKED
    found = result.scan and result.scan.reaches(limit)
    return Exit.FINDINGS if found and not exit_zero else Exit.FINE
