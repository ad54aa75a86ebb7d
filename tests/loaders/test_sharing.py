"""Work that is done once: one import for all workers, and one analysis for the same files."""

import shutil
import sys

import psutil
import pytest

import tokmend
from tests.loaders.fixtures import V4, V5, repo
from tests.rules.cases import BASES, folder_of
from tests.support import FOUNDING
from tokmend.analysis.jobs import AnalysisRequest, analyse
from tokmend.compare.encodings import EncodeRequest, encode_text
from tokmend.core.options import LintOptions
from tokmend.lint import runner
from tokmend.loaders.environments import built_in
from tokmend.loaders.probe_client import Probe
from tokmend.workers.pool import LocalWorkers
from tokmend.workers.worker import Worker


@pytest.mark.skipif(sys.platform != "linux", reason="counts processes")
def test_workers_share_one_server_survive_its_death_and_leave_nothing():
    def encode_twice():
        jobs = [workers.submit(encode_text, folder_of(BASES / "bert"), request) for _ in range(2)]
        assert all(each.works for job in jobs for each in job.result())

    request, own = EncodeRequest("a", (built_in("tokenizers"),)), psutil.Process()
    before = set(own.children(recursive=True))
    with LocalWorkers(2) as workers:
        encode_twice()
        started = set(own.children()) - before
        (server,) = (each for each in started if "probe" in str(each.cmdline()))
        assert len(server.children()) == 2
        assert not any(each.children() for each in started - {server})
        server.kill()
        encode_twice()
        everyone = set(own.children(recursive=True)) - before
    psutil.wait_procs(everyone, timeout=10)
    assert not [each for each in everyone if each.is_running() and each.status() != "zombie"]


def test_a_repeated_check_starts_no_worker_until_a_file_changes(tmp_path, monkeypatch):
    folder = shutil.copytree(FOUNDING / "merges-with-spaces", tmp_path / "a")
    first = tokmend.check(folder)
    with monkeypatch.context() as patch:
        patch.delattr(Worker, "run")
        assert tokmend.check(folder) == first
        assert tokmend.check(shutil.copytree(folder, tmp_path / "b")).findings == first.findings
    assert not tokmend.check(folder, select="invalid-json").findings
    (folder / "tokenizer_config.json").write_text("{")
    assert "invalid-json" in {each.rule for each in tokmend.check(folder).findings}


@pytest.mark.slow
@pytest.mark.parametrize("base", ["bert", "llama", "chat"])
def test_a_fine_tune_runs_neither_a_rule_nor_a_loader(base, tmp_path, real_runtimes, monkeypatch):
    def findings(number):
        labels = {"id2label": {"0": f"a{number}"}, "label2id": {f"a{number}": 0}}
        tuned = repo(tmp_path / str(number), base, config=labels | {"_name_or_path": str(number)})
        return analyse(folder_of(tuned), request).findings

    request = AnalysisRequest(options=LintOptions(runtimes=(real_runtimes[V4], real_runtimes[V5])))
    first = findings(1)
    monkeypatch.delattr(Probe, "ask")
    monkeypatch.delattr(runner, "run_rule")
    assert findings(2) == first
