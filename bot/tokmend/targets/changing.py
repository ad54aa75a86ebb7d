"""Where a change to a target goes: into its files, a copy or a pull request, or nowhere."""

from collections.abc import Container
from dataclasses import dataclass
from os import fspath
from pathlib import Path

from msgspec.structs import replace

from tokmend.compare.corpus import CorpusRequest, count_changed_texts
from tokmend.core.arguments import StrPath, option
from tokmend.core.corpus import CorpusChange
from tokmend.core.errors import RefusedError, TokmendError
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.core.patches import Patch
from tokmend.core.snapshots import Snapshot
from tokmend.core.targets import HubTarget, parse_target
from tokmend.targets.bases import withhold_confidential
from tokmend.targets.live import Saved
from tokmend.targets.saving import original_files, require_destination, save
from tokmend.targets.session import Session


@dataclass(frozen=True)
class Destination:
    output: StrPath | None
    dry_run: bool
    pr: bool
    submit: bool

    def require_sense(self, target: StrPath) -> None:
        """Refuse options that contradict each other or the target."""
        submit, pr = option("submit"), option("pr")
        if isinstance(target, Saved) and (self.pr or (self.output is None and not self.dry_run)):
            raise TokmendError(
                f"an object is never changed in place: give {option('output')}, and load the "
                f"result from there, or {option('dry_run')} to see the change"
            )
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

    def for_operations(self, snapshot: Snapshot, *, model_files: bool = False) -> Snapshot:
        """Keep the tokenizers that a rename or an edit changes.

        `model_files` allows local model files. For any other edit, they are converted anew.
        """
        self.require_writable(snapshot)
        if not snapshot.folders:
            raise RefusedError("there is no tokenizer here")
        folders = publishable(snapshot).folders
        if model_files and not snapshot.repo:
            contained = {folder.prefix: folder for folder in snapshot.folders if folder.container}
            folders = (*(_unlisting(folder, contained) for folder in folders), *contained.values())
            if snapshot.only_file in snapshot.model_files:
                folders = tuple(folder for folder in folders if folder.prefix == snapshot.only_file)
        if not folders:
            kind = snapshot.folders[0].container
            raise RefusedError(
                f"there are only {kind} files: change their source, and convert it again"
            )
        return replace(snapshot, folders=folders)

    def takes_fixes(self, snapshot: Snapshot, folder: Folder) -> bool:
        """Tell whether a fix to this tokenizer can be written.

        Of a model file on the Hub, only the header was read.
        """
        return not (folder.container and snapshot.repo) or (self.dry_run and not self.pr)

    def write(self, snapshot: Snapshot, patch: Patch) -> tuple[str, ...]:
        """Write the patch, and return the paths that were written."""
        return () if self.dry_run or self.pr else save(snapshot, patch.files, self._path)

    @property
    def _path(self) -> Path | None:
        return None if self.output is None else Path(self.output).expanduser()


def _unlisting(folder: Folder, paths: Container[str]) -> Folder:
    """Take these files off a folder's list of unread ones."""
    unread = (name for name in folder.others if folder.path_of(name) not in paths)
    return replace(folder, others=tuple(unread))


def publishable(snapshot: Snapshot) -> Snapshot:
    """Leave out what a pull request may not use: model files, and bases that its readers lack."""
    folders = (folder for folder in snapshot.folders if not folder.container)
    return replace(snapshot, folders=tuple(map(withhold_confidential, folders)))


async def corpus_changes(
    session: Session, snapshot: Snapshot, patch: Patch, options: LintOptions
) -> tuple[CorpusChange, ...]:
    """Count the user's texts that a patch changes. Call this before the files are written."""
    if not (options.corpus and patch.files):
        return ()
    request = CorpusRequest(options, patch.files)
    jobs = await session.attempt(count_changed_texts, snapshot.folders, request)
    return tuple(change for job in jobs for change in job.result())


def before_and_after(snapshot: Snapshot, patch: Patch) -> dict[str, tuple[bytes | None, bytes]]:
    originals = original_files(snapshot)
    return {
        name: (originals[name].read_bytes() if name in originals else None, content)
        for name, content in sorted(patch.files.items())
    }
