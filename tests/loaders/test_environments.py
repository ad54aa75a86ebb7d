"""The real uv installs tiny wheels, made here, from a local folder."""

import json
import shutil
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from msgspec.structs import replace

import tokmend
from tests.rules.cases import BASES
from tests.support import tokmend as run
from tests.support import write_tree
from tokmend.core.errors import TokmendError
from tokmend.core.paths import cache_dir
from tokmend.loaders.environments import prepare_like, prepare_runtimes
from tokmend.loaders.installer import uv_environment

SPEC = "tokenizers==0.15.2"


@pytest.fixture
def wheels(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "tokmend")
    folder = tmp_path / "wheels"
    folder.mkdir()
    settings = tmp_path / "uv.toml"
    settings.write_text(f"no-index = true\noffline = true\nfind-links = ['{folder}']\n")
    monkeypatch.setenv("UV_CONFIG_FILE", str(settings))

    def add(version="0.15.2", code=""):
        info = f"tokenizers-{version}.dist-info"
        with zipfile.ZipFile(folder / f"tokenizers-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("tokenizers.py", code)
            wheel.writestr(
                f"{info}/METADATA", f"Metadata-Version: 2.1\nName: tokenizers\nVersion: {version}\n"
            )
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", f"tokenizers.py,,{len(code)}\n")
        return folder

    return add


def environments():
    return sorted(path.name for path in (cache_dir() / "runtimes").iterdir() if path.is_dir())


def test_an_environment_is_made_once_and_kept(wheels, caplog, monkeypatch):
    monkeypatch.setenv("PATH", "")
    folder = wheels()
    (runtime,) = prepare_runtimes([" Tokenizers == 0.15.2 "])
    assert (runtime.spec, runtime.tokenizers) == ("Tokenizers == 0.15.2", (0, 15, 2))
    where = subprocess.check_output([runtime.python, "-c", "import tokenizers as t; print(t)"])
    assert str(cache_dir()).encode() in where
    shutil.rmtree(folder)
    assert prepare_runtimes([SPEC])[0].python == runtime.python
    assert caplog.text.count("Installing") == 1


def test_runs_at_one_time_share_one_install(wheels, caplog):
    wheels()
    with ThreadPoolExecutor(3) as threads:
        results = set(threads.map(prepare_runtimes, [[SPEC]] * 3))
    assert len(results) == 1
    assert caplog.text.count("Installing") == 1


def test_what_an_interrupted_or_damaged_install_left_is_replaced(wheels):
    wheels()
    for name in ("tokenizers-0.15.2.partial", "tokenizers-0.15.2"):
        (cache_dir() / "runtimes" / name / "bin").mkdir(parents=True)
    (runtime,) = prepare_runtimes([SPEC])
    assert Path(runtime.python).is_file()
    assert environments() == ["tokenizers-0.15.2"]


def test_an_environment_that_lost_a_package_is_installed_again(wheels):
    wheels()
    prepare_runtimes([SPEC])
    (module,) = cache_dir().glob("runtimes/*/lib/*/*/tokenizers.py")
    module.unlink()
    assert SPEC not in [each.spec for each in tokmend.list_runtimes()]
    prepare_runtimes([SPEC])
    assert module.exists()


@pytest.mark.slow
@pytest.mark.parametrize("repair", [tokmend.install_runtimes, prepare_runtimes])
def test_a_damaged_file_is_never_blamed_on_the_repo(wheels, repair):
    wheels(code="# sound")
    prepare_runtimes([SPEC])
    (module,) = cache_dir().glob("runtimes/*/lib/*/*/tokenizers.py")
    module.write_text("")
    if repair is prepare_runtimes:
        result = tokmend.check(BASES / "bert", runtimes=[SPEC])
        assert (result.status, result.findings) == ("error", ())
        assert "tokenizers.py has been changed" in result.reason
    repair([SPEC])
    assert module.read_text() == "# sound"


def test_uv_needs_no_cache_of_its_own(wheels, monkeypatch):
    wheels()
    monkeypatch.delenv("UV_CACHE_DIR", raising=False)
    write_tree(cache_dir().parent, {"uv": "not a folder"})
    assert prepare_runtimes([SPEC])


def test_an_unsupported_tokenizers_of_our_own_stops_the_command(tmp_path):
    metadata = "Metadata-Version: 2.1\nName: tokenizers\nVersion: 1.0.0\n"
    write_tree(tmp_path, {"tokenizers-1.0.0.dist-info/METADATA": metadata})
    done = run("check", BASES / "bert", env={"PYTHONPATH": str(tmp_path)})
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "needs tokenizers>=0.22.2,<1, and its environment has 1.0.0" in done.stderr


def test_a_library_of_our_own_that_does_not_import_is_no_finding(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(write_tree(tmp_path, {"jinja2.py": "import lost_package"}))
    result = tokmend.check(BASES / "chat")
    assert (result.status, result.findings) == ("error", ()) and "lost_package" in result.reason


def test_a_missing_release_is_an_error_and_no_result(wheels):
    wheels("0.14.0")
    with pytest.raises(TokmendError, match=f"cannot install runtime {SPEC}: .*0.15.2"):
        tokmend.check(BASES / "bert", runtimes=[SPEC])
    assert environments() == []


def test_a_release_that_does_not_import_is_not_kept(wheels):
    wheels(code="raise ImportError('built for another machine')")
    with pytest.raises(TokmendError, match=r"cannot install.*built for another machine"):
        prepare_runtimes([SPEC])
    assert environments() == []


def test_the_uv_settings_of_a_repo_under_check_are_not_read(wheels, monkeypatch, tmp_path):
    wheels()
    (tmp_path / "home/uv").mkdir(parents=True)
    (tmp_path / "uv.toml").rename(tmp_path / "home/uv/uv.toml")
    monkeypatch.delenv("UV_CONFIG_FILE")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "home"))
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo/uv.toml").write_text("this is not TOML")
    monkeypatch.chdir(tmp_path / "repo")
    assert prepare_runtimes([SPEC])[0].version == (0, 15, 2)


def test_another_machine_installs_the_same_release(wheels):
    wheels()
    (runtime,) = prepare_runtimes([SPEC])
    shutil.rmtree(cache_dir())
    assert prepare_like(replace(runtime, python="/elsewhere/bin/python")) == runtime
    assert Path(runtime.python).is_file()


def test_uv_gets_index_settings_and_no_token(monkeypatch):
    for name in ("UV_INDEX_URL", "UV_DEFAULT_INDEX"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    monkeypatch.setenv("PIP_INDEX_URL", "https://index.example/simple")
    assert "hf_secret" not in uv_environment().values()
    assert uv_environment()["UV_DEFAULT_INDEX"] == "https://index.example/simple"
    monkeypatch.setenv("UV_DEFAULT_INDEX", "https://own.example/simple")
    assert uv_environment()["UV_DEFAULT_INDEX"] == "https://own.example/simple"


@pytest.mark.slow
def test_the_command_installs_lists_and_removes(wheels):
    def listed():
        rows = json.loads(run("runtimes", "list", "--format", "json").stdout)
        return [each["spec"] for each in rows if each["installed"]]

    wheels()
    assert "is ready" in run("runtimes", "install", SPEC).stdout
    assert listed() == [SPEC]
    assert tokmend.remove_runtimes() == []
    assert f"Removed {SPEC}" in run("runtimes", "remove", SPEC).stdout
    assert environments() == []
