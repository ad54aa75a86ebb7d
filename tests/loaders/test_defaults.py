"""The default loaders: how they are chosen and managed, and what happens without them."""

import json
import re
import shutil
import socket

import pytest

import tokmend
from tests.loaders.fixtures import V4, V5, repo
from tests.rules.cases import BASES
from tests.support import FOUNDING, ROOT, read_tree, write_tree
from tests.support import tokmend as run
from tokmend.core.options import LOADERS_NOT_RUN
from tokmend.core.paths import cache_dir
from tokmend.loaders import installer
from tokmend.loaders.specs import NAMED_SETS
from tokmend.settings import settings_for

BROKEN_ON_BOTH = {"model_max_length": "long"}


@pytest.fixture
def no_index(tmp_path, monkeypatch):
    settings = tmp_path / "uv.toml"
    settings.write_text("no-index = true\noffline = true\n")
    monkeypatch.setenv("UV_CONFIG_FILE", str(settings))
    monkeypatch.delenv("TOKMEND_RUNTIMES")


def test_without_an_index_the_static_rules_run_and_it_is_said_once(no_index):
    done = run("check", BASES / "bert", FOUNDING / "merges-with-spaces")
    assert done.returncode == 3 and "merge-with-space" in done.stdout
    assert done.stderr.startswith("warning: transformers was not run")
    assert len(done.stderr.splitlines()) == 1
    assert done.stdout.count(f"not checked (error): {LOADERS_NOT_RUN}") == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("format_", "shown"), [("sarif", '"executionSuccessful": false'), ("github", "::error")]
)
def test_every_format_says_that_the_loaders_did_not_run(no_index, format_, shown):
    done = run("check", BASES / "bert", "--format", format_)
    assert done.returncode == 3 and shown in done.stdout and LOADERS_NOT_RUN in done.stdout


def test_no_function_passes_or_writes_without_the_loaders(no_index, tmp_path):
    folder = write_tree(tmp_path / "repo", files := read_tree(FOUNDING / "merges-with-spaces"))
    sound = BASES / "bert"
    encoded, compared = tokmend.encode(sound, "a"), tokmend.diff(sound, sound)
    for result in (tokmend.fix(folder), encoded, compared):
        assert result.status == "error" and result.reason.startswith(LOADERS_NOT_RUN)
    assert encoded.encodings and compared.tokenizers and not compared.same
    with pytest.raises(tokmend.NotCheckedError, match=LOADERS_NOT_RUN):
        tokmend.edit(folder, add_tokens="<new>")
    with pytest.raises(tokmend.NotCheckedError, match=LOADERS_NOT_RUN):
        tokmend.rename(folder, {"a": "b"})
    assert read_tree(folder) == files


def test_a_lone_file_needs_no_loader(no_index, tmp_path):
    lone = shutil.copy(BASES / "bert/tokenizer.json", tmp_path / "mine.json")
    assert tokmend.check(lone).status == "checked"


def test_it_is_recorded_as_skipped_and_guard_does_not_pass(no_index, caplog):
    result = tokmend.check(BASES / "bert")
    assert result.status == "error" and "package index" in result.reason
    reasons = {each.rule: each.reason for each in result.skipped}
    assert V4 in reasons["runtime-load-failure"] and V5 in reasons["runtime-disagreement"]
    with pytest.raises(tokmend.CheckFailedError, match=LOADERS_NOT_RUN):
        tokmend.guard(BASES / "bert")
    assert caplog.text.count("was not run") == 1


