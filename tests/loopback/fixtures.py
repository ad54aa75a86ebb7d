"""The `hub` fixture."""

import pytest

from tests.loopback.server import LoopbackHub


@pytest.fixture
def hub(isolated_user, monkeypatch):
    """A running, empty Hub that HF_ENDPOINT names."""
    with LoopbackHub() as running:
        monkeypatch.setenv("HF_ENDPOINT", running.endpoint)
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.setenv(name, "127.0.0.1")
        yield running
