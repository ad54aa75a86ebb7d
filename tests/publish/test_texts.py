"""What owners read about real defects, and the code that they are given."""

import json
import os
import re
import subprocess

import pytest

import tokmend
from tests.loaders.fixtures import V4, V5, repo
from tests.publish.stage import MERGE_RULE, repo_files
from tests.support import FOUNDING, read_tree
from tests.targets.changes import CHAT
from tokmend.publish import markdown

CUT = {"direction": "Right", "max_length": 8, "strategy": "LongestFirst", "stride": 0}
RUN_EACH = """
import contextlib, io, json, sys
printed = []
for code in json.load(sys.stdin):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        try:
            exec(code, {})
        except Exception as error:
            print("fails:", error)
    printed.append(out.getvalue())
print(json.dumps(printed))
"""


def never_stops(folder):
    return read_tree(repo(folder, "chat", generation_config={"eos_token_id": 0}))


def test_the_title_gives_the_effect_and_the_text_claims_only_what_ran(stage, hub, tmp_path):
    hub.add_repo("acme/chat", never_stops(tmp_path / "chat"))
    stage.scan()
    stage.open(fixes="unsafe")
    [pr] = hub.prs()
    assert pr.title == "Stop generation at <|im_end|> (tokmend)"
    assert pr.description.startswith("**Who is hurt** by such a defect: Everyone who chats")
    assert pr.description.partition("\n")[0].endswith("writes new turns.")
    assert "transformers was not run" in pr.description
    assert "keeps its ids" not in pr.description


def test_eight_checkpoints_are_one_defect(stage, hub):
    files = repo_files(MERGE_RULE).items()
    hub.add_repo("acme/one", {f"checkpoint-{n}/{p}": text for n in range(8) for p, text in files})
    stage.scan()
    stage.open()
    [pr] = hub.prs()
    assert len(pr.changed) == 8
    assert "more fix" not in pr.title
    assert pr.description.count("Who is hurt") == 1
    assert "`checkpoint-3` and 4 more" in pr.description
    assert '"subfolder": "checkpoint-0"' in pr.description


def test_a_renamed_key_reads_as_a_rename(stage, hub):
    hub.add_repo("acme/one", repo_files())
    text = tokmend.rename("acme/one", {"<unk>": "<new>"}, pr=True).pull_request.description
    assert 'named `"<unk>"` | renamed to `"<new>"`' in text


@pytest.mark.slow
def test_the_code_in_a_pull_request_shows_its_effect(
    default_runtimes, real_runtimes, stage, hub, tmp_path
):
    merges = read_tree(FOUNDING / "merges-with-spaces")
    repos = {
        "acme/stop": never_stops(tmp_path / "stop"),
        "acme/cut": read_tree(repo(tmp_path / "cut", "bert", tokenizer={"truncation": CUT})),
        "acme/nested": {f"sub/{path}": content for path, content in merges.items()},
    }
    for name, files in repos.items():
        hub.add_repo(name, files)
    stage.scan()
    assert {event.gate for event in stage.open()} == {"unsafe", None}
    stage.open(fixes="recommended", unsafe_rules=("saved-truncation",))
    hub.add_repo("acme/masked", CHAT)
    tokmend.edit("acme/masked", support="assistant-mask", pr=True, submit=True, db=stage.location)
    programs = []
    for name in hub.repos:
        [pr] = hub.prs(name)
        assert V4 in pr.description
        code = re.search(r"```python\n(.*?)```", pr.description, re.S)[1]
        programs += [code, code.replace('"main"', '"refs/pr/1"')]
    for spec in (V4, V5):
        ran = subprocess.run(
            [real_runtimes[spec].python, "-c", RUN_EACH],
            input=json.dumps(programs),
            env=os.environ | {"HF_HOME": str(tmp_path / spec), "HF_HUB_DISABLE_TELEMETRY": "1"},
            capture_output=True,
            text=True,
        )
        assert ran.returncode == 0, ran.stderr
        printed = json.loads(ran.stdout)
        for before, after in zip(printed[::2], printed[1::2], strict=True):
            assert before != after, (spec, after)
            assert "fails:" not in after, (spec, after)


def test_a_token_that_is_a_quotation_mark_is_set_as_code_alone():
    assert markdown.text('id 1 is """, not "<s>"') == 'id 1 is `"""`, not `"<s>"`'
