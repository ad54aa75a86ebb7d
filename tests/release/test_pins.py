"""scripts/move-pins installs and measures, which is too slow here; these are what it relies on."""

import json
import re

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "bot" / "tokmend"


@pytest.mark.parametrize("major", [4, 5])
def test_the_files_that_the_script_rewrites_name_one_release(major):
    script = (ROOT / "scripts" / "move-pins").read_text()
    names = re.findall('"(.+)"', re.search(r"PINNED_IN = \((.*?)\)", script, re.S)[1])
    version = json.loads((PACKAGE / f"tokenizer/transformers{major}.json").read_text())["version"]
    assert names and [name for name in names if version not in (ROOT / name).read_text()] == []
    assert (PACKAGE / f"loaders/locks/transformers-{version}.txt").is_file()
