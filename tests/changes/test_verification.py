"""A fix that does anything but what it declares is refused."""

import json

import pytest
from msgspec.structs import replace

from tests.loaders.fixtures import repo
from tests.rules.cases import BASES, folder_of
from tests.support import read_tree, write_tree
from tokmend.analysis.diagnose import diagnose
from tokmend.analysis.finding import build_finding
from tokmend.analysis.jobs import RepairRequest, repair
from tokmend.analysis.plan import Verdict
from tokmend.analysis.steps import prove_fixes
from tokmend.changes.verify import refusing
from tokmend.core.errors import RefusedError
from tokmend.core.findings import FixLevel
from tokmend.core.options import LintOptions
from tokmend.jsonedit.edits import SetValue, WriteFile
from tokmend.loaders.saved_by import SavedBy
from tokmend.rules.base import Fix
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.operation import Aspect

TOKENIZER = "tokenizer.json"
SOUND = json.loads((BASES / "bert" / TOKENIZER).read_text())
RIGHT = SetValue(TOKENIZER, ("post_processor",), SOUND["post_processor"])


def broken(directory, **files):
    tokenizer = json.dumps(SOUND | {"post_processor": None})
    return folder_of(write_tree(directory, {TOKENIZER: tokenizer, **files}))


def attempt(directory, *edits, **declared):
    before = diagnose(Bundle(broken(directory)))
    (cause,) = (cause for cause in before.causes if cause.rule == "missing-post-processor")
    fix = Fix(summary="Test.", edits=edits, **{"may_change": Aspect.FRAMING, **declared})
    with refusing("test"):
        return prove_fixes(before, [cause], [fix], SavedBy())[0].verified


def test_the_right_fix_passes_with_its_evidence(tmp_path):
    applied = attempt(tmp_path, RIGHT)
    difference = applied.differences[0]
    assert difference.expected == (3, *difference.actual, 4)
    assert [(c.file, c.pointer, c.before) for c in applied.changes] == [
        (TOKENIZER, "/post_processor", "null")
    ]


@pytest.mark.parametrize(
    ("extra", "reason"),
    [
        (SetValue(TOKENIZER, ("pre_tokenizer",), {"type": "Nothing"}), "would not load"),
        (SetValue(TOKENIZER, ("normalizer", "lowercase"), False), "would change from"),
        (SetValue(TOKENIZER, ("decoder", "cleanup"), False), "would change from"),
        (SetValue(TOKENIZER, ("model", "vocab", "zzzz"), 101), "vocab_size would change"),
        (SetValue(TOKENIZER, ("model", "vocab", "[unused0]"), 500), "would cause vocab-holes"),
        (WriteFile("tokenizer_config.json", b"{"), "would cause invalid-json"),
    ],
)
def test_a_side_effect_is_refused(tmp_path, extra, reason):
    with pytest.raises(RefusedError, match=reason):
        attempt(tmp_path, RIGHT, extra)


def test_a_fix_that_leaves_its_finding_is_refused(tmp_path):
    with pytest.raises(RefusedError, match="would remain"):
        attempt(tmp_path, SetValue(TOKENIZER, ("padding",), None))


def test_a_fix_that_only_moves_its_finding_to_another_file_is_refused(tmp_path):
    before = diagnose(Bundle(folder_of(repo(tmp_path, "bert", config={"pad_token_id": 5000}))))
    (cause,) = (cause for cause in before.causes if cause.rule == "config-token-id-mismatch")
    moved = WriteFile("generation_config.json", b'{"pad_token_id": 5000}')
    fix = Fix(summary="Test.", edits=[SetValue("config.json", ("pad_token_id",), 0), moved])
    with pytest.raises(RefusedError, match="would remain"):
        prove_fixes(before, [cause], [fix], SavedBy())


def test_a_refused_fix_leaves_the_rules_advice(tmp_path):
    diagnosis = diagnose(Bundle(broken(tmp_path)))
    (cause,) = (cause for cause in diagnosis.causes if cause.rule == "missing-post-processor")
    cause = replace(cause, problem=replace(cause.problem, advice="Ask the author."))
    assert build_finding(diagnosis, cause, Verdict(None, "no")).help.endswith("Ask the author.")


def test_a_safe_fix_may_change_nothing_whatever_it_declares(tmp_path):
    with pytest.raises(RefusedError, match="would change from"):
        attempt(tmp_path, RIGHT, level=FixLevel.SAFE)


def test_a_fix_that_raises_is_refused(tmp_path):
    with pytest.raises(RefusedError, match="cannot be verified"):
        attempt(tmp_path, RIGHT, prove=lambda repaired: [1 / 0])


def test_a_defect_that_another_was_hiding_is_fixed_in_turn(tmp_path):
    folder = broken(tmp_path)
    write_tree(tmp_path, {TOKENIZER: b"\xef\xbb\xbf" + read_tree(tmp_path)[TOKENIZER]})

    def fixed(**permissions):
        patch = repair(folder, RepairRequest(options=LintOptions(), **permissions))
        return [each.finding.rule for each in patch.applied]

    assert fixed() == ["invalid-json"]
    assert fixed(unsafe_rules=("missing-post-processor",)) == [
        "invalid-json",
        "missing-post-processor",
    ]
