"""Where a finding's file is, seen from the current directory."""

import os
from pathlib import Path


def finding_path(target: str, file: str) -> str:
    """Return a path that an editor can open, when the target is local."""
    if os.path.isfile(target):  # noqa: PTH113
        return target if target.endswith(file) else str(Path(target).parent / file)
    return file if target in (".", "./") else f"{target.rstrip('/')}/{file}"


def portable_path(target: str, file: str) -> str:
    """Return a path for CI: relative where it can be, however the target was typed."""
    if not os.path.lexists(target):
        return finding_path(target, file)
    path = Path(os.path.normpath(Path(finding_path(target, file)).absolute()))
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()
