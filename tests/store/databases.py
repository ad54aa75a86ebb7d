"""Fixtures that run a test on SQLite and, if TOKMEND_TEST_POSTGRES names a server, PostgreSQL.

Import both: `from tests.store.databases import database, database_url  # noqa: F401`.
"""

import os
import shutil
import uuid
from contextlib import contextmanager, nullcontext

import pytest
from sqlalchemy import create_engine, make_url

from tokmend.store.database import open_database

SERVER = os.environ.get("TOKMEND_TEST_POSTGRES")


@contextmanager
def postgres_database(template=None):
    url, name = make_url(SERVER), f"test_{uuid.uuid4().hex}"
    server = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with server.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name} TEMPLATE {template or 'template1'}")
        yield url.set(database=name).render_as_string(hide_password=False)
        connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")
    server.dispose()


@pytest.fixture(scope="session")
def migrated(tmp_path_factory):
    """Empty databases at the latest revision, by kind. Copying one is quicker than migrating."""
    file = tmp_path_factory.mktemp("migrated") / "tokmend.db"
    open_database(str(file)).close()
    with postgres_database() if SERVER else nullcontext() as url:
        if url:
            open_database(url).close()
        yield {"sqlite": file, "postgres": url and make_url(url).database}


@pytest.fixture(params=["sqlite", "postgres"] if SERVER else ["sqlite"])
def database_url(request, tmp_path):
    """What to give `--db` for a database that holds nothing yet: with `database`, only tables."""
    is_opened = "database" in request.fixturenames
    template = request.getfixturevalue("migrated")[request.param] if is_opened else None
    if request.param == "postgres":
        with postgres_database(template) as url:
            yield url
    else:
        if template:
            shutil.copy(template, tmp_path / "tokmend.db")
        yield str(tmp_path / "tokmend.db")


@pytest.fixture
def database(database_url):
    with open_database(database_url) as opened:
        yield opened
