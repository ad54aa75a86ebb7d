"""Flags and exit codes that several commands share."""

from enum import IntEnum
from pathlib import Path
from typing import Annotated

import typer


class Exit(IntEnum):
    FINE = 0
    FINDINGS = 1
    FATAL = 2
    NOT_CHECKED = 3


Config = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        envvar="TOKMEND_CONFIG",
        help="Settings file. Default: the nearest tokmend.toml or pyproject.toml.",
    ),
]
Database = Annotated[
    str | None,
    typer.Option(
        "--db",
        metavar="DB",
        envvar="TOKMEND_DB",
        help="A SQLite path or a SQLAlchemy URL. Default: tokmend.db.",
    ),
]
FromFile = Annotated[
    list[str] | None,
    typer.Option("--from-file", metavar="FILE", help="A list of targets, one a line."),
]
Select = Annotated[
    list[str] | None,
    typer.Option("--select", metavar="RULE", help="Only these rules. Repeat, or use commas."),
]
Ignore = Annotated[
    list[str] | None,
    typer.Option("--ignore", metavar="RULE", help="Not these rules. Repeat, or use commas."),
]
Runtimes = Annotated[
    list[str] | None,
    typer.Option(
        "--runtime",
        metavar="SPEC",
        help="A real loader, such as tokenizers==0.19.1, a named set, or none for the static rules "
        "alone. Repeatable. Default: transformers 4 and 5.",
    ),
]
Reference = Annotated[
    str | None,
    typer.Option(
        "--reference",
        metavar="SPEC",
        help="The loader that the model was trained with. By default the files say.",
    ),
]
Against = Annotated[
    str | None,
    typer.Option(
        "--against",
        metavar="OTHER",
        help="Another version: a target, @REVISION (in git or on the Hub) or base.",
    ),
]
Corpus = Annotated[
    Path | None,
    typer.Option(
        "--corpus",
        metavar="FILE",
        help="Your own texts: one a line, or JSON Lines with text or messages.",
    ),
]
Weights = Annotated[
    bool,
    typer.Option("--weights", help="Read the safetensors header and a few embedding rows."),
]
OfferedFixes = Annotated[
    str | None,
    typer.Option("--fixes", metavar="LEVEL", help="Offer safe, recommended or unsafe fixes."),
]
UnsafeRules = Annotated[
    list[str] | None,
    typer.Option("--unsafe-rule", metavar="RULE", help="Also allow this rule's unsafe fix."),
]
FailOn = Annotated[
    str | None,
    typer.Option(
        "--fail-on",
        metavar="SEVERITY",
        help="Exit with 1 on findings of at least: error (the default), warning or note.",
    ),
]
Target = Annotated[
    str, typer.Argument(metavar="TARGET", help="A folder, a file or owner/name[@revision].")
]
TEXT_OR_JSON = ("text", "json")
TextOrJson = Annotated[str, typer.Option("--format", metavar="FORMAT", help="text or json.")]
Diff = Annotated[bool, typer.Option("--diff", help="Show the change; write nothing.")]
ChangedCopy = Annotated[
    Path | None,
    typer.Option("--output", metavar="PATH", help="Write a changed copy here, not in place."),
]
Pr = Annotated[bool, typer.Option("--pr", help="For a Hub repo: preview a pull request.")]
SubmitPr = Annotated[bool, typer.Option("--submit", help="With --pr: open it.")]
