"""ClusterWorkers against a real Dask scheduler and two worker processes."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from typer.testing import CliRunner

from tests.gguf.defects import DEFECTS
from tests.loaders.fixtures import LASTING, repo
from tests.rules.cases import BASES
from tests.support import BAD_FILES, FOUNDING, read_tree, write_tree
from tokmend.analysis.jobs import AnalysisRequest, RepairRequest, analyse, repair
from tokmend.cli.app import app
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.loaders import Runtime
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError
from tokmend.targets.local import local_snapshot
from tokmend.workers import cluster as cluster_module
from tokmend.workers import cluster_files, cluster_node
from tokmend.workers.cluster import ClusterWorkers
from tokmend.workers.pool import LocalWorkers

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.slow

REQUEST = AnalysisRequest(options=LintOptions())
CASES = sorted(path for path in FOUNDING.iterdir() if path.is_dir())
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, directory, stack):
        self.directory, self._stack = directory, stack
        contact = directory / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", contact)
        wait_for(lambda: contact.exists() and contact.read_text().strip().endswith("}"))
        self.address = json.loads(contact.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)
        stack.callback(self.client.close)
        self.workers = []

    def _start(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        environment = {name: text for name, text in os.environ.items() if "HF_" not in name}
        environment["XDG_CACHE_HOME"] = str(self.directory / "cache")
        process = subprocess.Popen(
            command, env=environment, cwd=self.directory, stderr=subprocess.DEVNULL
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def grow_to(self, count):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        options = ["--nthreads", "1", "--no-nanny", "--local-directory", self.directory]
        while len(self.workers) < count:
            self.workers.append(self._start("worker", self.address, *options))
        self.client.wait_for_workers(count, timeout=120)

    def children(self):
        return [child for each in self.workers for child in psutil.Process(each.pid).children()]


@contextmanager
def running_cluster(directory):
    with ExitStack() as stack:
        yield Cluster(directory, stack)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("dask")) as running:
        yield running


@pytest.fixture
def cluster(shared_cluster, monkeypatch):
    # The test tokenizers are tiny, and would otherwise all travel with their jobs.
    monkeypatch.setattr(cluster_files, "_SHARED_FROM", 1000)
    shared_cluster.grow_to(2)
    return shared_cluster


def folder_of(path):
    return local_snapshot(path).folders[0]


def scan(db, *flags, exit_code=1):
    runner = CliRunner()
    result = runner.invoke(app, ["scan", "acme", "--db", db, *flags], catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    listed = runner.invoke(app, ["findings", "--db", db, "--format", "json"])
    keys = ("repo", "rule", "severity", "file", "pointer", "message", "fix", "evidence", "runtimes")
    return sorted(json.dumps([row[key] for key in keys]) for row in json.loads(listed.stdout))


def add_corpus(hub, bad_files):
    for case in CASES:
        hub.add_repo(f"acme/{case.name}", case)
    for path in bad_files:
        hub.add_repo(f"acme/bad-{path.stem}", {"tokenizer.json": path.read_bytes()})


def test_a_scan_finds_the_same_and_workers_never_see_the_token(cluster, hub, monkeypatch):
    names = ("bom", "empty", "latin1", "charsmap_null", "nest_arrays_50k", "pad_4e9")
    add_corpus(hub, [BAD_FILES / f"{name}.json" for name in names])
    token = hub.add_account("bot", orgs=["acme"])
    monkeypatch.setenv("HF_TOKEN", token)
    sent, submit = [], distributed.Client.submit

    def record(client, function, order, contents, **options):
        sent.append(order)
        return submit(client, function, order, contents, **options)

    monkeypatch.setattr(distributed.Client, "submit", record)
    assert scan("cluster.db", "--cluster", cluster.address) == scan("local.db")
    assert len(sent) == len(CASES) + len(names)
    assert not any(token.encode() in order for order in sent)


def test_gguf_files_and_their_sources_get_the_local_findings(cluster, hub, tmp_path):
    hub.add_repo("lab/source", BASES / "chat")
    for name in ("pre-wrong", "marker-normal"):
        files = {"a.gguf": DEFECTS[name].write(tmp_path / name, source=False).read_bytes()}
        hub.add_repo(f"acme/{name}", files, base_model="lab/source", base_relation="quantized")
    found = scan("cluster.db", "--cluster", cluster.address)
    assert {json.loads(row)[1] for row in found} == {"gguf-pre-tokenizer", "gguf-token-type"}
    assert found == scan("local.db")


@pytest.mark.parametrize(
    "pattern",
    ["[b-e]*", pytest.param("*", marks=pytest.mark.exhaustive)],
)
def test_bad_files_get_the_local_verdict_although_a_worker_is_killed(pattern, cluster, hub):
    add_corpus(hub, BAD_FILES.glob(pattern))
    kill = hub.fail("resolve", skip=20, call=lambda request: cluster.workers[0].kill())
    assert scan("cluster.db", "--cluster", cluster.address) == scan("local.db")
    assert kill.hits == 1


def test_a_file_is_sent_once_and_the_workers_are_left_clean(cluster, tmp_path, monkeypatch):
    files = read_tree(FOUNDING / "merges-with-spaces")
    tunes = [files | {"config.json": f'{{"run": {number}}}'} for number in range(6)]
    folders = [folder_of(write_tree(tmp_path / str(n), tune)) for n, tune in enumerate(tunes)]
    scattered, scatter = [], distributed.Client.scatter

    def record(client, data, **options):
        scattered.extend(data)
        return scatter(client, data, **options)

    monkeypatch.setattr(distributed.Client, "scatter", record)
    request = AnalysisRequest(options=LintOptions(), memo_dir=str(tmp_path / "memo"))
    with ClusterWorkers(f" {cluster.address}\n") as workers:
        assert workers.size == 2
        for job in [workers.submit(analyse, folder, request) for folder in folders]:
            assert "merge-with-space" in [finding.rule for finding in job.result().findings]
        assert list(cluster.directory.glob("dask-*/*/tokmend/results"))
    assert scattered.count(files["tokenizer.json"]) == 1
    assert not (tmp_path / "memo").exists()
    assert not list(cluster.directory.glob("dask-*/*/tokmend"))
    assert not cluster.children()


def test_repairs_and_failures_come_back_as_from_local_workers(cluster, tmp_path):
    folder = folder_of(write_tree(tmp_path, read_tree(FOUNDING / "merges-with-spaces")))
    request = RepairRequest(options=LintOptions())
    with ClusterWorkers(cluster.address) as workers, LocalWorkers(1) as local:
        patch = workers.submit(repair, folder, request).result()
        assert patch.files and patch == local.submit(repair, folder, request).result()
        (tmp_path / "tokenizer.json").unlink()
        with pytest.raises(NotCheckedError, match=r"cannot read tokenizer\.json") as raised:
            workers.submit(analyse, folder, REQUEST).result()
        assert raised.value.status is Status.ERROR


def test_a_worker_installs_a_runtime_for_itself(cluster, hub):
    add_corpus(hub, [])
    flags = ("--runtime", "tokenizers==0.19.1")
    found = scan("cluster.db", "--cluster", cluster.address, *flags)
    assert found == scan("local.db", *flags)
    assert any("tokenizers==0.19.1" in finding for finding in found)
    assert (cluster.directory / "cache/tokmend/runtimes/tokenizers-0.19.1").is_dir()


def test_the_default_loaders_run_there_or_the_scan_fails(
    cluster, hub, default_runtimes, tmp_path, caplog
):
    hub.add_repo("acme/merges", FOUNDING / "merges-with-spaces")
    hub.add_repo("acme/config", repo(tmp_path, "bert", config={"hidden_size": 0.5}))
    runtimes = cluster.directory / "cache/tokmend/runtimes"
    shutil.rmtree(runtimes, ignore_errors=True)
    runtimes.parent.mkdir(parents=True, exist_ok=True)
    runtimes.touch()
    try:
        assert "==5" not in str(scan("cluster.db", "--cluster", cluster.address, exit_code=3))
        assert caplog.text.count("transformers was not run") == 1
        runtimes.unlink()
        runtimes.symlink_to(LASTING)
        found = scan("cluster.db", "--cluster", cluster.address)
    finally:
        runtimes.unlink()
    assert found == scan("local.db") and "runtime-load-failure" in str(found)


def test_the_path_of_a_runtime_is_not_trusted(cluster):
    runtime = Runtime(
        spec="no-such-loader", library="tokenizers", version=(1,), python=sys.executable
    )
    request = AnalysisRequest(options=LintOptions(runtimes=(runtime,)))
    with (
        ClusterWorkers(cluster.address) as workers,
        pytest.raises(TokmendError, match=r"on the Dask worker tcp://.*no-such-loader"),
    ):
        workers.submit(analyse, folder_of(CASES[0]), request).result()


def test_another_version_is_refused_at_the_start_and_with_each_job(cluster, monkeypatch):
    message = r"worker tcp://127\.0\.0\.1:\d+ has tokmend .* the coordinator has tokmend 0\.0\.1"
    with ClusterWorkers(cluster.address) as workers:
        monkeypatch.setattr(cluster_node, "__version__", "0.0.1")
        cluster_node.build.cache_clear()
        try:
            with pytest.raises(TokmendError, match=message):
                workers.submit(analyse, folder_of(CASES[0]), REQUEST).result()
            with pytest.raises(TokmendError, match=message):
                ClusterWorkers(cluster.address)
        finally:
            cluster_node.build.cache_clear()


def test_a_worker_without_tokmend_is_named(cluster):
    hide = "import sys; name = 'tokmend.workers.cluster_node'; sys.modules[name] = None"
    cluster.client.run(exec, hide)
    try:
        with pytest.raises(TokmendError, match=r"worker tcp://.* cannot run tokmend"):
            ClusterWorkers(cluster.address)
    finally:
        cluster.client.run(exec, hide.replace("sys.modules[name] = None", "del sys.modules[name]"))


def test_no_job_is_lost_with_a_killed_worker(cluster):
    folders = [folder_of(case) for case in CASES] * 3
    with LocalWorkers(1) as local:
        expected = [local.submit(analyse, folder, REQUEST).result() for folder in folders]
    with ClusterWorkers(cluster.address) as workers:
        jobs = [workers.submit(analyse, folder, REQUEST) for folder in folders]
        wait_for(cluster.children)
        victim = next(each for each in cluster.workers if psutil.Process(each.pid).children())
        victim.kill()
        victim.wait()
        assert [job.result() for job in jobs] == expected


def test_a_cluster_without_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "PATIENCE_SECONDS", 2)
    with running_cluster(tmp_path) as cluster, pytest.raises(TokmendError, match="has no workers"):
        ClusterWorkers(cluster.address)


def test_a_scheduler_that_dies(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster_module, "PATIENCE_SECONDS", 2)
    with running_cluster(tmp_path) as cluster:
        cluster.grow_to(1)
        cluster.client.close()
        with ClusterWorkers(cluster.address) as workers:
            cluster.scheduler.kill()
            with pytest.raises(TokmendError, match="no longer answers"):
                workers.submit(analyse, folder_of(CASES[0]), REQUEST).result()


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{}", "http://127.0.0.1:{}/status", " "])
def test_an_unreachable_scheduler(address, monkeypatch):
    monkeypatch.setattr(cluster_module, "PATIENCE_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(TokmendError, match="Give the address that `dask scheduler` prints"):
            ClusterWorkers(address.format(deaf.getsockname()[1]))


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(TokmendError, match=r"tokmend\[cluster\]"):
        ClusterWorkers("")
