"""The report files of a scheduled run."""

import os
from pathlib import Path

from tokmend.core.errors import TokmendError
from tokmend.report.render import EXTENSIONS, render_report
from tokmend.settings import Settings
from tokmend.store.database import Store
from tokmend.targets.writing import write_output


def report_files(settings: Settings, database: Store) -> dict[Path, str]:
    """Return each report's format, and fail now if its file cannot be written."""
    stored = Path(database.name) if database.is_sqlite else None
    if settings.run.report is not None:
        paths = list(map(settings.path, settings.run.report))
    else:
        paths = [stored.with_name(f"{stored.stem}-report.html")] if stored else []
    for path in paths:
        if path.suffix.lower() not in EXTENSIONS:
            raise TokmendError(f"the report {path} must end in one of {', '.join(EXTENSIONS)}")
        if path.is_dir() or database.is_at(path):
            kind = "a folder" if path.is_dir() else "the database"
            raise TokmendError(f"the report {path} is {kind}; give it another name")
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise TokmendError(f"cannot write the report {path}: {folder} is not a writable folder")
    return {path: EXTENSIONS[path.suffix.lower()] for path in paths}


def save_report(settings: Settings, database: Store, path: Path, format: str) -> None:
    write_output(path, render_report(database, format, teams=settings.teams).encode())
