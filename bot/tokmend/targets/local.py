"""Find the tokenizers in a local folder tree, or around one file."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tokmend.core import folders
from tokmend.core.arguments import StrPath
from tokmend.core.encodings import is_utf16
from tokmend.core.findings import Status
from tokmend.core.folders import FileRef, Folder, FolderPlan
from tokmend.core.limits import oversize_reason
from tokmend.core.neighbours import is_borrowed, plan_without_tokenizer, with_neighbours
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.core.targets import parse_target
from tokmend.targets.containers import container_of
from tokmend.targets.writing import LEFTOVERS, recover
from tokmend.tokenizer.layout import are_rivals, is_tokenizer_file, model_files_among, plan_folders

# Besides hidden folders, which hold version control, environments and the Hub cache's markers.
_NEVER_SEARCHED = frozenset({"node_modules", "site-packages", "__pycache__"})
_HEAD = 1024
_TOKENIZER_KEY = re.compile(
    r'\{\s*"(version|truncation|padding|added_tokens|normalizer|pre_tokenizer|decoder|model)"'
)
# A table of tokens and ids, a list of tokens, or the opening of tekken.json.
_OTHER_JSON = re.compile(r'\{\s*"(\\.|[^"])*"\s*:\s*\d+\s*,|\[\s*[\["]|\{\s*"(config|vocab)"')


def local_snapshot(path: Path, excluded: Sequence[str] = ()) -> Snapshot:
    with _reading():
        if path.is_dir():
            return _tree_snapshot(path, excluded)
        recover(path.parent.glob(LEFTOVERS))
        path.stat()
        return _file_snapshot(path)


def may_hold_folders(targets: Iterable[StrPath]) -> bool:
    """Return False if the targets are known to be model files, lone files or nothing at all."""
    for target in map(parse_target, targets):
        if not isinstance(target, Path):
            return True
        with suppress(NotCheckedError):
            snapshot = local_snapshot(target)
            if snapshot.only_file not in snapshot.model_files and any(
                not folder.alias for folder in snapshot.folders
            ):
                return True
    return False


def local_folder(root: Path) -> Folder:
    """Read the tokenizer and the configs at the top of a folder, as another's base."""
    with _reading():
        names = [path.name for path in root.iterdir()]
        plan = next(iter(plan_folders(names)), None) or plan_without_tokenizer(names)
        if plan is None:
            raise NotCheckedError(Status.NO_TOKENIZER, "it has no tokenizer and no config")
        return _folder(root, plan)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NotCheckedError(*_failure(error)) from None


def _failure(error: OSError) -> tuple[Status, str]:
    if not isinstance(error, FileNotFoundError):
        status = Status.DENIED if isinstance(error, PermissionError) else Status.ERROR
        return status, f"cannot read {error.filename}: {error.strerror}"
    if Path(error.filename).is_symlink():
        return Status.ERROR, f"{error.filename} is a broken link"
    return Status.NOT_FOUND, "there is no such file or folder"


def _tree_snapshot(root: Path, excluded: Sequence[str]) -> Snapshot:
    """Find every tokenizer under a folder. A part that cannot be read hides no other."""
    found: list[Folder] = []
    unread: list[tuple[Status, str]] = []
    paths = list(_walk(root, lambda error: unread.append(_failure(error))))
    if recover(root / path for path in paths if "/.tokmend-" in f"/{path}"):
        paths = list(_walk(root, lambda error: None))
    paths = [path for path in paths if not folders.is_in_excluded(path, excluded)]
    for plan in plan_folders(paths):
        try:
            with _reading():
                found.append(_folder(root, plan))
        except NotCheckedError as error:
            unread.append((error.status, str(error)))
    model_files = {}
    for path in model_files_among(paths):
        try:
            model_files[path] = file_ref(root / path)
        except OSError as error:
            unread.append(_failure(error))
    foreign = next(filter(folders.is_unread_format, paths), None)
    return Snapshot(
        folders=tuple(found),
        root=str(root),
        unread=tuple(unread),
        model_files=model_files,
        foreign=foreign,
    )


