"""Lay out a local target as it was at a git revision."""

import hashlib
import os
import posixpath
import re
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

from tokmend.core import folders
from tokmend.core.containers import is_model_file
from tokmend.core.findings import Status
from tokmend.core.lfs import MAX_POINTER_BYTES, parse_pointer
from tokmend.core.neighbours import PIPELINE_INDEX, SENTENCE_MODULES
from tokmend.core.snapshots import NotCheckedError
from tokmend.core.text import printable
from tokmend.core.weight_files import is_weights
from tokmend.tokenizer.layout import is_tokenizer_file, plan_folders

# A hook inherits these from the git that runs it. They would override the folder that we name.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")
_CONTEXT_FILES = ("README.md", SENTENCE_MODULES, posixpath.basename(PIPELINE_INDEX))
_PARENT_SUFFIX = re.compile(r"(\^1?|~1?)$")
_SYMLINK, _SUBMODULE = "120000", "160000"


class _Entry(NamedTuple):
    mode: str
    blob: str
    size: int


class GitRepository:
    """The repository that holds a folder or a file. Failures raise NotCheckedError."""

    def __init__(self, target: Path) -> None:
        self._top = target if target.is_dir() else target.parent
        top, prefix = self._text("rev-parse", "--show-toplevel", "--show-prefix").split("\n")[:2]
        self._top = Path(top)
        # Relative to the top of the working tree.
        self._directory = prefix.rstrip("/")
        self._file = None if target.is_dir() else prefix + target.name

    def commit(self, revision: str) -> str | None:
        """Resolve a revision. Returns None for the emptiness before a first commit."""
        if found := self._resolve(revision):
            return found
        # CI systems name the commit before a branch's first push with zeros.
        if re.fullmatch("0{40,64}", revision):
            return None
        child = _PARENT_SUFFIX.sub("", revision)
        if child == "HEAD" and not self._resolve(child):
            return None
        is_shallow = self._text("rev-parse", "--is-shallow-repository").strip() == "true"
        if child != revision and self._resolve(child) and not is_shallow:
            return None
        advice = "; the clone is shallow, so fetch more of its history" if is_shallow else ""
        reason = f"git knows no commit {printable(revision)}{advice}"
        raise NotCheckedError(Status.NOT_FOUND, reason)

    def left_out(self) -> Callable[[str], bool]:
        """Return a test of whether a commit would lack a file, given its path within the target.

        It lacks what git ignores, and under pre-commit also what has not been added.
        """
        ignored = () if os.environ.get("PRE_COMMIT") else ("--ignored", "--exclude-standard")
        listed = self._paths("ls-files", "--others", "--directory", "-z", *ignored)
        folders_out = tuple(path for path in listed if path.endswith("/"))
        # Whoever names a target that is outside git wants it checked.
        if self._file or f"{self._directory}/".startswith(folders_out):
            return lambda path: False

        def is_left_out(path: str) -> bool:
            from_top = posixpath.join(self._directory, path)
            return from_top in listed or from_top.startswith(folders_out)

        return is_left_out

    def changed_since(self, commit: str | None) -> set[str]:
        """List the tracked files that were added, edited or deleted; without a commit, all."""
        if commit is None:
            return self._paths("ls-files", "-z")
        return self._paths("diff", "--name-only", "--no-renames", "-z", commit, "--")

    def lay_out(self, commit: str, scratch: Path) -> Path:
        """Rebuild under `scratch` what a check reads, and return the target's path there.

        Unchanged files become links to the working tree, so weights are never copied.
        """
        entries = self._entries(commit)
        changed = self.changed_since(commit)
        for path in self._relevant(entries):
            source, copy = self._behind_link(path, entries), scratch / path
            copy.parent.mkdir(parents=True, exist_ok=True)
            if source not in changed and (self._top / source).exists():
                copy.symlink_to(self._top / source)
            elif entries[source].mode not in (_SYMLINK, _SUBMODULE):
                self._restore(source, entries[source], copy, is_read=self._is_read(path))
        if not any(map(is_weights, entries)):
            self._link_untracked_weights(scratch)
        return scratch / (self._file or self._directory)

    def _relevant(self, entries: dict[str, _Entry]) -> list[str]:
        """List the target's tokenizers, their weights, and the configs that they borrow."""
        around = posixpath.dirname(self._directory)
        near = [path for path in entries if not around or path.startswith(f"{around}/")]
        directories = {plan.prefix for plan in plan_folders(near)}
        return [
            path
            for path in filter(folders.is_plain_path, near)
            if posixpath.dirname(path) in directories
            or self._is_read(path)
            or is_weights(path)
            or entries[path].mode in (_SYMLINK, _SUBMODULE)
        ]

    def _is_read(self, path: str) -> bool:
        name = posixpath.basename(path)
        known = is_tokenizer_file(name) or folders.is_template(name)
        return known or is_model_file(name) or name in _CONTEXT_FILES or path == self._file

    def _behind_link(self, path: str, entries: dict[str, _Entry]) -> str:
        """Follow a symbolic link to another tracked file, which may have changed by itself."""
        if entries[path].mode != _SYMLINK:
            return path
        leads_to = self._text("cat-file", "blob", entries[path].blob)
        linked = posixpath.normpath(posixpath.join(posixpath.dirname(path), leads_to))
        return linked if linked in entries else path

    def _restore(self, path: str, entry: _Entry, copy: Path, *, is_read: bool) -> None:
        """Write one file's earlier content. An LFS file that cannot be had stays a pointer."""
        is_small = entry.size <= MAX_POINTER_BYTES
        content = self._run("cat-file", "blob", entry.blob).stdout if is_small else b""
        pointer = parse_pointer(content)
        if is_read and pointer and (local := self._lfs_content(path, *pointer)):
            copy.symlink_to(local)
            return
        if is_read:
            with copy.open("wb") as stream:
                # As in a checkout, Git LFS may download the file here.
                filtered = ("cat-file", "--filters", f"--path={path}", entry.blob)
                if self._run(*filtered, output=stream, check=not pointer).returncode == 0:
                    return
        copy.write_bytes(content)

    def _lfs_content(self, path: str, sha256: str, size: int) -> Path | None:
        """Find an LFS file's content without Git LFS: in its store, or in the working tree."""
        store = self._top / self._text("rev-parse", "--git-common-dir").rstrip("\n") / "lfs"
        for candidate in (store / "objects" / sha256[:2] / sha256[2:4] / sha256, self._top / path):
            if candidate.is_file() and candidate.stat().st_size == size:
                with candidate.open("rb") as stream:
                    if hashlib.file_digest(stream, "sha256").hexdigest() == sha256:
                        return candidate
        return None

    def _link_untracked_weights(self, scratch: Path) -> None:
        """Link the weights that are kept out of git, since they are no part of the change."""
        untracked = self._paths("ls-files", "--others", "-z", "--", self._directory or ".")
        for path in filter(is_weights, untracked):
            if not (is_model_file(path) or os.path.lexists(scratch / path)):
                (scratch / path).parent.mkdir(parents=True, exist_ok=True)
                (scratch / path).symlink_to(self._top / path)

    def _entries(self, commit: str) -> dict[str, _Entry]:
        entries = {}
        for line in self._paths("ls-tree", "-r", "-l", "-z", commit):
            facts, _, path = line.partition("\t")
            mode, _, blob, size = facts.split()
            entries[path] = _Entry(mode, blob, int(size) if size.isdecimal() else 0)
        return entries

    def _resolve(self, revision: str) -> str | None:
        asked = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        return self._run(*asked, check=False).stdout.decode().strip() or None

    def _paths(self, *arguments: str) -> set[str]:
        return set(filter(None, self._text(*arguments).split("\0")))

    def _text(self, *arguments: str) -> str:
        return os.fsdecode(self._run(*arguments).stdout)

    def _run(
        self, *arguments: str, output: IO[bytes] | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[bytes]:
        environment = {key: text for key, text in os.environ.items() if key not in _HOOK_VARIABLES}
        environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
        try:
            done = subprocess.run(
                ["git", "--literal-pathspecs", "-C", self._top, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output or subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment,
                check=False,
            )
        except OSError as error:
            raise NotCheckedError(Status.ERROR, f"cannot run git: {error.strerror}") from None
        if check and done.returncode:
            said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise NotCheckedError(Status.ERROR, f"git says: {said.removeprefix('fatal: ')}")
        return done
