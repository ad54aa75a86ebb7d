"""Every test runs apart from the user's login, cache and settings."""

import os
import signal

import pytest

from tests.loaders.fixtures import (  # noqa: F401
    default_runtimes,
    installed_runtimes,
    lasting_installs,
    lasting_servers,
    llama_cpp,
    real_runtimes,
)
from tests.loopback.fixtures import hub  # noqa: F401
from tests.store.databases import migrated  # noqa: F401

# huggingface_hub reads these when it is imported.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_XET"] = "1"

# `nohup` and `&` hand these down ignored, and the tests that send them would see nothing happen.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated_user(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("user")
    for name in ("HF_TOKEN", "HF_TOKEN_PATH", "HF_ENDPOINT", "TOKMEND_DB", "TOKMEND_CONFIG"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(home / "huggingface"))
    # In this process, huggingface_hub may have read HF_HOME already.
    for name, path in (("HF_TOKEN_PATH", "token"), ("HF_HUB_CACHE", "hub")):
        monkeypatch.setattr(f"huggingface_hub.constants.{name}", str(home / "huggingface" / path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    # A test that wants real loaders names them, or uses `default_runtimes`.
    monkeypatch.setenv("TOKMEND_RUNTIMES", "none")
    monkeypatch.chdir(home)


def pytest_addoption(parser):
    parser.addoption(
        "--update", action="store_true", help="Rewrite the expected output of cases and snapshots."
    )
