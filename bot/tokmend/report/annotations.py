"""Workflow commands, which GitHub Actions shows as annotations."""

from collections.abc import Iterator, Sequence

from tokmend.core.findings import Severity, TargetResult
from tokmend.core.text import printable
from tokmend.report.check_paths import portable_path
from tokmend.report.check_text import plain_details, skip_lines

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}


def annotations(results: Sequence[TargetResult]) -> str:
    return "\n".join(line for result in results for line in _lines(result))


def _lines(result: TargetResult) -> Iterator[str]:
    if not result.status.is_verdict:
        reason = printable(f"{result.target}: not checked ({result.status}): {result.reason}")
        yield f"::error title=tokmend::{_data(reason)}"
    yield from (f"::warning title=tokmend::{_data(line)}" for line in skip_lines(result))
    for finding in result.findings:
        properties = {
            "file": printable(portable_path(result.target, finding.file)),
            "line": finding.line,
            "col": finding.column,
            "title": f"tokmend ({finding.rule})",
        }
        listed = ",".join(f"{k}={_property(str(v))}" for k, v in properties.items() if v)
        message = _data("\n".join(plain_details(finding)))
        yield f"::{_COMMANDS[finding.severity]} {listed}::{message}"


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
