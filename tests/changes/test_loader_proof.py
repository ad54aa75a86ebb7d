import json

import pytest
from msgspec.structs import asdict, replace
from sentencepiece.sentencepiece_model_pb2 import ModelProto

from tests.loaders.fixtures import SLOW, V4, V5, bundle_of, part
from tests.rules.cases import BASES, folder_of
from tests.support import FOUNDING, read_tree, write_tree
from tokmend.analysis.attribute import Cause
from tokmend.analysis.diagnose import diagnose
from tokmend.analysis.jobs import RepairRequest, repair
from tokmend.analysis.steps import prove_fixes
from tokmend.core.errors import RefusedError
from tokmend.core.findings import FixLevel, Severity
from tokmend.core.options import LintOptions
from tokmend.core.patches import AppliedFix
from tokmend.jsonedit.edits import SetValue, WriteFile
from tokmend.lint.results import RecordedProblem
from tokmend.loaders.environments import built_in
from tokmend.loaders.saved_by import saved_by
from tokmend.rules.base import Fix
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.operation import Aspect

RAW = replace(built_in("tokenizers"), spec="raw")
PIECES = replace(built_in("sentencepiece"), spec="pieces")
PROBLEM = RecordedProblem(rule="any", severity=Severity.WARNING, file="", path=(), message="")
TEXTS = ["The fox, \u4000!"]


def prove(base, *edits, runtimes=(RAW,), hurt=(), **claims):
    """Verify edits that declare every change, so that only the real loaders can object."""
    before = diagnose(bundle_of(BASES / base, *runtimes))
    fix = Fix(
        summary="",
        edits=edits,
        may_change=~Aspect.NOTHING,
        probes=TEXTS,
        reveals=all_rules(),
        **{"ids_are_the_defect": True} | claims,
    )
    cause = replace(Cause.of(PROBLEM), runtimes=hurt)
    (step,) = prove_fixes(before, [cause], [fix], saved_by(before.bundle))
    return AppliedFix(finding=None, level=step.level, **asdict(step.verified))


def put(*path, value):
    return SetValue("tokenizer.json", path, value)


def effects(outcomes):
    return {each.loader: each.effect for each in outcomes}


def test_an_edit_that_no_loader_notices_stays_safe():
    edit = put("normalizer", "strip_accents", value=True)
    proof = prove("bert", edit, runtimes=(RAW, PIECES), level=FixLevel.SAFE)
    assert (proof.level, effects(proof.loaders)) == ("safe", {"raw": "unchanged"})
    assert "Not checked on pieces: there is no sentencepiece model." in proof.proof


@pytest.mark.parametrize(
    ("edit", "subject"),
    [
        (put("normalizer", "lowercase", value=False), '"The fox'),
        (put("decoder", value=None), 'decoded "The fox'),
        (put("model", "vocab", "unheard", value=len(part("bert", "model", "vocab"))), "vocab_size"),
    ],
)
def test_other_ids_decoded_text_or_sizes_are_shown(edit, subject):
    proof = prove("bert", edit)
    (outcome,) = proof.loaders
    assert (proof.level, outcome.effect) == ("unsafe", "changed")
    assert outcome.before.startswith(subject) and outcome.before != outcome.after


def test_a_fix_that_a_real_loader_notices_is_not_safe():
    model = ModelProto.FromString((BASES / "llama" / "tokenizer.model").read_bytes())
    model.normalizer_spec.add_dummy_prefix = False
    edit = WriteFile("tokenizer.model", model.SerializeToString())
    proof = prove("llama", edit, runtimes=(PIECES,), level=FixLevel.SAFE)
    assert proof.level == "unsafe"
    assert proof.proof[-1].startswith('It is not safe: under pieces, "The fox')


def test_a_loader_that_stops_loading_refuses_the_fix():
    with pytest.raises(RefusedError, match="pieces would no longer load it"):
        prove("llama", WriteFile("tokenizer.model", b"\n\x05\n"), runtimes=(RAW, PIECES))


def test_a_text_that_stops_encoding_refuses_the_fix():
    with pytest.raises(RefusedError, match='would fail on "The fox'):
        prove("bert", put("model", "unk_token", value="[NONE]"))


def test_a_loader_that_showed_the_defect_and_does_not_change_ignores_the_fix():
    edit = SetValue("tokenizer_config.json", ("do_lower_case",), False)
    proof = prove("bert", edit, hurt=("raw",))
    assert effects(proof.loaders) == {"raw": "ignored"}
    assert "The fix is ignored by raw." in proof.proof


def repaired(directory, *runtimes):
    request = RepairRequest(options=LintOptions(runtimes=runtimes), fixes=FixLevel.UNSAFE)
    return {each.finding.rule: each for each in repair(folder_of(directory), request).applied}


def test_a_loader_that_failed_may_start_working():
    fixed = repaired(FOUNDING / "merges-with-spaces", RAW)["merge-with-space"]
    (outcome,) = fixed.loaders
    assert (fixed.level, outcome.effect, outcome.after) == ("safe", "now-loads", "loads")
    assert outcome.before.startswith("fails: Merges")


def test_a_loader_that_was_right_all_along_ignores_nothing():
    fixed = repaired(FOUNDING / "byte-fallback-lost-bpe", RAW, PIECES)["byte-fallback-lost"]
    assert effects(fixed.loaders) == {"raw": "changed", "pieces": "unchanged"}


@pytest.mark.slow
def test_a_chat_that_stops_rendering_refuses_the_fix(real_runtimes):
    edit = SetValue("tokenizer_config.json", ("chat_template",), "{% if %}")
    with pytest.raises(RefusedError, match="would fail on a chat"):
        prove("chat", edit, runtimes=(real_runtimes[V4],))


@pytest.mark.slow
def test_losing_the_slow_class_is_a_change_and_no_breakage(real_runtimes):
    edit = SetValue("tokenizer_config.json", ("tokenizer_class",), "PreTrainedTokenizerFast")
    proof = prove("llama", edit, runtimes=(real_runtimes[SLOW],))
    assert effects(proof.loaders) == {SLOW: "changed"}


@pytest.mark.slow
def test_deberta_of_transformers_5_ignores_byte_fallback(tmp_path, real_runtimes):
    files = read_tree(FOUNDING / "byte-fallback-lost-unigram")
    config = json.loads(files["tokenizer_config.json"]) | {"tokenizer_class": "DebertaV2Tokenizer"}
    write_tree(tmp_path, files | {"tokenizer_config.json": json.dumps(config)})
    options = LintOptions(runtimes=(real_runtimes[V4], real_runtimes[V5]))
    request = RepairRequest(options=options, rules=("byte-fallback-lost",), fixes=FixLevel.UNSAFE)
    (fixed,) = repair(folder_of(tmp_path), request).applied
    assert effects(fixed.loaders) == {V4: "changed", V5: "ignored"}
    assert any(sentence.startswith(f"The fix is ignored by {V5}") for sentence in fixed.proof)
