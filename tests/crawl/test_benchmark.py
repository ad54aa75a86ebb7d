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
