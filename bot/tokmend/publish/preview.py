"""Review once, apply to many: repos that get the same patch are shown together."""

import errno
import hashlib
from pathlib import Path

import msgspec

from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.patches import Patch
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.publish.description import describe, title_of
from tokmend.publish.events import PatchGroup
from tokmend.publish.proposals import content_ids
from tokmend.targets.saving import original_files
from tokmend.targets.writing import write_files


class Preview:
    """Given a `folder`, it writes each group's files, text and list of repos there."""

    def __init__(self, folder: Path | None = None) -> None:
        self.groups: dict[str, PatchGroup] = {}
        self._folder = folder

    def add(self, snapshot: Snapshot, patch: Patch, later: str | None = None) -> PatchGroup:
        """Add a repo to its patch's group, whose text is that of the first repo."""
        repo, ids = snapshot.repo or "", content_ids(snapshot)
        before = {path: ids.get(path) for path in patch.files}
        whole = msgspec.msgpack.encode((before, patch.files, describe(patch, "")), order="sorted")
        name = hashlib.sha256(whole).hexdigest()[:12]
        if (group := self.groups.get(name)) is None:
            group = PatchGroup(name, title_of(patch), describe(patch, repo))
            if self._folder:
                _write(self._folder / name, group, snapshot, patch)
            self.groups[name] = group
        group.repos[repo] = later
        return group

    def finish(self) -> None:
        for name, group in self.groups.items() if self._folder else ():
            listed = "".join(f"{repo}\n" for repo in group.repos)
            write_files(Path(self._folder or "", name), {"repos.txt": listed.encode()})


def _write(folder: Path, group: PatchGroup, snapshot: Snapshot, patch: Patch) -> None:
    originals = original_files(snapshot)
    files = {"pull-request.md": f"# {group.title}\n\n{group.description}\n".encode()}
    files |= {f"after/{path}": content for path, content in patch.files.items()}
    files |= {f"before/{p}": originals[p].read_bytes() for p in patch.files if p in originals}
    try:
        write_files(folder, files)
    except TokmendError as error:
        # A name that this file system cannot hold is the repo's, and no reason to stop.
        if getattr(error.__cause__, "errno", None) in (errno.ENAMETOOLONG, errno.EILSEQ):
            raise NotCheckedError(
                Status.ERROR, "a name in its patch is too long to write"
            ) from None
        raise
