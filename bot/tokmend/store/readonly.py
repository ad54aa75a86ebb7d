"""Run a user's SQL on a connection that cannot change anything."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from tokmend.core.arguments import option
from tokmend.core.errors import TokmendError
from tokmend.store.database import LOCK_WAIT_SECONDS, Store

Result = tuple[list[str], Iterator[dict[str, Any]]]

_REFUSED = "`tokmend sql` is read-only; give it one SELECT"
_READS = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)
_DESCRIBING_PRAGMAS = re.compile(
    r"table_(x?info|list)|index_(x?info|list)|foreign_key_(list|check)|(integrity|quick)_check",
    re.I,
)
# What a search of the query steps over: strings, quoted names, comments and casts.
_OPAQUE = r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|::"""
_PARAMETER = re.compile(_OPAQUE + r"|(?<!\w):([^\W\d]\w*)", re.S)
# A query pasted from a web page or a chat often has these.
_NO_BREAK_SPACE = re.compile(_OPAQUE + r"|(\xa0)", re.S)
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")


@contextmanager
def run_query(database: Store, query: str, parameters: Mapping[str, object]) -> Iterator[Result]:
    """Give the column names and a stream of rows. `:name` in the query is a parameter."""
    query = _NO_BREAK_SPACE.sub(lambda match: " " if match[1] else match[0], query)
    query = query.strip("\ufeff \t\r\n;")
    if not query:
        raise TokmendError("the query is empty. Try: SELECT * FROM rule_summary")
    used = {match[1] for match in _PARAMETER.finditer(query) if match[1]}
    if missing := sorted(used - set(parameters)):
        raise TokmendError(
            f"the query needs a value for :{missing[0]}; give it with {option('params')}"
        )
    if unused := sorted(set(parameters) - used):
        raise TokmendError(f"the query has no parameter :{unused[0]}")
    run = _on_sqlite if database.is_sqlite else _on_postgres
    with run(database, query, parameters) as cursor:
        columns = _distinct(column[0] for column in cursor.description or ())
        yield columns, (dict(zip(columns, row, strict=True)) for row in cursor)


def _distinct(names: Iterable[str]) -> list[str]:
    """Number repeated column names, as in `id` and `id_2`, so that JSON loses none."""
    columns: list[str] = []
    for name in names:
        unique, number = name, 1
        while unique in columns:
            number += 1
            unique = f"{name}_{number}"
        columns.append(unique)
    return columns


@contextmanager
def _on_sqlite(database: Store, query: str, parameters: Mapping[str, object]) -> Iterator[Any]:
    uri = f"{Path(database.name).absolute().as_uri()}?mode=ro"
    try:
        with closing(sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT_SECONDS)) as connection:
            connection.text_factory = lambda raw: raw.decode(errors="backslashreplace")
            # ATTACH and VACUUM INTO would write other files, which `mode=ro` allows.
            connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
            connection.set_authorizer(_authorize)
            # Returning to Python now and then lets Ctrl-C stop a long query.
            connection.set_progress_handler(lambda: 0, 100_000)
            yield connection.execute(query, {k: _typed(v) for k, v in parameters.items()})
    except (sqlite3.Error, UnicodeEncodeError, OverflowError) as error:
        code = getattr(error, "sqlite_errorcode", 0)
        refused = code in (sqlite3.SQLITE_AUTH, sqlite3.SQLITE_READONLY) or re.search(
            "not authorized|one statement|cannot modify", str(error)
        )
        raise TokmendError(_REFUSED if refused else f"the query failed: {error}") from None


def _authorize(action: int, subject: str | None, *_: str | None) -> int:
    allowed = (
        action in _READS
        or (action == sqlite3.SQLITE_PRAGMA and _DESCRIBING_PRAGMAS.fullmatch(subject or ""))
        # SQLite asks for this when it sets up json_each and its like; it writes nothing.
        or (action == sqlite3.SQLITE_UPDATE and subject == "sqlite_master")
    )
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _typed(value: object) -> object:
    """Turn a parameter into a number if it is one, since SQLite ranks text above numbers."""
    if not isinstance(value, str) or not _NUMBER.fullmatch(value):
        return value
    number = float(value) if "." in value else int(value)
    return number if str(number) == value else value


@contextmanager
def _on_postgres(database: Store, query: str, parameters: Mapping[str, object]) -> Iterator[Any]:
    import psycopg

    marked = _PARAMETER.sub(
        lambda match: f"%({match[1]})s" if match[1] else match[0], query.replace("%", "%%")
    )
    with database.read() as connection:
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
        # A superuser's functions can write the server's files even in such a transaction.
        connection.exec_driver_sql(
            "SELECT set_config('role', rolname, true) FROM pg_roles "
            "WHERE rolname = 'pg_read_all_data' AND current_setting('is_superuser') = 'on'"
        )
        driver: Any = connection.connection.driver_connection
        try:
            # A named cursor streams, and takes nothing but one query.
            with driver.cursor("query") as cursor:
                yield cursor.execute(marked, dict(parameters))
        except (psycopg.Error, UnicodeEncodeError) as error:
            cause = str(error).partition("\n")[0]
            raise TokmendError(f"the query failed: {cause}. {_REFUSED}") from None
