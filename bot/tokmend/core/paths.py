"""Where tokmend keeps its own files, and how it writes files."""

import os
import stat
import uuid
from collections.abc import Mapping
from pathlib import Path

from tokmend.core.errors import TokmendError


def cache_dir() -> Path:
    """Holds only what can be made again: fetched files, rule results and runtimes."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tokmend"


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write all the files or none. A symlink is replaced, never written through."""
    staged: dict[Path, Path] = {}
    backups: dict[Path, Path | None] = {}
    path = Path()
    try:
        for path, content in contents.items():
            staged[path] = _sibling(path)
            _stage(staged[path], content, like=path)
        for path, temporary in staged.items():
            backups[path] = _keep(path) if len(staged) > 1 else None
            temporary.replace(path)
    except BaseException as error:
        _roll_back(backups, staged)
        if isinstance(error, OSError):
            raise TokmendError(f"cannot write {path}: {error.strerror}") from error
        raise
    finally:
        for leftover in (*staged.values(), *backups.values()):
            if leftover and os.path.lexists(leftover):
                leftover.unlink()


def _sibling(path: Path) -> Path:
    return path.with_name(f".tokmend-{uuid.uuid4().hex}.tmp")


def _stage(temporary: Path, content: bytes, like: Path) -> None:
    temporary.parent.mkdir(parents=True, exist_ok=True)
    with temporary.open("xb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
    if like.is_file():
        temporary.chmod(stat.S_IMODE(like.stat().st_mode))


def _keep(path: Path) -> Path | None:
    """A copy of what is at `path`, to put back if a later file cannot be replaced."""
    if not os.path.lexists(path):
        return None
    backup = _sibling(path)
    if path.is_symlink():
        backup.symlink_to(path.readlink())
    else:
        _stage(backup, path.read_bytes(), like=path)
    return backup


def _roll_back(backups: dict[Path, Path | None], staged: dict[Path, Path]) -> None:
    for path, backup in backups.items():
        if staged[path].exists():
            continue
        if backup:
            backup.replace(path)
        elif len(staged) > 1:
            path.unlink()
