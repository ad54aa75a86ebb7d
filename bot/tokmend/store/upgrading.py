"""Bring a database's schema up to date. Alembic is imported only when there is work for it."""

import importlib
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, Engine, MetaData, inspect

from tokmend.core.errors import TokmendError
from tokmend.store.schema import metadata

VERSION_TABLE = "tokmend_version"

# Alembic keeps the running migration in module globals.
_ALEMBIC_LOCK = threading.Lock()


def migrations_folder() -> Path:
    """Inside the package when installed from a wheel, at the root in a checkout."""
    here = Path(__file__).parent
    return (
        packaged if (packaged := here / "migrations").is_dir() else here.parents[2] / "migrations"
    )


def known_revisions() -> list[str]:
    """List the migrations' ids, the oldest first. A file is named NNNN_subject.py."""
    return sorted(path.name[:4] for path in migrations_folder().glob("versions/[0-9]*.py"))


def declared_schema() -> MetaData:
    """Return every table: those of schema.py, and those that the `*_tables` modules add."""
    for path in Path(__file__).parent.glob("*_tables.py"):
        importlib.import_module(f"{__package__}.{path.stem}")
    return metadata


def stored_revision(connection: Connection, name: str) -> str | None:
    """Return the schema's revision, or None if it is empty. Refuse a foreign or newer one."""
    tables = inspect(connection).get_table_names()
    if not tables:
        return None
    revision: str | None = None
    if VERSION_TABLE in tables:
        revision = connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
    if revision is None:
        raise TokmendError(
            f"{name} is not a tokmend database: it holds other tables, such as '{tables[0]}'. "
            "Give tokmend a database of its own."
        )
    if revision not in known_revisions():
        raise TokmendError(
            f"{name} was written by a newer tokmend (schema {revision}). Upgrade tokmend to use it."
        )
    return revision


def use_write_ahead_log(engine: Engine, wait_seconds: float) -> None:
    """Let readers work during a write. The mode is kept in the file."""
    deadline = time.monotonic() + wait_seconds
    # SQLite does not wait for the lock that this switch takes.
    with closing(engine.raw_connection()) as connection:
        while time.monotonic() < deadline:
            try:
                connection.cursor().execute("PRAGMA journal_mode = WAL").fetchall()
            except sqlite3.Error as error:
                if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
                    time.sleep(0.02)
                    continue
            # Any other failure comes up again, explained, at the first write.
            return


def upgrade(connection: Connection, revision: str = "head") -> None:
    """Migrate within the caller's transaction, so that a failure changes nothing."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(migrations_folder()).replace("%", "%%"))
    with _ALEMBIC_LOCK:
        command.upgrade(config, revision)
