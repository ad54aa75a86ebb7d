"""Tell a damaged environment from a whole one, so that its faults are never blamed on a repo."""

import csv
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.loaders import Version, parse_version
from tokmend.core.snapshots import NotCheckedError

# Names the packages that an environment was built with. Environments of 0.2.0 lack it.
_INVENTORY = "inventory.txt"
# Left by a worker that found damage, so that the next command installs the environment again.
_DAMAGE_NOTE = "damaged.txt"
_TOP_LEVEL_NAME = re.compile(r"^(?!__pycache__)\w[^/,\n]*", re.M)
_OWN_TOKENIZERS = (0, 22, 2), (1,)


def packages_in(environment: Path) -> dict[str, Version | None]:
    names = (folder.stem.partition("-") for folder in _metadata_folders(environment))
    return {name.lower().replace("_", "-"): parse_version(version) for name, _, version in names}


def write_inventory(environment: Path) -> None:
    (environment / _INVENTORY).write_text("\n".join(sorted(packages_in(environment))))


def lost_package(environment: Path, expected: Iterable[str] = ()) -> str | None:
    """Say which package is gone, if one is. This is quick enough for every command.

    `expected` stands in for the inventory where there is none.
    """
    with suppress(OSError):
        return (environment / _DAMAGE_NOTE).read_text() or "it is damaged"
    with suppress(OSError):
        expected = (environment / _INVENTORY).read_text().split()
    if lost := set(expected) - packages_in(environment).keys():
        return f"the package {min(lost)} is missing"
    for folder in _metadata_folders(environment):
        if not (folder / "RECORD").exists():
            return f"the package {folder.stem} is incomplete"
        for name in _top_level_names(folder):
            if not (folder.parent / name).exists():
                return f"the package {name} is missing"
    return None


def damaged_file(environment: Path) -> str | None:
    """Say which installed file is gone or has another size, if one does. It takes about 0.1 s."""
    for folder in _metadata_folders(environment):
        rows = (row for row in csv.reader(_record(folder).splitlines()) if len(row) == 3)
        for name, _, size in rows:
            # Scripts and compiled files are never needed, and the list cannot hold its own size.
            if not size or name.startswith("../") or name.endswith((".pyc", "/RECORD")):
                continue
            try:
                if str(os.stat(f"{folder.parent}/{name}").st_size) != size:  # noqa: PTH116
                    return f"{name} has been changed"
            except OSError:
                return f"{name} is missing"
    return None


def note_damage(environment: Path, damage: str) -> None:
    with suppress(OSError):
        (environment / _DAMAGE_NOTE).write_text(damage)


def require_whole(environment: Path, *, every_file: bool) -> None:
    """Raise NotCheckedError if the environment is damaged."""
    if damage := lost_package(environment) or (every_file and damaged_file(environment)):
        note_damage(environment, damage)
        raise NotCheckedError(
            Status.ERROR,
            f"the loader in {environment} is damaged ({damage}); the next run installs it again",
        )


def require_own_libraries() -> None:
    """Raise TokmendError if tokmend's own tokenizers would refuse sound files."""
    try:
        found = metadata.version("tokenizers")
    except metadata.PackageNotFoundError:
        found = "none"
    oldest, too_new = _OWN_TOKENIZERS
    if not oldest <= (parse_version(found) or ()) < too_new:
        wanted = f"tokenizers>={'.'.join(map(str, oldest))},<{too_new[0]}"
        raise TokmendError(
            f"tokmend needs {wanted}, and its environment has {found}. "
            "Install that, or give tokmend an environment of its own."
        )


def _metadata_folders(environment: Path) -> Iterable[Path]:
    return environment.glob("lib/*/*/*.dist-info")


@cache
def _top_level_names(folder: Path) -> set[str]:
    """A package's list of files never changes, and this is asked after every failure to load."""
    return set(_TOP_LEVEL_NAME.findall(_record(folder)))


def _record(folder: Path) -> str:
    """Read the list of a package's files."""
    with suppress(OSError):
        return (folder / "RECORD").read_text(encoding="utf-8", errors="replace")
    return ""
