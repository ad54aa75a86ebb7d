"""Where a change to a target goes: into its files, a copy or a pull request, or nowhere."""

from dataclasses import dataclass
from os import fspath
from pathlib import Path

from tokmend.core.arguments import StrPath, option
from tokmend.core.errors import TokmendError
from tokmend.core.patches import Patch
from tokmend.core.snapshots import Snapshot
from tokmend.core.targets import HubTarget, parse_target
from tokmend.targets.saving import original_files, require_destination, save


@dataclass(frozen=True)
class Destination:
    output: StrPath | None
    dry_run: bool
    pr: bool
    submit: bool

    def require_sense(self, target: StrPath) -> None:
        """Refuse options that contradict each other or the target."""
        submit, pr = option("submit"), option("pr")
        if self.submit and not self.pr:
            raise TokmendError(f"{submit} opens a pull request, so it needs {pr}")
        if self.submit and self.dry_run:
            raise TokmendError(f"{option('dry_run')} writes nothing, so it cannot go with {submit}")
        if self.pr and self.output is not None:
            raise TokmendError(f"choose one of {pr} and {option('output')}")
        if self.pr and not isinstance(parse_target(target), HubTarget):
            raise TokmendError(f"{pr} needs a Hub repo, and {fspath(target)} is on this machine")

    def require_writable(self, snapshot: Snapshot) -> None:
        """Call this before the work, so that wrong use fails at once."""
        if not (self.dry_run or self.pr):
            require_destination(snapshot, self._path)

    def write(self, snapshot: Snapshot, patch: Patch) -> tuple[str, ...]:
        """Returns the paths that were written."""
        return () if self.dry_run or self.pr else save(snapshot, patch.files, self._path)

    @property
    def _path(self) -> Path | None:
        return None if self.output is None else Path(self.output)


def before_and_after(snapshot: Snapshot, patch: Patch) -> dict[str, tuple[bytes | None, bytes]]:
    originals = original_files(snapshot)
    return {
        name: (originals[name].read_bytes() if name in originals else None, content)
        for name, content in sorted(patch.files.items())
    }
