"""Print what a command did about pull requests, and choose its exit code."""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import typer

import tokmend
from tokmend.cli.options import Exit
from tokmend.core.text import counted, printable
from tokmend.processes.signals import stop_on_signals

_SHOWN_BY_GATE = 25


class _EventPrinter:
    """Prints a line for each event, but only a few for each gate."""

    def __init__(self) -> None:
        self.by_gate: Counter[str | None] = Counter()

    def __call__(self, event: "tokmend.PullEvent") -> None:
        self.by_gate[event.gate] += bool(event.gate)
        if self.by_gate[event.gate] <= _SHOWN_BY_GATE:
            print(event.line(), flush=True)


def publish_and_print(
    work: Callable[..., "tokmend.PublishResult"], submit: bool, **arguments: Any
) -> None:
    """Call a function of the API, and print its events as they come."""
    printer = _EventPrinter()
    with stop_on_signals() as stop:
        result = work(submit=submit, stop=stop, on_event=printer, **arguments)
    _finish(result, submit, printer)


def print_result(result: "tokmend.PublishResult", submit: bool) -> None:
    printer = _EventPrinter()
    for event in result.events:
        printer(event)
    _finish(result, submit, printer)


def _finish(result: "tokmend.PublishResult", submit: bool, printer: _EventPrinter) -> None:
    for gate, count in printer.by_gate.items():
        if count > _SHOWN_BY_GATE:
            print(f"… and {count - _SHOWN_BY_GATE:,} more at [{gate}]; see `tokmend pr why REPO`")
    for group in result.patches:
        print(f"=== Patch {group.name}, for {counted(len(group.repos), 'repo')} ===")
        for repo, later in group.repos.items():
            print(printable(f"  {repo} (later: {later})" if later else f"  {repo}"))
        print(f"\n# {group.title}\n\n{group.description}\n")
    note = "" if submit else " Nothing was written to the Hub; --submit does that."
    ending = " Stopped early; the same command carries on." if result.stopped else note
    print(f"{result.summary().capitalize()}.{ending}", file=sys.stderr)
    if result.stopped or result.failed:
        raise typer.Exit(Exit.NOT_CHECKED)
