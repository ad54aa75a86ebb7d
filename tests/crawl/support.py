"""Helpers for tests that read from the loopback Hub."""

import asyncio
import json

import pytest

from tests.support import FOUNDING, read_tree
from tokmend.core.targets import parse_hub_target
from tokmend.hub import transport
from tokmend.hub.reader import HubReader
from tokmend.store.file_cache import FileCache

CLEAN = read_tree(FOUNDING / "null-post-processor")
BROKEN = CLEAN | {"tokenizer.json": CLEAN["tokenizer.json"][:-20]}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_BACKOFF_SECONDS", 0.001)


def fine_tune(number, files=CLEAN):
    return {**files, "config.json": json.dumps({"_name_or_path": f"run-{number}"})}


def with_reader(use, **options):
    """The result of `use(reader)`, awaited."""

    async def run():
        async with HubReader(FileCache(), **options) as reader:
            return await use(reader)

    return asyncio.run(run())


def snapshot(typed):
    return with_reader(lambda reader: reader.snapshot(parse_hub_target(typed)))
