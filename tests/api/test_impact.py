"""`impact`, and the specs that only a caller may give."""

import json
import zipfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

import tokmend
from tests.loaders.fixtures import LASTING, NEW, OLD, V4, V5, part, repo
from tests.rules.cases import BASES
from tests.support import read_tree, write_tree
from tests.targets import changes
from tokmend.cli.app import app
from tokmend.core.paths import cache_dir
from tokmend.loaders.pinning import pin_specs

# With merges that both releases read.
MERGES = [" ".join(pair) for pair in part("byte-bpe", "model", "merges")]
SOUND = changes.edited(
    read_tree(BASES / "byte-bpe"), "tokenizer.json", lambda doc: doc["model"].update(merges=MERGES)
)
RANDOM = changes.edited(SOUND, "tokenizer.json", lambda doc: doc["model"].update(dropout=0.1))
# Enough of the library for its driver. It gives every text the one id ANSWER.
BRANCH = """
from types import SimpleNamespace

class Tokenizer:
    padding = truncation = None
    from_file = classmethod(lambda cls, path: LOADING)
    compile = lambda self: self
    encode = lambda self, text, **options: SimpleNamespace(ids=[ANSWER])
    decode = lambda self, ids, **options: ""
    get_vocab_size = lambda self, **options: 300
"""


def run(*arguments):
    return CliRunner().invoke(app, ["impact", *arguments], catch_exceptions=False)


def wheel(version, answer=7, loading="cls()"):
    name = "tokenizers"
    code = BRANCH.replace("ANSWER", str(answer)).replace("LOADING", loading)
    path = Path("wheels, mine", f"{name}-{version}-py3-none-any.whl")
    path.parent.mkdir(exist_ok=True)
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}/__init__.py", code)
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )
        archive.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        archive.writestr(f"{info}/RECORD", "")
    return str(path)


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("default", "not one release"),
        ("transformers", "needs one exact version"),
        ("absent.whl", "cannot read the wheel"),
        ("transformers.js==latest", "none of the loaders that come as wheels"),
    ],
)
def test_a_wrong_spec_is_named(spec, said):
    with pytest.raises(tokmend.TokmendError, match=said):
        tokmend.impact(".", OLD, spec)


def test_settings_cannot_name_a_wheel():
    write_tree(".", SOUND | {"tokmend.toml": f'[lint]\nruntimes = ["{wheel("1.1.0")}"]\n'})
    with pytest.raises(tokmend.TokmendError, match="unknown runtime"):
        tokmend.check(".")
    assert not (cache_dir() / "runtimes").exists()


@pytest.mark.slow
def test_an_owner_is_grouped_by_cause_and_ordered_by_downloads(hub, installed_runtimes):
    hub.add_repo("acme/sound", SOUND, downloads=900)
    hub.add_repo("acme/rare", RANDOM, downloads=5)
    hub.add_repo("acme/popular", RANDOM | {"config.json": "{}"}, downloads=700)
    hub.add_repo("acme/vision", {"config.json": "{}"})
    hub.add_repo("acme/gated", SOUND, gated=True)
    shown = run("acme", "--from", OLD, "--to", NEW)
    assert shown.exit_code == 1
    assert shown.stdout.count("bpe-dropout: it no longer loads") == 1
    assert shown.stdout.index("acme/popular  700") < shown.stdout.index("acme/rare  5")
    assert "acme/sound" not in shown.stdout
    assert "acme/gated: not checked (denied)" in shown.stdout
    printed = json.loads(
        run("acme/sound", "acme/rare", "--from", OLD, "--to", NEW, "--format", "json").stdout
    )
    verdicts = [(target["target"], target["changed"]) for target in printed["targets"]]
    assert verdicts == [("acme/sound", False), ("acme/rare", True)]
    assert run("acme/sound", "--from", OLD, "--to", NEW).exit_code == 0
    assert run("acme/sound", "nobody", "--from", OLD, "--to", NEW).exit_code == 3


@pytest.mark.slow
def test_what_neither_release_reads_is_not_called_unchanged(installed_runtimes):
    files = read_tree(BASES / "bert")
    del files["tokenizer.json"]
    shown = run(str(write_tree("model", files)), "--from", OLD, "--to", NEW).stdout
    assert "model: not compared: there is no tokenizer.json" in shown
    assert "no change" not in shown


