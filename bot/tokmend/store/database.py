"""Open the database, and turn its failures into errors that name the cause."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from sqlalchemy import URL, Connection, Engine, create_engine, event, make_url
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from tokmend.core.arguments import option
from tokmend.core.errors import TokmendError
from tokmend.store import upgrading

LOCK_WAIT_SECONDS = 30.0
# Names tokmend's writer lock among PostgreSQL's advisory locks.
_WRITER_LOCK = int.from_bytes(b"tokmend")
# A mistyped URL must not become the name of a new SQLite file.
_MEANT_AS_URL = re.compile(r"://|^(postgres|sqlite)[\w+]*:|\b(password|dbname)=", re.I)

_FULL = "the disk is full. What was stored before is intact; free some space and run again"
_LOCKED = "it is locked by another process. Nothing was lost; run again when that has finished"
_DAMAGED = "the file is damaged. Restore a copy, or move it away and scan again"
_READ_ONLY = "it, or its folder, is read-only"
_SQLITE_CAUSES = {
    sqlite3.SQLITE_FULL: _FULL,
    sqlite3.SQLITE_BUSY: _LOCKED,
    sqlite3.SQLITE_LOCKED: _LOCKED,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_NOTADB: "the file is not a SQLite database",
    sqlite3.SQLITE_CANTOPEN: "the file cannot be opened; check its folder and permissions",
    sqlite3.SQLITE_IOERR: "a read or write failed; the disk may be full. "
    "What was stored before is intact",
}
_POSTGRES_CAUSES = {"53100": _FULL, "55P03": _LOCKED}


class Store:
    """An open, up-to-date database. `name` is safe to print."""

    def __init__(self, engine: Engine, name: str) -> None:
        self.engine = engine
        self.name = name
        self.is_sqlite = engine.dialect.name == "sqlite"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.engine.dispose()

    def is_at(self, path: Path) -> bool:
        return self.is_sqlite and path.exists() and path.samefile(self.name)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """Open a consistent snapshot, which neither waits for the writer nor holds it up."""
        with self.engine.connect() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
                connection.exec_driver_sql(_postgres_settings())
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Open a transaction as the only writer, so what it reads holds until it commits."""
        with self.engine.begin() as connection:
            if self.is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(_postgres_settings())
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})")
            yield connection


@contextmanager
def existing_or_scratch(location: str, *, create: bool) -> Iterator[str]:
    """Give the location if a database is there or may be created, and else a temporary one."""
    if create or "://" in location or Path(location).expanduser().exists():
        yield location
    else:
        with TemporaryDirectory(prefix="tokmend-") as scratch:
            yield f"{scratch}/tokmend.db"


def open_database(location: str, *, create: bool = True) -> Store:
    """Open a SQLite path or a URL, and migrate it. Readers pass `create=False`."""
    url = _parse(location)
    name = _printable_name(url)
    if url.get_backend_name() == "sqlite":
        _prepare_file(Path(name), create)
    database = Store(_engine(url), name)
    event.listen(database.engine, "handle_error", lambda context: _explain(context, name))
    try:
        _bring_up_to_date(database, create)
    except BaseException:
        database.close()
        raise
    return database


def _bring_up_to_date(database: Store, create: bool) -> None:
    with database.read() as connection:
        revision = upgrading.stored_revision(connection, database.name)
    if revision is None and not create:
        raise _nothing_stored(database.name)
    if database.is_sqlite and create:
        upgrading.use_write_ahead_log(database.engine, LOCK_WAIT_SECONDS)
    if revision != upgrading.known_revisions()[-1]:
        with database.write() as connection:
            upgrading.upgrade(connection)


def _parse(location: str) -> URL:
    location = location.strip()
    try:
        is_url = _MEANT_AS_URL.search(location)
        url = make_url(location) if is_url else URL.create("sqlite", database=location)
    except (ArgumentError, ValueError):
        # The text may hold a password, so it is not repeated.
        raise TokmendError(
            "the database URL is not valid; write postgresql://user:password@host/name"
        ) from None
    backend = url.drivername.lower().partition("+")[0]
    if backend in ("postgres", "postgresql"):
        if "@" in (url.host or ""):
            raise TokmendError("write each @ in the database password as %40")
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite":
        raise TokmendError(f"tokmend works with SQLite and PostgreSQL, not with {backend}")
    if url.database in (None, "", ":memory:"):
        raise TokmendError("the database needs a file name, such as tokmend.db")
    return URL.create("sqlite", database=str(Path(url.database or "").expanduser()))


def _printable_name(url: URL) -> str:
    if url.get_backend_name() == "sqlite":
        return url.database or ""
    # The query can hold a password too.
    return url.set(drivername="postgresql", query={}).render_as_string(hide_password=True)


def _prepare_file(path: Path, create: bool) -> None:
    if path.is_dir():
        raise TokmendError(f"{path} is a folder; name a file, such as {path}/tokmend.db")
    if path.exists():
        return
    if not create:
        raise _nothing_stored(str(path))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TokmendError(f"cannot create the database {path}: {error.strerror}") from None


def _nothing_stored(name: str) -> TokmendError:
    return TokmendError(
        f"there is no tokmend database at {name}. "
        f"Run `tokmend scan OWNER` first, or name another with {option('db')}."
    )


def _engine(url: URL) -> Engine:
    if url.get_backend_name() == "sqlite":
        engine = create_engine(url, connect_args={"timeout": LOCK_WAIT_SECONDS})
        event.listen(engine, "connect", _set_up_sqlite)
        return engine
    try:
        return create_engine(
            url.update_query_dict({"connect_timeout": "15", **url.query}),
            pool_pre_ping=True,
            # Behind a pooler, the next transaction may get a session that lacks the statement.
            connect_args={"prepare_threshold": None},
        )
    except ImportError:
        raise TokmendError("PostgreSQL needs an extra: install tokmend[postgres]") from None


def _set_up_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")


def _postgres_settings() -> str:
    """Return SQL that sets limits for one transaction, as a pooler shares the session."""
    return f"SET LOCAL lock_timeout = {int(LOCK_WAIT_SECONDS * 1000)}; SET LOCAL TIME ZONE 'UTC'"


def _explain(context: ExceptionContext, name: str) -> TokmendError | None:
    """Turn a failure of the machine into a TokmendError. None for a faulty statement."""
    error = context.original_exception
    if context.is_pre_ping or not isinstance(context.sqlalchemy_exception, DBAPIError):
        return None
    if isinstance(error, sqlite3.Error):
        cause = _SQLITE_CAUSES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)
    else:
        state = getattr(error, "sqlstate", None) or ""
        cause = _POSTGRES_CAUSES.get(state)
        unusable = isinstance(context.sqlalchemy_exception, OperationalError)
        # No privilege, a read-only server, or a failure before any statement.
        if not cause and (unusable or state in ("42501", "25006") or not context.connection):
            cause = str(error).strip().partition("\n")[0]
    return TokmendError(f"cannot use the database {name}: {cause}") if cause else None
