"""The `tokmend` command.

Command modules import the rest of tokmend inside their functions, so `--help` stays quick.
"""

import atexit
import gc
import importlib
import os
import sys
from functools import partial
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from tokmend.cli.options import Exit
from tokmend.core.arguments import on_command_line
from tokmend.core.errors import TokmendError
from tokmend.core.logs import stderr_logs
from tokmend.core.text import printable

# As `--help` lists them. Each is a module with a function, or a group, of its own name.
_SECTIONS = {
    "Check a model": (
        "check",
        "encode",
        "diff",
        "template",
    ),
    "Change a model": (
        "fix",
        "edit",
        "rename",
        "convert",
    ),
    "Look after an organisation": (
        "run",
        "scan",
        "impact",
        "pr",
        "review",
    ),
    "Read the database": ("findings", "show", "report", "sql"),
    "Set up": ("rules", "runtimes", "prune"),
}
_COMMANDS = [name for names in _SECTIONS.values() for name in names]


class _SectionedGroup(TyperGroup):
    """Lists the commands under headings."""

    # The arguments' classes come from click or from Typer's copy of it, by release.
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, _COMMANDS))
        for heading, names in _SECTIONS.items():
            rows = [
                (name.ljust(width), self.commands[name].get_short_help_str(formatter.width))
                for name in names
            ]
            with formatter.section(heading):
                formatter.write_dl(rows)


app = typer.Typer(
    name="tokmend",
    cls=_SectionedGroup,
    help="Find and repair defects in the tokenizers of Hugging Face Hub repos.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

for name in _COMMANDS:
    command = getattr(importlib.import_module(f"tokmend.cli.commands.{name}"), name)
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=name)
    else:
        app.command(name)(command)


def _print_version(asked: bool) -> None:
    if asked:
        from tokmend import __version__

        print(f"tokmend {__version__}")
        raise typer.Exit


@app.callback()
def _global_options(
    context: typer.Context,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    importlib.import_module("tokmend.api")  # It refuses an unsupported platform.
    context.call_on_close(partial(on_command_line.reset, on_command_line.set(True)))
    context.with_resource(stderr_logs())


def main() -> None:
    # With the usual threshold, collections take a fifth of the start-up. With a much higher one,
    # a long scan never reaches it and keeps its garbage.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)  # A collection at exit is in vain.
    _keep_only(sys.argv[1:2])
    for stream in (sys.stdout, sys.stderr):
        # A token that the terminal's encoding lacks is spelt out instead of raising.
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except Exception as error:
        if os.environ.get("TOKMEND_DEBUG"):
            raise
        print(f"error: {_describe(error)}", file=sys.stderr)
        sys.exit(Exit.FATAL)


def _keep_only(typed: list[str]) -> None:
    """Typer builds the options of every command, though only one is run."""
    if typed and typed[0] in _COMMANDS:
        app.registered_commands = [
            command for command in app.registered_commands if command.name in typed
        ]
        app.registered_groups = [group for group in app.registered_groups if group.name in typed]


def _describe(error: Exception) -> str:
    message = "\n".join(map(printable, str(error).split("\n")))
    if isinstance(error, TokmendError | OSError):
        return message
    return f"a bug in tokmend ({type(error).__name__}: {message}). TOKMEND_DEBUG=1 shows where."