@pytest.mark.slow
def test_transformers_5_changes_only_what_it_rebuilds_or_omits(installed_runtimes):
    split = [{"type": "Digits", "individual_digits": True}, part("byte-bpe", "pre_tokenizer")]
    repo(
        "tree/rebuilt",
        "byte-bpe",
        tokenizer={"pre_tokenizer": {"type": "Sequence", "pretokenizers": split}},
        tokenizer_config={"tokenizer_class": "GPT2Tokenizer"},
    )
    repo(
        "tree/pairs",
        "bert",
        tokenizer_config={"tokenizer_class": "PreTrainedTokenizerFast"},
        config={"type_vocab_size": 2, "architectures": ["BertForSequenceClassification"]},
    )
    repo("tree/sound", "chat")
    (target,) = tokmend.impact("tree", V4, V5).targets
    assert [(change.folder, change.effect, change.rule) for change in target.changes] == [
        ("pairs", "pair", "token-type-ids"),
        ("rebuilt", "ids", "class-rebuilds-pipeline"),
    ]
    assert all(change.fix for change in target.changes)


@pytest.mark.slow
def test_an_upgrade_that_cures_a_failure_offers_no_fix(installed_runtimes):
    repo("model", "chat", tokenizer_config={"extra_special_tokens": ["<|im_start|>"]})
    (change,) = tokmend.impact("model", V4, V5).targets[0].changes
    assert (change.effect, change.rule, change.fix) == ("loads", "extra-special-tokens-list", None)
    (change,) = tokmend.impact("model", V5, V4).targets[0].changes
    assert (change.effect, change.rule) == ("fails", "extra-special-tokens-list")
    assert change.fix


@pytest.mark.slow
def test_a_rebuilt_wheel_is_installed_again(real_runtimes):
    (cache_dir() / "runtimes").mkdir(parents=True)
    (cache_dir() / "runtimes" / "tokenizers-1.0.1").symlink_to(LASTING / "tokenizers-1.0.1")
    folder = write_tree("model", SOUND)
    for answer in (7, 8):
        result = tokmend.impact(folder, NEW, wheel("1.1.0.dev0", answer))
        assert result.after.startswith("tokenizers==1.1.0.dev0+")
        assert result.targets[0].changes[0].evidence.actual == (answer,)


@pytest.mark.slow
def test_a_release_that_crashes_on_a_text_is_a_change(real_runtimes):
    crashing = wheel("1.2.0", '__import__("os").abort() if "Привет" in text else 7')
    (target,) = tokmend.impact(write_tree("model", SOUND), wheel("1.1.0"), crashing).targets
    assert [change.effect for change in target.changes] == ["fails"]


@pytest.mark.slow
def test_each_distinct_tokenizer_runs_once(hub, real_runtimes, tmp_path):
    def loads_for(copies):
        log = tmp_path / f"loads-{copies}"
        counting = f'open({str(log)!r}, "a").write(".") and cls()'
        for number in range(copies):
            config = json.dumps({"model_type": "gpt2", "n_layer": number + 1})
            hub.add_repo(f"owner{copies}/model{number}", SOUND | {"config.json": config})
        result = tokmend.impact(f"owner{copies}", wheel("1.1.0"), wheel("1.2.0", loading=counting))
        assert [target.status for target in result.targets] == ["checked"] * copies
        return len(log.read_text())

    assert loads_for(6) == loads_for(1)


def test_latest_is_the_newest_release_on_the_index(monkeypatch):
    for version in ("1.9.0", "1.10.0", "2.0.0rc1"):
        wheels = Path(wheel(version)).parent.absolute()
    Path("links").symlink_to(wheels)
    Path("uv.toml").write_text(f'no-index = true\nfind-links = ["{Path("links").absolute()}"]\n')
    monkeypatch.setenv("UV_CONFIG_FILE", str(Path("uv.toml").absolute()))
    assert pin_specs([f"{V4},Tokenizers == LATEST"]) == [f"{V4},tokenizers==1.10.0"]


@pytest.mark.slow
def test_a_clone_without_its_lfs_files_is_not_called_unchanged(installed_runtimes):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 9\n"
    write_tree("clone", SOUND | {"tokenizer.json": pointer})
    result = run("./clone", "--from", OLD, "--to", NEW)
    assert (result.exit_code, "git lfs pull" in result.stdout) == (3, True)
