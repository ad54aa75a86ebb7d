import shutil
from contextlib import nullcontext

import pytest

from tests.loaders.fixtures import installed_runtimes, real_runtimes  # noqa: F401
from tests.publish.stage import Stage
from tests.store.databases import database_url  # noqa: F401
from tokmend.store.database import open_database
from tokmend.workers.pool import LocalWorkers


@pytest.fixture(scope="session")
def warm_workers():
    with LocalWorkers(1) as workers:
        yield workers


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    """Copying it is much quicker than migrating."""
    path = tmp_path_factory.mktemp("empty") / "tokmend.db"
    open_database(str(path)).close()
    return path


@pytest.fixture
def stage(hub, warm_workers, empty_database, tmp_path, monkeypatch):
    stage = Stage(hub, str(shutil.copy(empty_database, tmp_path / "stage.db")), warm_workers)
    monkeypatch.setenv("HF_TOKEN", stage.token)
    monkeypatch.setattr("tokmend.hub.transport.FIRST_BACKOFF_SECONDS", 0)
    for module in ("tokmend.targets.session", "tokmend.workers.pool"):
        monkeypatch.setattr(f"{module}.LocalWorkers", lambda size: nullcontext(warm_workers))
    yield stage
    stage.close()


@pytest.fixture
def any_stage(stage, database_url):  # noqa: F811
    """On each kind of database."""
    stage.location = database_url
    return stage
