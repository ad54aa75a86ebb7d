"""Helpers for tests that read from the loopback Hub."""

import json
from contextlib import nullcontext

import pytest

from tests.support import FOUNDING, read_tree
from tokmend.core.targets import parse_hub_target
from tokmend.hub import transport
from tokmend.settings import Settings
from tokmend.targets import session
from tokmend.targets.session import open_session
from tokmend.workers.pool import LocalWorkers

CLEAN = read_tree(FOUNDING / "null-post-processor")
BROKEN = CLEAN | {"tokenizer.json": CLEAN["tokenizer.json"][:-20]}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_BACKOFF_SECONDS", 0.001)


@pytest.fixture(scope="module")
def module_workers():
    with LocalWorkers(1) as workers:
        yield workers


@pytest.fixture(autouse=True)
def shared_workers(module_workers, monkeypatch):
    """Starting a worker costs more than most of these tests."""
    monkeypatch.setattr(session, "LocalWorkers", lambda size: nullcontext(module_workers))


def fine_tune(number, files=CLEAN):
    return {**files, "config.json": json.dumps({"_name_or_path": f"run-{number}"})}


def with_reader(use):
    with open_session(Settings()) as opened:
        return opened.run(use(opened.reader))


def snapshot(typed):
    with open_session(Settings()) as opened:
        return opened.read(parse_hub_target(typed))
