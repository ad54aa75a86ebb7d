"""Give model files an edited tokenizer, and keep the rest of their bytes."""

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from tokmend.core.arguments import option
from tokmend.core.errors import RefusedError
from tokmend.core.limits import MB
from tokmend.core.snapshots import Snapshot
from tokmend.targets.containers import CONTAINERS
from tokmend.targets.writing import Content

_HASH_NAME = re.compile(r"(sha256[-:])?[0-9a-f]{64}")


def repacked_files(
    snapshot: Snapshot, changed: Mapping[str, bytes], destination: Path
) -> dict[str, Content]:
    """Return the new content of each model file whose extract was changed, by its path.

    Raises RefusedError unless the disk has room for all of them beside the old ones.
    """
    contents: dict[str, Content] = {}
    needed = 0
    for folder in snapshot.folders:
        if not folder.container or folder.prefix not in changed:
            continue
        if snapshot.root is None:
            raise RefusedError(
                f"{folder.prefix} is on the Hub, where tokmend reads only its header. "
                "Download it, and fix the copy."
            )
        kind = next(kind for kind in CONTAINERS if kind.name == folder.container)
        for path in (folder.prefix, *folder.copies):
            file = snapshot.model_files[path]
            if _HASH_NAME.fullmatch(Path(path).name) and destination == Path(snapshot.root):
                raise RefusedError(
                    f"{file.path} is named by its hash, which a fix would change. "
                    f"Use {option('output')} to save a changed copy."
                )
            contents[path] = kind.repacked(Path(file.path), changed[folder.prefix])
            needed += file.size + len(changed[folder.prefix])
    if contents:
        _require_room(destination, needed)
    return contents


def _require_room(destination: Path, needed: int) -> None:
    folder = next(path for path in (destination, *destination.absolute().parents) if path.exists())
    if (free := shutil.disk_usage(folder).free) < needed:
        raise RefusedError(
            f"writing the file beside the old one needs {needed / MB:,.0f} MB, and {folder} has "
            f"{free / MB:,.0f} MB free. Make room, or use {option('output')} on another disk."
        )
