"""Fixtures that run a test on SQLite and, if TOKMEND_TEST_POSTGRES names a server, PostgreSQL.

Import both: `from tests.store.databases import database, database_url  # noqa: F401`.
"""

import os
import uuid

import pytest
from sqlalchemy import create_engine, make_url

from tokmend.store.database import open_database

SERVER = os.environ.get("TOKMEND_TEST_POSTGRES")


@pytest.fixture(params=["sqlite", "postgres"] if SERVER else ["sqlite"])
def database_url(request, tmp_path):
    """What to give `--db` for a database that holds nothing yet."""
    if request.param == "sqlite":
        yield str(tmp_path / "tokmend.db")
        return
    url, name = make_url(SERVER), f"test_{uuid.uuid4().hex}"
    server = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with server.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        yield url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    server.dispose()


@pytest.fixture
def database(database_url):
    with open_database(database_url) as opened:
        yield opened
