"""Each example in config/ runs against the loopback Hub, with its paths moved into a folder."""

import configparser
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from msgspec import inspect

from tests.schedule.support import FIXABLE, invoke
from tests.support import ROOT, write_tree
from tokmend.lint.selection import rule_names
from tokmend.loaders.installer import uv_environment
from tokmend.settings import Settings, load_settings

CONFIG = ROOT / "config"
EXAMPLE = (CONFIG / "tokmend.toml").read_text()
BIN = Path(sys.executable).parent
PREVIEW = "Pull requests: 1 would open."


@pytest.fixture
def owner(hub, monkeypatch):
    hub.add_repo("your-org/model", FIXABLE)
    monkeypatch.setenv("HF_TOKEN", hub.add_account("bot", orgs=["your-org"]))
    yield
    assert not hub.writes


def setting_names(table):
    for field in table.fields:
        kind = getattr(field.type, "item_type", field.type)
        if isinstance(kind, inspect.StructType):
            yield from setting_names(kind)
        elif field.name not in ("directory", "teams"):
            yield field.encode_name


def load(text):
    Path("tokmend.toml").write_text(text)
    return load_settings()


def uncommented(text):
    return re.sub(r"(?m)^#(?=[A-Za-z\[])", "", text)


def shell(script, **variables):
    environment = {**os.environ, "PATH": f"{Path.cwd()}/bin:{BIN}:{os.defpath}", **variables}
    done = subprocess.run(
        ["sh", "-ec", script], env=environment, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def add_commands(**scripts):
    for name, script in scripts.items():
        write_tree("bin", {name: f"#!/bin/sh\n{script}\n"}).joinpath(name).chmod(0o755)


def test_the_example_and_the_reference_name_every_setting():
    names = sorted(setting_names(inspect.type_info(Settings)))
    assert sorted(re.findall(r"(?m)^([a-z-]+) = ", uncommented(EXAMPLE))) == names
    reference = (ROOT / "docs" / "settings.md").read_text().partition("## Environment")[0]
    assert sorted(re.findall(r"(?m)^\| `([a-z-]+)` \|", reference)) == names


def test_the_example_has_valid_values_and_the_true_defaults():
    settings = load(uncommented(EXAMPLE))
    lint = settings.lint
    assert rule_names([*lint.ignore, *lint.severity, *settings.publish.unsafe_rules])
    defaults = re.sub(r"(?m)^# .*Example\b.*\n(#[A-Za-z\[].*\n)+", "", EXAMPLE)
    assert load(uncommented(defaults)) == load(EXAMPLE)


def test_every_schedule_says_where_its_state_lives():
    schedules = [path for path in CONFIG.rglob("*.*") if path.suffix != ".toml"]
    assert all("\n# State: " in path.read_text() for path in [*schedules, CONFIG / "crontab"])


@pytest.mark.slow
def test_cron(owner):
    home = write_tree(Path.cwd(), {"tokmend/tokmend.toml": EXAMPLE})
    (home / "tokmend" / "venv").symlink_to(BIN.parent)
    command = (CONFIG / "crontab").read_text().splitlines()[-1].split(maxsplit=5)[5]
    assert shell(command, HOME=str(home)) == ""
    assert PREVIEW in (home / "tokmend" / "run.log").read_text()
    assert (home / "tokmend" / "tokmend.db").exists()


@pytest.mark.slow
def test_systemd(owner, monkeypatch):
    unit = configparser.ConfigParser(interpolation=None)
    text = (CONFIG / "systemd" / "tokmend.service").read_text()
    unit.read_string(re.sub(r"/(etc|var)/", rf"{Path.cwd()}/\1/", text))
    for assignment in unit["Service"]["Environment"].split():
        monkeypatch.setenv(*assignment.split("="))
    # The service may write to its own two folders alone.
    for name in ("UV_CACHE_DIR", "UV_PYTHON_INSTALL_DIR"):
        assert Path(uv_environment()[name]).is_relative_to(Path.cwd() / "var/cache/tokmend")
    write_tree(".", {"etc/tokmend/tokmend.toml": EXAMPLE})
    result = invoke(*shlex.split(unit["Service"]["ExecStart"])[1:])
    assert result.exit_code == 0 and PREVIEW in result.stdout
    assert os.listdir("etc/tokmend") == ["tokmend.toml"]  # noqa: PTH208
    assert Path("var/lib/tokmend/tokmend-report.html").exists()
    assert Path("var/cache/tokmend/files").is_dir()


@pytest.mark.slow
def test_github_actions_keeps_its_database(owner, monkeypatch):
    workflow = yaml.safe_load((CONFIG / "github-actions.yml").read_text())
    steps = workflow["jobs"]["run"]["steps"]
    variables = {"TOKMEND_SOURCE": "git+url", "GITHUB_STEP_SUMMARY": "a.md", **workflow["env"]}
    home = Path.cwd()
    for day in (1, 2):
        monkeypatch.chdir(write_tree(home / f"runner-{day}", {"tokmend.toml": EXAMPLE}))
        add_commands(pip='echo "$@"')
        output = ""
        for step in steps:
            if "run" in step:
                output += shell(step["run"], **variables)
            elif "cache/save" in step["uses"]:
                shutil.copytree(step["with"]["path"], home / f"cache-{day}")
            elif "cache/restore" in step["uses"] and day > 1:
                shutil.copytree(home / "cache-1", step["with"]["path"])
        assert "install tokmend @ git+url" in output and PREVIEW in output
        assert f"Scan {day}: 1 repo" in output
    for report in (Path("a.md"), Path(steps[-1]["with"]["path"], "tokmend-report.html")):
        assert "your-org/model" in report.read_text()


def test_github_actions_refuses_a_public_repository():
    workflow = yaml.safe_load((CONFIG / "github-actions.yml").read_text())
    first = workflow["jobs"]["run"]["steps"][0]["run"]
    with pytest.raises(AssertionError):
        shell(first, IS_PRIVATE="false")
    assert shell(first, IS_PRIVATE="true") == ""
    assert shell(first, IS_PRIVATE="false", TOKMEND_PUBLIC="true") == ""


@pytest.mark.slow
def test_hugging_face_jobs_keeps_its_database(owner):
    bucket = write_tree(Path.cwd() / "mounted", {"other": ""})
    script = re.sub(r"/bucket\b", str(bucket), (CONFIG / "hf-jobs.sh").read_text())
    write_tree(".", {"mine.toml": EXAMPLE, "hf-jobs.sh": script})
    # In place of the service: take the variables, skip the schedule and the image, and run it.
    start_job = """
    while [ "$1" != -- ]; do if [ "$1" = --env ]; then export "$2"; fi; shift; done
    shift 3; exec "$@"
    """
    add_commands(hf=start_job, pip='echo "$@"')
    for day in (1, 2):
        output = shell("sh hf-jobs.sh git+url mine.toml your-org/state", TMPDIR=str(Path.cwd()))
        assert "tokmend @ git+url" in output and PREVIEW in output
        assert f"Scan {day}: 1 repo" in output
    assert "your-org/model" in (bucket / "tokmend-report.html").read_text()


def test_kubernetes(owner):
    text = re.sub(r"/(etc|data)\b", rf"{Path.cwd()}/\1", (CONFIG / "kubernetes.yml").read_text())
    settings, _, job = yaml.safe_load_all(text)
    (container,) = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    write_tree(mounts["settings"], settings["data"])
    result = invoke(*container["args"])
    assert result.exit_code == 0 and '"would-open": 1' in result.stdout
    assert Path(mounts["data"], "tokmend-report.html").exists()
