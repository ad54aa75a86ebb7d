from pathlib import Path

import pytest

import tokmend
from tests.support import FOUNDING, read_tree, write_tree
from tokmend.lint.selection import LintPlan
from tokmend.settings import load_settings

CLEAN = '[lint]\nfail-on = "warning"\nignore = ["vocab-holes"]\n'


def load(content, name="tokmend.toml"):
    return load_settings(write_tree(Path(), {name: content}) / name)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.encode("utf-16"),
        '[Lint]\nFAIL_ON = " Warning"\nignore = "vocab-holes"\n',
        CLEAN.replace("[lint]", "[tool.tokmend.lint]"),
    ],
)
def test_ordinary_variations_give_the_same_settings(content):
    assert load(content) == load(CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[lint]\nignroe = []", "Did you mean 'ignore'"),
        ('[lint]\nignore = ["vocab-hole"]', "Did you mean 'vocab-holes'"),
        ('[lint.severity]\nvocab-holes = "eror"', "Did you mean 'error'"),
        ('[lint]\ndb = "x.db"', "belongs at the top"),
        ("[lint]\noldest-tokenizers = 0.20", "in quotes"),
        ('[[lint.repo-ignores]]\nrepos = ["a/*"]', "reason"),
        ("workers = 0", "at least 1"),
        ("[lint", "not valid TOML"),
    ],
)
def test_mistakes_name_their_cause(content, message):
    with pytest.raises(tokmend.TokmendError, match=message):
        LintPlan.resolve(load(content))


def test_paths_are_relative_to_the_file():
    settings = load('db = "state/x.db"', "etc/tokmend.toml")
    assert settings.database() == str(Path.cwd() / "etc/state/x.db")


def test_a_folder_is_checked_under_the_nearest_settings_above_it(tmp_path):
    repo = write_tree(tmp_path / "models" / "bert", read_tree(FOUNDING / "bert-no-post-processor"))
    table = """[tool.tokmend.lint]
        ignore = ["missing-tokenizer-file"]
        severity.missing_post_processor = "error"
    """
    write_tree(tmp_path, {"pyproject.toml": table})
    findings = tokmend.check(repo).findings
    assert [(each.rule, each.severity) for each in findings] == [
        ("missing-post-processor", "error")
    ]


def test_an_ignored_cause_keeps_its_symptom_quiet(hub):
    for name in ("acme/old-bpe", "acme/bpe"):
        hub.add_repo(name, FOUNDING / "merges-with-spaces")
    load('[[lint.repo-ignores]]\nrepos = "ACME/old-*"\nrules = "merge-with-space"\nreason = "Old."')
    assert tokmend.check("acme/old-bpe").findings == ()
    assert [each.rule for each in tokmend.check("acme/bpe").findings] == ["merge-with-space"]


def test_settings_that_came_with_a_download_install_and_read_nothing(tmp_path, caplog):
    theirs = '[lint]\nruntimes = ["tokenizers==0.0.0"]\ncorpus = "absent.txt"'
    repo = write_tree(
        tmp_path, read_tree(FOUNDING / "null-post-processor") | {"tokmend.toml": theirs}
    )
    assert tokmend.check(repo).status == "checked"
    assert "Ignoring runtimes and corpus" in caplog.text
    with pytest.raises(tokmend.TokmendError, match=r"absent\.txt"):
        tokmend.check(repo, config=repo / "tokmend.toml")
