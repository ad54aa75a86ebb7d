"""Keep scheduled runs apart, and remember which were cut short."""

import fcntl
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError

from tokmend.core.errors import TokmendError
from tokmend.store.database import Store
from tokmend.store.run_tables import run_state

_RUN_LOCK = int.from_bytes(b"tokmendR")
_HEARTBEAT_SECONDS = 5.0


def run_lock(database: Store) -> AbstractContextManager[bool]:
    """Take the lock of a run, or give False if another has it. It ends with its process."""
    return _file_lock(database) if database.is_sqlite else _advisory_lock(database)


@contextmanager
def _file_lock(database: Store) -> Iterator[bool]:
    # Closing a descriptor of the database itself would drop SQLite's own locks.
    path = Path(f"{Path(database.name).resolve()}-run.lock")
    try:
        stream = path.open("ab")
    except OSError as error:
        raise TokmendError(f"cannot open the lock file {path}: {error.strerror}") from None
    with stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = True
        except BlockingIOError:
            held = False
        yield held


@contextmanager
def _advisory_lock(database: Store) -> Iterator[bool]:
    """Lock for one transaction: behind a pooler, a session's lock outlives the process."""
    done = threading.Event()

    def keep_busy() -> None:
        # A pooler may end a transaction that is idle for long.
        with suppress(TokmendError, SQLAlchemyError):
            while not done.wait(_HEARTBEAT_SECONDS):
                connection.exec_driver_sql("SELECT 1")

    with database.engine.connect() as connection:
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        # So that the server soon notices a machine that has vanished.
        connection.exec_driver_sql("SET LOCAL tcp_keepalives_idle = 60")
        held = bool(connection.scalar(select(func.pg_try_advisory_xact_lock(_RUN_LOCK))))
        heartbeat = threading.Thread(target=keep_busy, daemon=True)
        heartbeat.start()
        try:
            yield held
        finally:
            done.set()
            heartbeat.join()
            # This frees the lock at once. It fails if the server has dropped the connection.
            with suppress(TokmendError, SQLAlchemyError):
                connection.rollback()
            connection.invalidate()


def count_start(database: Store) -> int:
    """Count this run as cut short, for now. Returns how many before it in a row were."""
    update = run_state.update().values(cut_short=run_state.c.cut_short + 1)
    with database.write() as connection:
        return int(connection.execute(update.returning(run_state.c.cut_short)).scalar_one()) - 1


def reset_cut_short(database: Store) -> None:
    with database.write() as connection:
        connection.execute(run_state.update().values(cut_short=0))
