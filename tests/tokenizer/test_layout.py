"""The formats' names decide what is fetched, and when the pre-commit hook fires."""

import re
from pathlib import Path

import pytest
import yaml

from tokmend.tokenizer.layout import watched_paths

HOOKS = Path(__file__).parents[2] / ".pre-commit-hooks.yaml"


def hook_pattern():
    return yaml.safe_load(HOOKS.read_text())[0]["files"]


def test_the_hook_fires_for_the_files_that_are_read(request):
    if request.config.getoption("--update"):
        HOOKS.write_text(HOOKS.read_text().replace(hook_pattern(), watched_paths()))
    assert hook_pattern() == watched_paths(), "run this test with --update"


@pytest.mark.parametrize(
    "path",
    [
        "tokenizer.json",
        "q/Model-Q4_K_M.GGUF",
        "adapter_config.json",
        "processor_config.json",
        "sub/preprocessor_config.json",
        "model_index.json",
        "modules.json",
        "tokenizer.4.0.json",
        "test-vocab.txt",
        "SPIECE.model",
        "tekken.json",
        "additional_chat_templates/tools.jinja",
    ],
)
def test_the_hook_fires_for(path):
    assert re.search(hook_pattern(), path)


@pytest.mark.parametrize("path", ["README.md", "tsconfig.json", "word2vec.model", "a.gguf/b.py"])
def test_the_hook_rests_for(path):
    assert not re.search(hook_pattern(), path)
