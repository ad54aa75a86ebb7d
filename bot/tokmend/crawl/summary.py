"""What a scan tells its caller."""

from tokmend.core.findings import Severity, TargetResult
from tokmend.core.text import counted, printable
from tokmend.store.recording import ScanSummary


class ScanResult(ScanSummary, frozen=True, kw_only=True):
    # Why a listing failed, or why nothing was scanned.
    problems: tuple[str, ...]
    # The first few repos that this run could not check.
    failures: tuple[TargetResult, ...]
    requests: int
    downloads: int
    downloaded_bytes: int
    seconds: float

    @property
    def covered(self) -> bool:
        """Whether every target got a verdict."""
        return self.complete and not self.problems and not self.not_checked

    def reaches(self, threshold: Severity) -> bool:
        return any(n for severity, n in self.severities.items() if severity.rank >= threshold.rank)


def describe(result: ScanResult) -> str:
    statuses = ", ".join(f"{n:,} {status}" for status, n in result.statuses.items() if n)
    unchanged = f" ({result.unchanged:,} unchanged)" if result.unchanged else ""
    lines = [f"Scan {result.scan_id}: {counted(result.repos, 'repo')}{unchanged}."]
    if statuses:
        severities = ", ".join(counted(n, str(name)) for name, n in result.severities.items())
        lines += [
            f"Repos: {statuses}.",
            f"Findings: {severities} ({result.new:,} new, {result.resolved:,} resolved).",
        ]
    lines.append(
        f"Took {result.seconds:.1f} s and {counted(result.requests, 'request')}, with "
        f"{counted(result.downloads, 'download')} ({result.downloaded_bytes / 2**20:,.1f} MB)."
    )
    return "\n".join(lines)


def describe_gaps(result: ScanResult) -> list[str]:
    """What was not checked, and why."""
    failures = sorted(result.failures, key=lambda failure: failure.target)
    lines = [*result.problems, *(f"{f.target}: {f.status}: {f.reason}" for f in failures)]
    if (more := result.not_checked - len(failures)) > 0:
        lines.append(f"{counted(more, 'more repo')} could not be checked; the report lists them.")
    if not result.complete:
        lines.append("The scan is unfinished. The same command resumes it.")
    return list(map(printable, lines))
