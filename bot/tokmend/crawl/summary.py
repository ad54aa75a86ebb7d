"""What a scan tells its caller."""

from tokmend.core.findings import Severity, TargetResult
from tokmend.core.text import counted, listed, printable
from tokmend.store.scan_counts import ScanSummary


class ScanResult(ScanSummary, frozen=True, kw_only=True):
    # Why a listing failed, the default loaders did not run, or nothing was scanned.
    problems: tuple[str, ...]
    # The first few repos that this run could not check.
    failures: tuple[TargetResult, ...]
    # Repos that were still waiting when the scan was stopped.
    not_reached: int
    # Whether a listing failed or was cut short.
    unlisted: bool
    requests: int
    downloads: int
    downloaded_bytes: int
    seconds: float

    @property
    def covered(self) -> bool:
        """Whether every target got a verdict."""
        return self.complete and not self.problems and not self.not_checked

    def reaches(self, threshold: Severity) -> bool:
        return any(n for severity, n in self.severities.items() if severity >= threshold)

    def __str__(self) -> str:
        statuses = ", ".join(f"{n:,} {status}" for status, n in self.statuses.items() if n)
        unchanged = f" ({self.unchanged:,} unchanged)" if self.unchanged else ""
        lines = [f"Scan {self.scan_id}: {counted(self.repos, 'repo')}{unchanged}."]
        if statuses:
            lines.append(f"Repos: {statuses}.")
        if self.repos > self.not_checked or any(self.severities.values()):
            severities = ", ".join(counted(n, str(name)) for name, n in self.severities.items())
            lines.append(f"Findings: {severities} ({self._changes()}).")
        lines.append(
            f"Took {self.seconds:.1f} s and {counted(self.requests, 'request')}, with "
            f"{counted(self.downloads, 'download')} ({self.downloaded_bytes / 2**20:,.1f} MB)."
        )
        return "\n".join([*self._shortfall(), *lines])

    def _shortfall(self) -> list[str]:
        count = self.not_checked + self.not_reached
        parts = [counted(count, "repo")] if count else []
        if self.unlisted:
            parts.append("the repos that were not listed")
        return [f"Not checked: {listed(parts)}."] if parts else []

    def _changes(self) -> str:
        change = f"{self.new:,} new, {self.resolved:,} resolved"
        returned = f", {self.returned:,} returned" if self.returned else ""
        accepted = f"; {self.accepted:,} accepted, not counted" if self.accepted else ""
        stale = f"; {self.unconfirmed:,} of an earlier commit, whose rules did not run"
        start = "first scan" if self.is_first else change
        return start + returned + accepted + (stale if self.unconfirmed else "")

    def gaps(self) -> list[str]:
        """Say what was not checked, and why."""
        # An outage is said once, not for each repo.
        own = (f for f in self.failures if not (f.reason or "").endswith(self.problems))
        failures = sorted(own, key=lambda failure: failure.target)
        lines = [*self.problems, *(f"{f.target}: {f.status}: {f.reason}" for f in failures)]
        if (more := self.not_checked - len(failures)) > 0:
            repos = counted(more, "more repo" if failures else "repo")
            lines.append(f"{repos} could not be checked; the report lists them.")
        if not self.complete:
            lines.append("The scan is unfinished. The same command resumes it.")
        return list(map(printable, lines))
