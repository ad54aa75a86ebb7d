"""A step that has hit its limit is not run again, and children end with their command."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

from tests.loaders.fixtures import V4, repo
from tests.rules.cases import folder_of
from tokmend.core.folders import Folder
from tokmend.core.limits import Limits
from tokmend.core.options import LintOptions
from tokmend.loaders.observing import observe
from tokmend.tokenizer.bundle import Bundle
from tokmend.workers.pool import LocalWorkers

LOOP = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"
POWER = "{{ 9 ** (9 ** 9) }}"


def observed_traits(folder: Folder, options: LintOptions) -> dict[str, str]:
    """A job for the tests below."""
    return observe(Bundle(folder, options), options.runtimes[0], ["a"]).traits


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a child with its parent")
@pytest.mark.parametrize(
    "number", [signal.SIGTERM, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
def test_a_busy_worker_ends_with_its_command(tmp_path, number):
    folder = repo(tmp_path, "chat")
    (folder / "chat_template.jinja").write_text(LOOP)
    # A large file raises the CPU limit, which would otherwise end the worker too.
    with (folder / "tokenizer_config.json").open("a") as config:
        config.write(" " * 20_000_000)
    with subprocess.Popen([sys.executable, "-m", "tokmend", "check", folder]) as command:
        busy = []
        while not busy and command.poll() is None:
            time.sleep(0.05)
            children = psutil.Process(command.pid).children()
            busy = [child for child in children if child.cpu_times().user > 0.8]
        command.send_signal(number)
    (worker,) = busy
    try:
        while not has_ended(worker):
            assert worker.cpu_times().user < 5
            time.sleep(0.05)
    except psutil.NoSuchProcess:
        pass
    finally:
        if not has_ended(worker):
            worker.kill()


@pytest.mark.slow
@pytest.mark.parametrize("template", [LOOP, POWER])
def test_no_loader_runs_a_template_that_hit_the_limit(
    tmp_path, installed_runtimes, monkeypatch, template
):
    folder = repo(tmp_path, "chat")
    (folder / "chat_template.jinja").write_text(template)
    monkeypatch.setattr(Limits, "for_input", lambda size: Limits(2**31, 2, 600))
    with LocalWorkers(1) as workers:
        options = LintOptions(runtimes=(installed_runtimes[V4],))
        traits = workers.submit(observed_traits, folder_of(folder), options).result()
    # A loader that dies of the template answers with no trait at all.
    assert "vocab_size" in traits and "a chat" not in traits
