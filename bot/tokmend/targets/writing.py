"""Write several files so that all of them change or none, and write a command's output.

A write lists its files in a journal, stages each new content beside its file, and commits by
renaming the journal. After a crash, `recover` drops a write that was not committed and finishes
one that was. It only ever moves a staged file onto its neighbour, so a journal that came with a
stranger's repo can do no harm.
"""

import fcntl
import hashlib
import os
import re
import stat
import sys
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

import msgspec

from tokmend.core.arguments import StrPath
from tokmend.core.errors import TokmendError
from tokmend.core.folders import is_plain_path
from tokmend.core.limits import MAX_FILE_BYTES, MB
from tokmend.processes.signals import deferred_signals
from tokmend.targets.overwriting import require_outside_hub_cache, require_report_may_replace

STDOUT = "-"
LEFTOVERS = ".tokmend-*"

# A large file comes in chunks.
Content = bytes | Iterable[bytes]

_STDOUT_NAMES = (STDOUT, "/dev/stdout")
_LEFTOVER = re.compile(r"(\.tokmend-[0-9a-f]{16})\.\w+")


class _Write:
    """The files of one write: its journal in `root`, and a new and an old one beside each path."""

    def __init__(self, root: Path, name: str, digests: Mapping[str, str | None]) -> None:
        self.root, self.name = root, name
        self.staging, self.committed = root / f"{name}.staging", root / f"{name}.committed"
        # What each path held when the write began.
        self.digests = {root / path: digest for path, digest in digests.items()}

    def beside(self, path: Path, kind: str) -> Path:
        return path.with_name(f"{self.name}.{kind}{_hash(os.fsencode(path.name))}")

    def finish(self) -> None:
        for path, digest in self.digests.items():
            new, old = self.beside(path, "new"), self.beside(path, "old")
            if not os.path.lexists(new):
                continue
            if _digest(path) not in (digest, None):
                raise TokmendError(
                    f"{path} was saved after an interrupted write, which would have replaced it "
                    f"with {new.name}. Delete the one that you do not want, and run this again."
                )
            # A lone file is replaced in one step, so that readers never miss it.
            if os.path.lexists(path) and len(self.digests) > 1:
                path.rename(old)
            new.replace(path)
        _sync_folders(self.digests)

    def undo(self) -> None:
        """Go back to the staged state, from which a crash still finishes the write."""
        for path, digest in self.digests.items():
            new, old = self.beside(path, "new"), self.beside(path, "old")
            if not os.path.lexists(new) and (digest is None or os.path.lexists(old)):
                path.rename(new)
            if os.path.lexists(old):
                old.rename(path)
        self.committed.rename(self.staging)

    def abandon(self) -> None:
        """Remove what was staged, unless the next command has a committed write to finish."""
        if not self.committed.exists():
            self.clean()

    def clean(self) -> None:
        leftovers = [self.beside(path, kind) for path in self.digests for kind in ("new", "old")]
        for path in filter(os.path.lexists, (*leftovers, self.staging, self.committed)):
            path.unlink()


def write_files(
    root: Path, contents: Mapping[str, Content], before_commit: Callable[[], None] = lambda: None
) -> None:
    """Write all the files, by their paths within `root`, or none.

    Each keeps its mode and owner. A symlink is replaced, never written through. `before_commit`
    may raise to call the write off.
    """
    for folder in {(root / name).parent for name in contents}:
        require_outside_hub_cache(folder)
    path = root
    try:
        with deferred_signals() as raise_if_signalled, ExitStack() as cleanup:
            _make_folder(root, cleanup)
            recover(root.glob(LEFTOVERS))
            digests = {name: _digest(path := root / name) for name in contents}
            write = _Write(root, f".tokmend-{uuid.uuid4().hex[:16]}", digests)
            for name in contents:
                _make_folder((path := root / name).parent, cleanup)
            journal = cleanup.enter_context(write.staging.open("xb", buffering=0))
            cleanup.callback(write.abandon)
            fcntl.flock(journal, fcntl.LOCK_EX)
            journal.write(msgspec.json.encode(digests))
            os.fsync(journal.fileno())
            for name, content in contents.items():
                path = root / name
                _stage(write.beside(path, "new"), content, path, raise_if_signalled)
            _sync_folders(write.digests)
            before_commit()
            raise_if_signalled()
            write.staging.rename(write.committed)
            try:
                _sync_folders([write.committed])
                write.finish()
            except BaseException:
                write.undo()
                raise
            write.clean()
    except OSError as error:
        raise TokmendError(f"cannot write {path}: {error.strerror}") from error