def _file_snapshot(path: Path) -> Snapshot:
    """Read a model file or a file with a known name with its neighbours, and any other alone."""
    root, name = path.parent, path.name
    if root.name == folders.NAMED_TEMPLATES_DIR and path.suffix == ".jinja":
        root, name = root.parent, f"{root.name}/{name}"
    is_model_file = not is_tokenizer_file(name) and container_of(name, str(path))
    model_files = {name: file_ref(path)} if is_model_file else {}
    if model_files or is_tokenizer_file(name):
        templates = (root / folders.NAMED_TEMPLATES_DIR).glob("*")
        near = [entry.relative_to(root).as_posix() for entry in (*root.iterdir(), *templates)]
        near = [other for other in near if not are_rivals(name, other)]
        found = tuple(_folder(root, plan) for plan in plan_folders(near))
        if folders.unprefixed(name) != name and not any(name in folder.files for folder in found):
            reason = f"{name} is not read, since loaders find another vocabulary beside it"
            raise NotCheckedError(Status.ERROR, reason)
        if found or not folders.is_template(name):
            return Snapshot(folders=found, root=str(root), only_file=name, model_files=model_files)
    lone = Folder(files=_sized({_read_as(name): path}), alias=name)
    if not (folders.is_template(name) or _may_be_tokenizer_json(path)):
        raise NotCheckedError(Status.ERROR, folders.in_unread_format(name))
    return Snapshot(folders=(lone,), root=str(root))


def _read_as(name: str) -> str:
    if not folders.is_template(name):
        return folders.TOKENIZER
    return name if name == folders.CHAT_TEMPLATE_JSON else folders.CHAT_TEMPLATE


def _may_be_tokenizer_json(path: Path) -> bool:
    """Tell by its name or its first bytes whether a file is a tokenizer.json, even a broken one."""
    with path.open("rb") as stream:
        start = stream.read(_HEAD)
    head = start.decode("utf-16" if is_utf16(start) else "utf-8-sig", "replace").lstrip()
    if _TOKENIZER_KEY.match(head):
        return True
    return path.suffix.lower() == ".json" and not _OTHER_JSON.match(head)


def _walk(root: Path, on_error: Callable[[OSError], None]) -> Iterator[str]:
    entered = [root.resolve()]

    def is_searched(folder: Path) -> bool:
        if folder.name.startswith(".") or folder.name in _NEVER_SEARCHED:
            return False
        if not folder.is_symlink():
            return True
        # A link into the tree would repeat a part of it, and one to above it would never end.
        real = folder.resolve()
        if any(real.is_relative_to(seen) or seen.is_relative_to(real) for seen in entered):
            return False
        entered.append(real)
        return True

    for directory, subdirectories, names in os.walk(root, onerror=on_error, followlinks=True):
        subdirectories[:] = [n for n in sorted(subdirectories) if is_searched(Path(directory, n))]
        prefix = Path(directory).relative_to(root).as_posix()
        yield from (posixpath.normpath(f"{prefix}/{name}") for name in names)


def _is_text(path: str) -> bool:
    return not any("\ud800" <= char <= "\udfff" for char in path)


def _folder(root: Path, plan: FolderPlan) -> Folder:
    def path_of(name: str) -> Path:
        path = root / plan.prefix / name
        return Path(os.path.normpath(path.absolute())) if is_borrowed(name) else path

    own_name = Path(os.path.normpath((root / plan.prefix).absolute())).name
    plan = with_neighbours(plan, own_name, lambda name: os.access(path_of(name), os.R_OK))
    files = _sized({name: path_of(name) for name in plan.wanted})
    return Folder(prefix=plan.prefix, files=files, others=tuple(filter(_is_text, plan.others)))


def file_ref(path: Path) -> FileRef:
    seen = path.stat()
    stamp = f"{seen.st_ino} {seen.st_size} {seen.st_mtime_ns} {seen.st_ctime_ns}"
    return FileRef(str(path.absolute()), seen.st_size, stamp=stamp)


def _sized(paths: dict[str, Path]) -> dict[str, FileRef]:
    files = {name: file_ref(path) for name, path in paths.items()}
    for path in paths.values():
        if not _is_text(whole := str(path.absolute())):
            shown = os.fsencode(whole).decode(errors="backslashreplace")
            raise NotCheckedError(Status.ERROR, f"the path {shown} is not UTF-8; rename it")
        if not path.is_file():
            raise NotCheckedError(Status.ERROR, f"{path} is not a regular file")
    if reason := oversize_reason({str(paths[name]): file.size for name, file in files.items()}):
        raise NotCheckedError(Status.TOO_LARGE, reason)
    return files