def test_a_cache_that_cannot_be_written_is_named(no_index, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert tokmend.check(BASES / "bert").skipped
    assert "cannot write to" in caplog.text


def test_an_index_that_never_answers_is_given_up(monkeypatch, caplog):
    monkeypatch.delenv("TOKMEND_RUNTIMES")
    monkeypatch.setattr(installer, "_INDEX_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert tokmend.check(BASES / "bert").skipped
    assert "gives no answer" in caplog.text


def test_a_loader_that_was_asked_for_is_still_required(no_index):
    with pytest.raises(tokmend.TokmendError, match="cannot install runtime"):
        tokmend.check(BASES / "bert", runtimes="default")
    with pytest.raises(tokmend.TokmendError, match="cannot install runtime"):
        tokmend.install_runtimes()


@pytest.mark.parametrize("none", [[], "none", [" None "]])
def test_none_installs_nothing_and_skips_nothing(no_index, none):
    assert not tokmend.check(BASES / "bert", runtimes=none).skipped
    assert not (cache_dir() / "runtimes").exists()


def test_none_stands_alone():
    with pytest.raises(tokmend.TokmendError, match="cannot be given together"):
        tokmend.check(BASES / "bert", runtimes=["none", V4])


@pytest.mark.parametrize(
    ("line", "runtimes"), [("", None), ("runtimes = []", ()), ("runtimes = 'all'", None)]
)
def test_settings_beside_a_download_add_no_loader(tmp_path, line, runtimes):
    (tmp_path / "tokmend.toml").write_text(f"[lint]\n{line}\n")
    assert settings_for(tmp_path, None).lint.runtimes == runtimes


@pytest.mark.parametrize("spec", NAMED_SETS["default"])
def test_a_lock_pins_every_package_by_hash_and_names_no_host(spec):
    text = (ROOT / f"bot/tokmend/loaders/locks/{spec.replace('==', '-')}.txt").read_text()
    entries = text.replace("\\\n", "").splitlines()
    assert all(re.match(r"[\w.-]+==\S+ .*--hash=sha256:", each) for each in entries)
    assert any(each.startswith(f"{spec} ") for each in entries) and "://" not in text


def test_an_environment_with_other_packages_than_the_lock_is_not_a_default_one(no_index):
    directory = cache_dir() / "runtimes" / V4.replace("==", "-")
    (directory / "bin").mkdir(parents=True)
    (directory / "bin/python").touch()
    packages = directory / "lib/python3.11/site-packages"
    lock = (ROOT / f"bot/tokmend/loaders/locks/{directory.name}.txt").read_text()
    for name, version in re.findall(r"^(\S+)==(\S+)", lock, re.M):
        write_tree(packages, {f"{name.replace('-', '_')}-{version}.dist-info/RECORD": ""})
    assert [each.installed for each in tokmend.list_runtimes()] == [True, False]
    (regex,) = packages.glob("regex-*")
    regex.rename(tmp := regex.with_suffix(".gone"))
    assert not tokmend.list_runtimes()[0].installed
    tmp.rename(regex)
    write_tree(packages, {"extra-99.0.dist-info/RECORD": ""})
    found = [(each.spec, each.default, each.installed) for each in tokmend.list_runtimes()]
    assert found == [(V4, True, False), (V5, True, False), (V4, False, True)]


@pytest.mark.slow
def test_both_versions_run_by_default(default_runtimes, tmp_path):
    done = run("check", repo(tmp_path, "bert", tokenizer_config=BROKEN_ON_BOTH), "--format", "json")
    assert done.returncode == 1 and not done.stderr
    assert re.search(rf'"runtimes": \[\s*"{V4}",\s*"{V5}"', json.dumps(json.loads(done.stdout)))


@pytest.mark.slow
def test_a_scan_without_them_resolves_nothing_and_the_next_checks_again(
    default_runtimes, hub, tmp_path, monkeypatch
):
    def scan():
        tokmend.scan("acme", db=tmp_path / "db")
        with tokmend.Database(tmp_path / "db") as database:
            return [each.rule for each in database.findings(rule="runtime-load-failure")]

    hub.add_repo("acme/first", repo(tmp_path / "a", "bert", config={"hidden_size": 0.5}))
    assert len(scan()) == 1
    hub.add_repo("acme/second", repo(tmp_path / "b", "bert", config={"hidden_size": 1.5}))
    with monkeypatch.context() as offline:
        offline.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        offline.setenv("UV_OFFLINE", "1")
        assert len(scan()) == 1
    assert len(scan()) == 2
