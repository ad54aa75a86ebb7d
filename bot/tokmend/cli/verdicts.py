"""Turn flags into choices, and results into exit codes."""

from collections.abc import Iterable, Sequence

from tokmend.cli.options import Exit
from tokmend.core.errors import unknown_name
from tokmend.core.findings import Finding, Severity, Status, reaches


def choose(flag: str, typed: str, choices: Sequence[str]) -> str:
    if (choice := typed.strip().lower()) not in choices:
        raise unknown_name(f"{flag} value", typed, choices, f"Use {', '.join(choices)}.")
    return choice


def threshold(typed: str | None, default: Severity) -> Severity:
    return default if typed is None else Severity(choose("--fail-on", typed, list(Severity)))


def exit_code(status: Status, findings: Iterable[Finding], fail_on: Severity) -> Exit:
    if not status.is_verdict:
        return Exit.NOT_CHECKED
    return Exit.FINDINGS if reaches(findings, fail_on) else Exit.FINE
