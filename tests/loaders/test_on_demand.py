"""Runtimes that a folder, or a job under way, asks for."""

import sys

import pytest
from msgspec.structs import replace

from tests.loaders.fixtures import bundle_of, repo
from tests.rules.cases import folder_of
from tokmend.core.folders import Folder
from tokmend.core.loaders import TRANSFORMERS, Runtime
from tokmend.core.options import LintOptions
from tokmend.loaders import on_demand
from tokmend.loaders.answers import NotApplicableError
from tokmend.loaders.backends import all_backends
from tokmend.loaders.probed import with_packages_of
from tokmend.processes.guard import guarded
from tokmend.tokenizer.bundle import Bundle
from tokmend.workers.pool import LocalWorkers

TRANSFORMERS_5 = Runtime(spec="five", library="transformers", version=(5,), python=sys.executable)


def spec_from_inside_a_step(folder: Folder, typed: str) -> str:
    with guarded("a rule"):
        try:
            return on_demand.runtime_on_demand(Bundle(folder), typed).python
        except NotApplicableError as error:
            return str(error)


def test_the_pool_installs_once_what_a_job_asks_for(tmp_path, monkeypatch):
    asked, answers = [], {"five": TRANSFORMERS_5, "six": "the index is down"}
    monkeypatch.setattr(on_demand, "install", lambda typed: asked.append(typed) or answers[typed])
    folder = folder_of(repo(tmp_path, "bert"))
    with LocalWorkers(1) as workers:
        given = [
            workers.submit(spec_from_inside_a_step, folder, typed).result()
            for typed in ("five", "five", "six")
        ]
    assert given == [
        sys.executable,
        sys.executable,
        "six could not be installed: the index is down",
    ]
    assert asked == ["five", "six"]


@pytest.fixture
def needed(tmp_path, monkeypatch):
    """Makes minijinja a loader that every folder needs, and that adds packages to transformers."""
    (tmp_path / "env/lib/python3/site-packages").mkdir(parents=True)
    backend = all_backends()["minijinja"]
    monkeypatch.setattr(backend, "is_needed_by", lambda bundle: True)
    monkeypatch.setattr(
        backend,
        "extend",
        lambda other, own: with_packages_of(other, own) if TRANSFORMERS.covers(other) else other,
    )
    python = str(tmp_path / "env/bin/python")
    return Runtime(spec="minijinja", library="minijinja", version=(3,), python=python)


def test_a_needed_loader_joins_the_run_and_extends_transformers(tmp_path, needed):
    bundle = bundle_of(repo(tmp_path / "repo", "bert", tokenizer=None))
    with_file = bundle_of(repo(tmp_path / "other", "bert"))
    with on_demand.provided({"minijinja": needed}):
        beside = on_demand.options_for(with_file, LintOptions(runtimes=(TRANSFORMERS_5,)))
        options = on_demand.options_for(bundle, LintOptions(runtimes=(TRANSFORMERS_5,)))
        assert on_demand.options_for(bundle, LintOptions()).runtimes == ()
    addons = (str(tmp_path / "env/lib/python3/site-packages"),)
    assert options.runtimes == (replace(TRANSFORMERS_5, addons=addons), needed)
    assert beside.runtimes == (TRANSFORMERS_5, needed)


def test_a_needed_loader_that_cannot_be_installed_is_recorded_as_absent(tmp_path, needed):
    bundle = bundle_of(repo(tmp_path / "repo", "bert"))
    with on_demand.provided({"minijinja": "the index is down"}):
        options = on_demand.options_for(bundle, LintOptions(runtimes=(TRANSFORMERS_5,)))
    assert (options.runtimes, options.absent_runtimes) == ((TRANSFORMERS_5,), ("minijinja",))
