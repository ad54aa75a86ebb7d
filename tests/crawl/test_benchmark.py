import json
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.slow
def test_the_benchmark_runs(tmp_path, installed_runtimes):
    command = [sys.executable, "-m", "benchmarks.scan", "help", "scale", "--size", "0.002"]
    subprocess.run([*command, "--json", tmp_path / "out.json"], cwd=ROOT, check=True)
    *_, growth, _ = json.loads((tmp_path / "out.json").read_text())["rows"]
    # Four repos in five have no tokenizer, and cost no request.
    assert growth["figures"]["200"]["counts"]["tree"] == 40
    assert growth["figures"]["200"]["coordinator_mb"] < 250


@pytest.mark.slow
def test_a_part_that_fails_does_not_stop_the_others(tmp_path, installed_runtimes):
    (tmp_path / "empty").mkdir()
    command = [sys.executable, "-m", "benchmarks.scan", "real", "help", "--folders"]
    arguments = [tmp_path / "empty", "--json", tmp_path / "out.json"]
    assert subprocess.run([*command, *arguments], cwd=ROOT).returncode == 1
    document = json.loads((tmp_path / "out.json").read_text())
    assert document["failed"] == ["real"]
    assert document["rows"][-1]["measure"] == "`tokmend --help`"
