"""`tokmend runtimes`."""

import sys
from typing import Annotated

import typer

from tokmend.cli import options
from tokmend.core.arguments import choose
from tokmend.core.errors import TokmendError

runtimes = typer.Typer(
    help="List, install and remove real loaders.", no_args_is_help=True, rich_markup_mode=None
)

Specs = Annotated[
    list[str] | None,
    typer.Argument(metavar="[SPEC]...", help="As for --runtime. Default: the default loaders."),
]


@runtimes.command("list")
def list_(format_: options.TextOrJson = "text") -> None:
    """Show the default loaders and the installed ones."""
    import msgspec

    from tokmend.api.runtimes import list_runtimes
    from tokmend.report.formats import write_rows

    as_json = choose("--format value", format_, options.TEXT_OR_JSON) == "json"
    rows = msgspec.to_builtins(list_runtimes())
    write_rows(rows, list(rows[0]), "json" if as_json else "table", sys.stdout)


@runtimes.command()
def install(specs: Specs = None) -> None:
    """Install loaders ahead of their first use."""
    from tokmend.api.runtimes import install_runtimes

    for runtime in install_runtimes(specs or ()):
        print(f"{runtime.spec} is ready in {runtime.path}.")


@runtimes.command()
def remove(
    specs: Specs = None,
    every: Annotated[bool, typer.Option("--all", help="Remove every installed loader.")] = False,
) -> None:
    """Delete loaders. The next run that needs one installs it again."""
    from tokmend.api.runtimes import remove_runtimes

    if every and specs:
        raise TokmendError("--all removes every loader, so it takes no specs")
    removed = remove_runtimes(specs or (), every=every)
    lines = [f"Removed {runtime.spec}, which took {runtime.megabytes} MB." for runtime in removed]
    print("\n".join(lines) or "There was nothing to remove.")