def recover(paths: Iterable[Path]) -> bool:
    """Finish or drop the interrupted writes that left any of these files. False if none did."""
    journals = {
        journal
        for path in paths
        if (match := _LEFTOVER.fullmatch(path.name))
        for folder in path.parent.resolve().joinpath(path.name).parents
        for state in ("staging", "committed")
        if (journal := folder / f"{match[1]}.{state}").is_file()
    }
    for journal in journals:
        with suppress(FileNotFoundError), journal.open("r+b") as stream:
            # This waits for a write that is still under way.
            fcntl.flock(stream, fcntl.LOCK_EX)
            write = _Write(journal.parent, journal.stem, _listed(stream.read(16 * MB)))
            if write.committed.exists():
                write.finish()
            write.clean()
    return bool(journals)


def is_stream(path: Path) -> bool:
    """Whether the path stands for standard output, a pipe or a device."""
    return str(path) in _STDOUT_NAMES or (path.exists() and not path.is_file())


def write_output(path: Path | None, content: Content, inputs: Iterable[StrPath] = ()) -> None:
    """Write a report to what `--output` names: `-` or None for stdout.

    A link, pipe or device stays one. `inputs` are the files that the command has read.
    """
    path = (path or Path(STDOUT)).expanduser()
    if str(path) in _STDOUT_NAMES:
        sys.stdout.flush()
        sys.stdout.buffer.writelines(_chunks(content))
        sys.stdout.buffer.flush()
    elif is_stream(path):
        try:
            with path.open("wb") as stream:
                stream.writelines(_chunks(content))
        except OSError as error:
            raise TokmendError(f"cannot write {path}: {error.strerror}") from error
    else:
        real = Path(os.path.realpath(path))
        require_outside_hub_cache(real.parent)
        require_report_may_replace(path, inputs)
        write_files(real.parent, {real.name: content})


def _chunks(content: Content) -> Iterable[bytes]:
    return [content] if isinstance(content, bytes) else content


def _listed(journal: bytes) -> dict[str, str | None]:
    try:
        digests = msgspec.json.decode(journal, type=dict[str, str | None])
    except msgspec.DecodeError:
        # It was cut short, so nothing had been staged yet.
        return {}
    return {path: digest for path, digest in digests.items() if is_plain_path(path)}


def _make_folder(folder: Path, cleanup: ExitStack) -> None:
    """Make a folder, and have `cleanup` remove it again if it stays empty."""
    for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
        missing.mkdir(exist_ok=True)
        cleanup.callback(_remove_if_empty, missing)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _stage(staged: Path, content: Content, like: Path, between: Callable[[], None]) -> None:
    with staged.open("xb") as stream:
        if like.is_file():
            old = like.stat()
            # Only root can give a file away, while anyone can choose among their own groups.
            for owner in ((-1, old.st_gid), (old.st_uid, -1)):
                with suppress(PermissionError):
                    os.fchown(stream.fileno(), *owner)
            os.fchmod(stream.fileno(), stat.S_IMODE(old.st_mode))
        for chunk in _chunks(content):
            between()
            stream.write(chunk)
        stream.flush()
        os.fsync(stream.fileno())


def _sync_folders(paths: Iterable[Path]) -> None:
    for folder in {path.parent for path in paths}:
        # Some file systems cannot sync a folder.
        with suppress(OSError), ExitStack() as stack:
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
            os.fsync(descriptor)


def _digest(path: Path) -> str | None:
    """Tell a file's content from another. Of a huge file, only the start is read."""
    if not path.is_dir() and not path.is_file():
        return "" if os.path.lexists(path) else None
    with path.open("rb") as stream:
        return _hash(b"".join(_hash(stream.read(MB)).encode() for _ in range(MAX_FILE_BYTES // MB)))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
