"""Real loaders for slow tests, and small repos to run loaders on."""

import json
import shutil
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest

from tests.rules.cases import BASES, folder_of
from tests.support import read_tree, write_tree
from tokmend.analysis.finding import build_finding
from tokmend.core.corpus_files import open_corpus
from tokmend.core.options import LintOptions
from tokmend.core.paths import cache_dir
from tokmend.jsonedit.pointers import follow
from tokmend.loaders import on_demand
from tokmend.loaders.environments import prepare_runtimes
from tokmend.processes.forking import ForkServers
from tokmend.tokenizer.bundle import Bundle
from tokmend.workers import pool

OLD, NEW = "tokenizers==0.19.1", "tokenizers==1.0.1"
V4, SLOW, V5 = "transformers==4.57.6", "transformers-slow==4.57.6", "transformers==5.27.1"
SENTENCEPIECE = "sentencepiece"

# Read on import, before each test gets a cache folder of its own.
LASTING = cache_dir().absolute() / "runtimes"


@pytest.fixture(scope="session")
def real_runtimes():
    """By spec. They are installed once, into the cache of whoever runs the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(LASTING.parent.parent))
        ready = prepare_runtimes([OLD, NEW, V4, SLOW, V5, SENTENCEPIECE])
    return {runtime.spec: runtime for runtime in ready}


@pytest.fixture(autouse=True)
def lasting_installs(request, monkeypatch):
    """A release that a proof installs on demand goes there too, and not into each test's cache."""
    if "real_runtimes" in request.fixturenames:
        monkeypatch.setattr(on_demand, "install", _install_once)


@cache
def _install_once(spec, install=on_demand.install):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(LASTING.parent.parent))
        return install(spec)


@pytest.fixture(scope="session")
def lasting_servers():
    """`ForkServers` whose loaders outlive a pool, which spares each call importing transformers."""

    class Lasting(ForkServers):
        def start(self, name, command, environment, errors=None):
            python = Path(command[0])
            python = python.parent.resolve() / python.name
            if not python.is_relative_to(LASTING.resolve()):
                return super().start(name, command, environment, errors)
            shared = servers.start(f"{python} {environment}", [python, *command[1:]], environment)
            return self._sockets.setdefault(name, shared.dup())

    with closing(ForkServers()) as servers:
        yield Lasting


@pytest.fixture
def installed_runtimes(real_runtimes, lasting_servers, isolated_user, monkeypatch):
    """Lets `--runtime` and `runtimes=` find those environments from this test's own cache."""
    monkeypatch.setattr(pool, "ForkServers", lasting_servers)
    cache_dir().mkdir(parents=True, exist_ok=True)
    (cache_dir() / "runtimes").symlink_to(LASTING)
    return real_runtimes


@pytest.fixture
def default_runtimes(installed_runtimes, monkeypatch):
    """Commands run the default loaders, as they do for a user."""
    monkeypatch.delenv("TOKMEND_RUNTIMES")


@pytest.fixture
def llama_cpp():
    """The llama.cpp on the PATH. `.ci/run` installs the build that tokmend's encoder follows."""
    if not shutil.which("llama-server"):
        pytest.skip("llama-server is not on the PATH")
    return prepare_runtimes(["llama.cpp"])[0]


def bundle_of(directory, *runtimes, **options):
    return Bundle(folder_of(directory), LintOptions(runtimes=runtimes, **options))


def findings_in(diagnosis):
    """The findings, with the levels that their rules claim."""
    return [build_finding(diagnosis, cause) for cause in diagnosis.causes]


def corpus_of(directory, *lines):
    path = write_tree(directory, {"corpus.txt": "\n".join(lines)}) / "corpus.txt"
    return open_corpus(path)


def repo(directory, base, **edits):
    """A sound base repo. `tokenizer_config={...}` updates that file's keys; None removes a file."""
    files = read_tree(BASES / base)
    for stem, keys in edits.items():
        name = f"{stem}.json"
        if keys is None:
            del files[name]
        else:
            files[name] = json.dumps(json.loads(files.get(name, "{}")) | keys, indent=2)
    return write_tree(directory, files)


def part(base, *path):
    """A value from a base repo's tokenizer.json."""
    return follow(json.loads((BASES / base / "tokenizer.json").read_bytes()), path)
