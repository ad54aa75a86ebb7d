"""Helpers for tests that read from the loopback Hub."""

import json

import pytest

from tests.support import FOUNDING, read_tree
from tokmend.core.targets import parse_hub_target
from tokmend.hub import transport
from tokmend.settings import Settings
from tokmend.targets.session import open_session

CLEAN = read_tree(FOUNDING / "null-post-processor")
BROKEN = CLEAN | {"tokenizer.json": CLEAN["tokenizer.json"][:-20]}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_BACKOFF_SECONDS", 0.001)


def fine_tune(number, files=CLEAN):
    return {**files, "config.json": json.dumps({"_name_or_path": f"run-{number}"})}


def with_reader(use):
    with open_session(Settings()) as session:
        return session.run(use(session.reader))


def snapshot(typed):
    with open_session(Settings()) as session:
        return session.read(parse_hub_target(typed))
