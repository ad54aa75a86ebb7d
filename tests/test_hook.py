"""The pre-commit hook, run by pre-commit itself from `git commit`."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import ROOT, write_tree
from tests.targets import changes
from tests.targets.changes import CHAT, RETRAINED

FLAWED = changes.without_prompt(CHAT)
STRICT = {"args": ["--fail-on", "warning"]}


def run(*command, cwd="model"):
    identity = {
        f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | identity | {"PATH": path}
    return subprocess.run(
        command, cwd=cwd, env=environment, capture_output=True, text=True, check=False
    )


def commit(files, *flags):
    """Return what the hook printed if it stops the commit, and else None."""
    write_tree("model", files)
    run("git", "add", "-A")
    done = run("git", "commit", "-m", "A change", *flags)
    return done.stdout + done.stderr if done.returncode else None


def start(source):
    write_tree("model", {".pre-commit-config.yaml": yaml.safe_dump({"repos": [source]})})
    run("git", "init")
    assert run("pre-commit", "install").returncode == 0


def from_this_environment():
    """The published hook, without the minute that installing tokmend takes."""
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    return {"repo": "local", "hooks": [hook | STRICT | {"language": "system"}]}


@pytest.mark.slow
def test_the_hook_stops_only_what_a_commit_introduces():
    start(from_this_environment())
    assert "generation-prompt-ignored" in commit(FLAWED)
    assert commit(FLAWED, "--no-verify") is None
    assert commit(changes.with_token(FLAWED, "<tool>")) is None
    swapped = changes.with_token(changes.swapped(FLAWED), "<tool>")
    said = commit(swapped, "--all")
    assert "error[ids-changed]" in said
    assert "warning[generation-prompt-ignored]" not in said
    assert commit(swapped | RETRAINED) is None


@pytest.mark.slow
def test_the_hook_stops_a_commit_that_only_deletes_the_tokenizer():
    start(from_this_environment())
    assert commit({"README.md": "No tokenizer yet"}) is None
    assert commit(CHAT, "--no-verify") is None
    Path("model/tokenizer.json").unlink()
    assert "error[missing-tokenizer-file]" in commit({})


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("git-lfs"), reason="Git LFS is not installed")
def test_the_hook_reads_files_in_lfs():
    start(from_this_environment())
    run("git", "lfs", "install", "--local")
    run("git", "lfs", "track", "tokenizer.json", "*.safetensors")
    assert commit(CHAT) is None
    assert run("git", "show", "HEAD:tokenizer.json").stdout.startswith("version https://git-lfs")
    assert "error[ids-changed]" in commit(changes.swapped(CHAT))
    assert commit(changes.swapped(CHAT) | RETRAINED) is None


@pytest.mark.exhaustive
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="pre-commit installs from a git clone")
def test_pre_commit_installs_the_hook_from_a_clone():
    head = run("git", "rev-parse", "HEAD", cwd=ROOT).stdout.strip()
    start({"repo": str(ROOT), "rev": head, "hooks": [{"id": "tokmend"}]})
    assert commit(CHAT) is None
    assert "error[ids-changed]" in commit(changes.swapped(CHAT))
