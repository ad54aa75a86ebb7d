"""The errors that reach users."""

from collections.abc import Iterable
from difflib import get_close_matches


class TokmendError(Exception):
    """Wrong use or a fatal condition. The message names the cause and needs no traceback."""


class RefusedError(TokmendError):
    """A change cannot be made or proved, so nothing was written."""


def unknown_name(kind: str, name: str, known: Iterable[str], hint: str = "") -> TokmendError:
    """Build the error for a misspelt name, with the closest known one."""
    close = get_close_matches(name.lower().replace("_", "-"), list(known), n=1, cutoff=0.6)
    advice = f"Did you mean '{close[0]}'?" if close else hint
    return TokmendError(f"unknown {kind} '{name}'. {advice}".strip())
