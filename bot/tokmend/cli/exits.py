"""Turn results into exit codes."""

from collections.abc import Iterable

from tokmend.cli.options import Exit
from tokmend.core.arguments import choose
from tokmend.core.findings import Finding, Severity, Status, reaches


def threshold(typed: str | None, default: Severity) -> Severity:
    return default if typed is None else choose("--fail-on value", typed, Severity)


def exit_code(status: Status, findings: Iterable[Finding], fail_on: Severity) -> Exit:
    if not status.is_verdict:
        return Exit.NOT_CHECKED
    return Exit.FINDINGS if reaches(findings, fail_on) else Exit.FINE
