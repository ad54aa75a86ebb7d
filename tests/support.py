"""Helpers that tests of several layers share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
# One small repo for each founding defect; expected.json has the right ids.
FOUNDING = DATA / "founding"
BAD_FILES = DATA / "bad-files"
# Real tokenizers of other projects, which may not be copied into this one.
SHARED = ROOT.parent / "shared"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared folder is absent")


def tokmend(*arguments, env=None, stdin=None, cwd=None):
    """Run the real command."""
    return subprocess.run(
        [sys.executable, "-m", "tokmend", *map(str, arguments)],
        input=stdin,
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        cwd=cwd,
        check=False,
    )


def read_tree(directory):
    """The bytes of every file below a directory, by relative path."""
    files = sorted(path for path in Path(directory).rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}


def write_tree(directory, files):
    for name, content in files.items():
        path = Path(directory) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(directory)
