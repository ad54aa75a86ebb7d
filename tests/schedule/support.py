"""Helpers for tests of `tokmend run`."""

import json
from pathlib import Path

from typer.testing import CliRunner

from tests.crawl.support import CLEAN
from tokmend.cli.app import app

# A byte-order mark: an error with a safe fix.
FIXABLE = CLEAN | {"tokenizer.json": b"\xef\xbb\xbf" + CLEAN["tokenizer.json"]}
MINIMAL = '[scan]\ntargets = ["acme"]\n'
ALLOWING = MINIMAL + '[publish]\nallow = ["acme"]\n'


def configure(text):
    Path("tokmend.toml").write_text(text)


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def run(*flags):
    """The exit code and the JSON summary."""
    result = invoke("run", "--log-format", "json", *flags)
    return result.exit_code, json.loads(result.stdout or "null")


def sql(query):
    return json.loads(invoke("sql", query, "--format", "json").stdout)
