"""Check a caller's arguments, and name them as that caller does."""

from collections.abc import Iterable
from contextvars import ContextVar
from os import PathLike
from typing import TypeVar

from tokmend.core.errors import unknown_name

Choice = TypeVar("Choice", bound=str)
StrPath = str | PathLike[str]

# The command line sets this while a command runs.
on_command_line = ContextVar("on_command_line", default=False)

# The flags that are not simply their keyword with hyphens.
_FLAGS = {
    "dry_run": "diff",
    "params": "param",
    "runtimes": "runtime",
    "tags": "tag",
    "unsafe_rules": "unsafe-rule",
    "whole_hub": "all",
}


def option(keyword: str, value: str | None = None) -> str:
    """Name an argument in a message: `--fail-on note` in a command, `fail_on='note'` in Python."""
    if not on_command_line.get():
        return f"`{keyword}`" if value is None else f"{keyword}={value!r}"
    flag = "--" + _FLAGS.get(keyword, keyword.replace("_", "-"))
    return flag if value is None else f"{flag} {value}"


def choose(kind: str, typed: str, choices: Iterable[Choice]) -> Choice:
    """Return the choice that was typed, in any letter case, or raise an error that lists them."""
    known = {str(choice): choice for choice in choices}
    if (name := str(typed).strip().lower()) not in known:
        raise unknown_name(kind, str(typed), known, f"Use {', '.join(known)}.")
    return known[name]


def as_list(names: Iterable[str] | None) -> list[str]:
    """Take a lone name as a list of one."""
    return [names] if isinstance(names, str) else list(() if names is None else names)
