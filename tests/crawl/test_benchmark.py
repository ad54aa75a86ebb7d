import json
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.slow
def test_the_benchmark_runs(tmp_path):
    command = [sys.executable, "-m", "benchmarks.scan", "help", "scale", "--size", "0.002"]
    subprocess.run([*command, "--json", tmp_path / "out.json"], cwd=ROOT, check=True)
    *_, growth, memory = json.loads((tmp_path / "out.json").read_text())["rows"]
    # Half of the repos have no tokenizer, and cost no request.
    assert growth["figures"]["200"]["counts"]["tree"] == 100
    assert memory["met"]
