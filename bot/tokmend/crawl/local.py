"""Find the tokenizers in a local folder tree, or around one file."""

import os
import posixpath
from collections.abc import Iterator
from pathlib import Path

from tokmend.core import folders
from tokmend.core.findings import Status
from tokmend.core.folders import FileRef, Folder, FolderPlan, plan_folders
from tokmend.core.limits import oversize_reason
from tokmend.core.snapshots import NotCheckedError, Snapshot

# Besides hidden folders, which hold version control, environments and the Hub cache's markers.
_NEVER_SEARCHED = frozenset({"node_modules", "site-packages", "__pycache__"})


def local_snapshot(path: Path) -> Snapshot:
    try:
        if path.is_dir():
            plans = plan_folders(_walk(path))
            return Snapshot(folders=tuple(_folder(path, p) for p in plans), root=str(path))
        path.stat()
        return _file_snapshot(path)
    except FileNotFoundError as error:
        missing = Path(error.filename)
        if missing.is_symlink():
            raise NotCheckedError(Status.ERROR, f"{missing} is a broken link") from None
        raise NotCheckedError(Status.NOT_FOUND, "there is no such file or folder") from None
    except OSError as error:
        status = Status.DENIED if isinstance(error, PermissionError) else Status.ERROR
        raise NotCheckedError(status, f"cannot read {error.filename}: {error.strerror}") from None


def _file_snapshot(path: Path) -> Snapshot:
    """A file with a known name is read with its neighbours; any other as a tokenizer.json."""
    root, name = path.parent, path.name
    if root.name == folders.NAMED_TEMPLATES_DIR and path.suffix == ".jinja":
        root, name = root.parent, f"{root.name}/{name}"
    if folders.is_tokenizer_file(name):
        templates = (root / folders.NAMED_TEMPLATES_DIR).glob("*")
        near = [each.relative_to(root).as_posix() for each in (*root.iterdir(), *templates)]
        found = tuple(_folder(root, plan) for plan in plan_folders(filter(_is_text, near)))
        return Snapshot(folders=found, root=str(root), only_file=name)
    if not _is_text(str(path)):
        raise NotCheckedError(Status.ERROR, "the path is not valid UTF-8")
    lone = Folder(files=_sized({folders.TOKENIZER: path}), alias=name)
    return Snapshot(folders=(lone,), root=str(root))


def _walk(root: Path) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise error

    for directory, subdirectories, names in os.walk(root, onerror=fail):
        subdirectories[:] = [
            name
            for name in subdirectories
            if not name.startswith(".") and name not in _NEVER_SEARCHED
        ]
        prefix = Path(directory).relative_to(root).as_posix()
        paths = (posixpath.normpath(f"{prefix}/{name}") for name in names)
        yield from filter(_is_text, paths)


def _is_text(path: str) -> bool:
    return not any("\ud800" <= char <= "\udfff" for char in path)


def _folder(root: Path, plan: FolderPlan) -> Folder:
    files = _sized({name: root / plan.prefix / name for name in plan.wanted})
    return Folder(prefix=plan.prefix, files=files, others=plan.others)


def _sized(paths: dict[str, Path]) -> dict[str, FileRef]:
    files = {name: FileRef(str(p.absolute()), p.stat().st_size) for name, p in paths.items()}
    for path in paths.values():
        if not path.is_file():
            raise NotCheckedError(Status.ERROR, f"{path} is not a regular file")
    if reason := oversize_reason({str(paths[name]): file.size for name, file in files.items()}):
        raise NotCheckedError(Status.TOO_LARGE, reason)
    return files
