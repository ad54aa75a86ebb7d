import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.support import FOUNDING, read_tree, tokmend, write_tree
from tokmend.cli.app import app

SNAPSHOTS = Path(__file__).parent / "snapshots"
HOSTILE = "\x1b[2J\n::error::x](http://a)%0A,"


def run(*arguments, stdin=None):
    return CliRunner().invoke(app, list(arguments), input=stdin, catch_exceptions=False)


def copy(case, name):
    return write_tree(name, read_tree(FOUNDING / case))


@pytest.fixture
def snapshot(request):
    def compare(name, text):
        if request.config.getoption("--update"):
            write_tree(SNAPSHOTS, {name: text})
        assert text == (SNAPSHOTS / name).read_text()

    return compare


@pytest.fixture
def hostile():
    text = (FOUNDING / "added-id-gap" / "tokenizer.json").read_text()
    write_tree("my run/step,1", {"tokenizer.json": text.replace('"<|b|>"', json.dumps(HOSTILE))})
    return text[: text.index('"id": 610')].count("\n") + 1


def test_text_output(snapshot):
    copy("added-id-gap", "run/checkpoint-1")
    copy("merges-with-spaces", "run/checkpoint-2")
    copy("added-not-in-vocab", "run/checkpoint-3")
    result = run("check", "run", "./absent")
    assert result.exit_code == 3
    snapshot("check.txt", result.stdout)


def test_a_preview_of_a_fix_writes_nothing(snapshot):
    before = read_tree(copy("added-id-gap", "repo"))
    result = run("fix", "repo", "--unsafe", "--diff")
    assert (result.exit_code, read_tree("repo")) == (1, before)
    snapshot("fix.txt", result.stdout)


def test_fix_exits_by_what_remains():
    copy("added-id-gap", "repo")
    assert run("fix", "repo").exit_code == 1
    result = run("fix", "repo", "--unsafe", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["written"]) == (0, ["repo/tokenizer.json"])


def test_json_has_the_documented_fields(hub):
    hub.add_repo("acme/bpe", FOUNDING / "merges-with-spaces")
    hub.add_repo("acme/vision", {"config.json": "{}"})
    listed = "\ufeff# ours\r\nAcme/BPE\r\n\r\nacme/vision\r\nacme/gone\r\n"
    result = run("check", "-", "--format", "JSON", stdin=listed)
    first, *others = json.loads(result.stdout)["targets"]
    assert (first["target"], first["status"]) == ("Acme/BPE", "checked")
    assert (
        first["findings"][0].items()
        >= {
            "rule": "merge-with-space",
            "severity": "error",
            "file": "tokenizer.json",
            "pointer": "/model/merges/0",
            "fix": "safe",
            "runtimes": [],
        }.items()
    )
    assert ([each["status"] for each in others], result.exit_code) == (
        ["no-tokenizer", "not-found"],
        3,
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "code"),
    [
        ([], 0),
        (["--fail-on", "Warning"], 1),
        (["--fail-on", "warning", "--ignore", "Missing_Post_Processor"], 0),
        (["--fail-on", "warning", "--select", "vocab-holes,invalid-json"], 0),
    ],
)
def test_exit_codes(flags, code):
    assert run("check", str(FOUNDING / "bert-no-post-processor"), *flags).exit_code == code


def test_wrong_use_is_one_line_and_exit_2():
    done = tokmend("check", ".", "--select", "merge-with-spaces")
    expected = "error: unknown rule 'merge-with-spaces'. Did you mean 'merge-with-space'?\n"
    assert (done.returncode, done.stdout, done.stderr) == (2, "", expected)


def test_sarif_has_true_lines_and_inert_text(hostile):
    run("check", "my run", "--format", "sarif", "--output", "out.sarif")
    (sarif,) = json.loads(Path("out.sarif").read_text())["runs"]
    result = sarif["results"][0]
    place = result["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "my%20run/step%2C1/tokenizer.json"
    assert (place["region"]["startLine"], result["level"]) == (hostile, "error")
    assert sarif["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
    assert "\x1b" not in result["message"]["text"]
    assert "](" not in result["message"]["text"]


@pytest.mark.slow
@pytest.mark.parametrize("format_", ["text", "sarif", "github"])
def test_every_format_names_the_rules_that_could_not_run(format_):
    copy("null-post-processor", "tuned")
    Path("tuned/README.md").write_text("---\nbase_model: ./absent\n---\n")
    assert "could not run: the base" in run("check", "tuned", "--format", format_).stdout


def test_sarif_doubles_braces():
    Path("chat.jinja").write_text("{% for m in messages %}{{ m.content }{0}{% endfor %}")
    (plain,) = json.loads(run("check", "chat.jinja", "--format", "json").stdout)["targets"]
    (sarif,) = json.loads(run("check", "chat.jinja", "--format", "sarif").stdout)["runs"]
    message = plain["findings"][0]["message"]
    assert "}" in message and message in sarif["results"][0]["message"]["text"].format()


def test_annotations_are_one_line_each(hostile):
    (line,) = run(
        "check", "my run", "--format", "github", "--select", "added-token-id-mismatch"
    ).stdout.splitlines()
    assert line.startswith(f"::error file=my run/step%2C1/tokenizer.json,line={hostile},col=7,")
    assert "%250A" in line


@pytest.mark.slow
def test_repo_text_cannot_drive_the_terminal(hostile):
    for command in (["check"], ["fix", "--unsafe", "--diff"]):
        output = tokmend(*command, "my run").stdout
        assert r"\x1b[2J" in output
        assert "\x1b" not in output
        assert "\n::" not in output


@pytest.mark.slow
def test_a_baseline_lets_only_new_findings_fail():
    copy("added-id-gap", "run/old")
    run("check", "run", "--format", "json", "--output", "baseline.json")
    assert run("check", str(Path("run").absolute()), "--baseline", "baseline.json").exit_code == 0

    copy("added-id-gap", "run/new")
    result = run("check", "./run/", "--baseline", "baseline.json", "--format", "json")
    files = [each["file"] for each in json.loads(result.stdout)["targets"][0]["findings"]]
    assert (result.exit_code, files) == (1, ["new/tokenizer.json"])


def test_rules_lists_and_explains():
    assert "merge-with-space" in run("rules").stdout
    assert "## Who is hurt" in run("rules", "Merge_With_Space").stdout


@pytest.mark.slow
def test_identical_checkpoints_are_one_finding_and_paths_can_be_excluded():
    broken = read_tree(FOUNDING / "merges-with-spaces")
    for folder in ("final", "checkpoint-1", "checkpoint-2", "old/checkpoint-3"):
        write_tree(f"run/{folder}", broken)

    def output(*arguments):
        return CliRunner().invoke(app, [*arguments, "run", "--select", "merge-with-space"]).stdout

    for shown in (output("check"), output("fix", "--diff")):
        assert (shown.count("[merge-with-space]"), "in 4 folders: " in shown) == (1, True)
    assert "1 error, and 3 copies in other folders" in output("check")
    write_tree(".", {"tokmend.toml": '[lint]\nexclude-paths = "checkpoint-*"'})
    assert "Checked 1 target: 1 error." in output("check")
    output("fix")
    assert read_tree("run/checkpoint-1") == broken != read_tree("run/final")
