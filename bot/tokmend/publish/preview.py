"""Review once, apply to many: repos that get the same patch are shown together."""

import hashlib
from pathlib import Path

import msgspec

from tokmend.core.patches import Patch
from tokmend.core.snapshots import Snapshot
from tokmend.publish.description import describe, title_of
from tokmend.publish.events import PatchGroup
from tokmend.publish.policy import Hold
from tokmend.store.pull_records import owner_of
from tokmend.targets.writing import write_files


class Preview:
    """Given a `folder`, it writes each group's files, text and list of repos there."""

    def __init__(self, folder: Path | None = None) -> None:
        self.groups: dict[str, PatchGroup] = {}
        # The owner of each pull request that would be opened now.
        self.owners: list[str] = []
        self._folder = folder

    def add(self, snapshot: Snapshot, patch: Patch, later: Hold | None) -> None:
        repo, text = snapshot.repo or "", describe(patch)
        originals = {
            folder.path_of(name): file
            for folder in snapshot.folders
            for name, file in folder.files.items()
            if folder.path_of(name) in patch.files
        }
        before = {path: file.content_id for path, file in originals.items()}
        whole = msgspec.msgpack.encode((before, patch.files, text), order="sorted")
        name = hashlib.sha256(whole).hexdigest()[:12]
        group = self.groups.setdefault(name, PatchGroup(name, title_of(patch), text))
        group.repos[repo] = later.reason if later else None
        if later is None:
            self.owners.append(owner_of(repo))
        if self._folder is None:
            return
        files = {"repos.txt": "".join(f"{each}\n" for each in group.repos).encode()}
        if len(group.repos) == 1:
            files["pull-request.md"] = f"# {group.title}\n\n{text}\n".encode()
            files |= {f"after/{path}": content for path, content in patch.files.items()}
            files |= {f"before/{p}": Path(file.path).read_bytes() for p, file in originals.items()}
        write_files(self._folder / name, files)
