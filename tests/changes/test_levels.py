"""Which fixes are recommended, and that a check promises only what a repair does."""

import pytest

from tests.changes.test_loader_proof import RAW, prove, put
from tests.loaders.fixtures import V4, V5, part, repo
from tests.rules.cases import CASES, Case, all_cases, folder_of
from tests.support import read_tree, write_tree
from tokmend.analysis import plan
from tokmend.analysis.jobs import AnalysisRequest, RepairRequest, analyse, repair
from tokmend.core.errors import RefusedError
from tokmend.core.findings import FixLevel, Severity
from tokmend.core.options import LintOptions
from tokmend.loaders.observing import observe
from tokmend.tokenizer.bundle import Bundle

PADDING = {"strategy": {"Fixed": 64}, "direction": "Right", "pad_to_multiple_of": None}
PADDING |= {"pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"}


def checked(directory, *runtimes, **options):
    request = AnalysisRequest(options=LintOptions(runtimes=runtimes, **options))
    return {f.rule: f for f in analyse(folder_of(directory), request).findings}


def repaired(directory, level, *runtimes):
    request = RepairRequest(options=LintOptions(runtimes=runtimes), fixes=FixLevel(level))
    return repair(folder_of(directory), request)


def levels(patch):
    return {each.finding.rule: each.level for each in patch.applied}


@pytest.fixture
def three_defects(tmp_path):
    (tmp_path / "model.onnx").touch()  # Readers of an export obey the saved padding.
    tokenizer = {"padding": PADDING, "post_processor": None}
    return repo(
        tmp_path, "bert", tokenizer=tokenizer, tokenizer_config={"name_or_path": "/home/a/b"}
    )


def test_each_level_adds_to_the_one_before(three_defects):
    safe, recommended, unsafe = (repaired(three_defects, level, RAW) for level in FixLevel)
    assert levels(safe) == {"local-path-leak": "safe"}
    assert levels(recommended) == levels(safe) | {"saved-padding": "recommended"}
    assert levels(unsafe) == levels(recommended) | {"missing-post-processor": "unsafe"}
    assert [each.rule for each in safe.remaining if each.recommended] == ["saved-padding"]
    assert "may have trained the model" in unsafe.applied[-1].notes[0]
    assert recommended.applied[0].title == "Stop padding every text to 64 tokens"


def test_nothing_is_recommended_unless_a_real_loader_shows_it(three_defects):
    assert checked(three_defects, RAW)["saved-padding"].recommended
    finding = checked(three_defects)["saved-padding"]
    assert (finding.fix, finding.recommended) == ("unsafe", False)
    assert "saved-padding" not in levels(repaired(three_defects, "recommended"))


def test_the_proof_shows_that_dropout_ends(tmp_path):
    repo(tmp_path, "byte-bpe", tokenizer={"model": part("byte-bpe", "model") | {"dropout": 0.1}})
    (applied,) = repaired(tmp_path, "recommended", RAW).applied
    (row,) = applied.loaders
    assert (row.effect, row.after, row.keeps_ids) == (
        "changed",
        "the same ids on every call",
        False,
    )


def test_a_note_is_never_recommended(three_defects):
    found = checked(three_defects, RAW, severity={"saved-padding": Severity.NOTE})
    assert not found["saved-padding"].recommended and not found["local-path-leak"].recommended


def test_ids_on_which_all_loaders_agree_change_only_if_they_are_the_defect():
    edit = put("normalizer", "lowercase", value=False)
    with pytest.raises(RefusedError, match="although every loader agrees"):
        prove("bert", edit, ids_are_the_defect=False)
    assert any("on which they agreed" in sentence for sentence in prove("bert", edit).proof)


def test_a_blocked_fix_is_not_promised(tmp_path):
    directory = repo(tmp_path, "bert", tokenizer={"normalizer": {"type": "Nothing"}})
    write_tree(directory, {"config.json": b"\xef\xbb\xbf" + read_tree(directory)["config.json"]})
    finding = checked(directory)["invalid-json"]
    assert finding.fix is None and "would still not load (load-failure)" in finding.help


def test_no_fix_is_offered_for_files_that_cannot_come_to_load(tmp_path):
    tokenizer = {"padding": PADDING, "decoder": {"type": "Nothing"}}
    repo(tmp_path, "chat", tokenizer=tokenizer, generation_config={"eos_token_id": 0})
    found = checked(tmp_path, RAW)
    assert len(found) > 1 and not [rule for rule in found if found[rule].fix]


@pytest.mark.parametrize("case", [case for case in all_cases() if case.spec.refused], ids=str)
def test_no_refused_fix_is_promised(case, tmp_path):
    folder, options = case.lay_out(tmp_path), case.spec.options
    findings = analyse(folder, AnalysisRequest(options=options)).findings
    left = repair(folder, RepairRequest(options=options, fixes=FixLevel.UNSAFE)).remaining
    promised = {(found.rule, found.pointer) for found in findings if found.recommended}
    assert not promised & {(found.rule, found.pointer) for found in left}


def test_a_check_proves_no_fix_of_a_note_and_says_so(three_defects, monkeypatch):
    monkeypatch.delattr(plan, "prove_steps")
    notes = ("saved-padding", "local-path-leak", "missing-post-processor")
    found = checked(three_defects, RAW, severity=dict.fromkeys(notes, Severity.NOTE))
    for rule in notes:
        assert found[rule].fix and not found[rule].recommended
        assert "has not tried it" in found[rule].help


def test_fixes_of_settings_share_one_proof(tmp_path):
    cut = {"direction": "Right", "max_length": 64, "strategy": "LongestFirst", "stride": 0}
    padding = PADDING | {"pad_token": "<|endoftext|>"}
    repo(tmp_path, "byte-bpe", tokenizer={"padding": padding, "truncation": cut})
    first, second = repaired(tmp_path, "recommended", RAW).applied
    assert first.facts == second.facts and first.facts.other_fixes == 1
    assert first.changes != second.changes and first.level == second.level == "recommended"


def test_fine_tunes_share_one_rehearsal(tmp_path, monkeypatch):
    rehearsals, rehearse = [], plan._verdicts
    monkeypatch.setattr(plan, "_verdicts", lambda *a: rehearsals.append(1) or rehearse(*a))
    tokenizer = {"padding": PADDING | {"strategy": {"Fixed": 48}}}
    for n in range(3):
        config = {"_name_or_path": f"acme/tune-{n}", "hidden_dropout_prob": n / 10}
        directory = repo(tmp_path / str(n), "bert", tokenizer=tokenizer, config=config)
        (directory / "model.onnx").touch()
        assert checked(directory, RAW)["saved-padding"].recommended
    assert len(rehearsals) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "saved_by", "level", "framing"),
    [
        ({}, "4.45.0", "recommended", (1,)),
        ({"backend": "tokenizers"}, "5.2.0", "recommended", ()),
        ({"is_local": True}, "5.2.0", "unsafe", (1,)),
    ],
    ids=["trained-under-4", "tuned-under-5", "unknown"],
)
def test_every_loader_gets_the_bos_of_the_reference(
    config, saved_by, level, framing, tmp_path, real_runtimes
):
    runtimes = [real_runtimes[V4], real_runtimes[V5]]
    texts = [{"Sequence": {"id": name, "type_id": index}} for index, name in enumerate("AB")]
    bare = part("llama", "post_processor") | {"single": texts[:1], "pair": texts}
    edits = {"tokenizer_config": config, "config": {"transformers_version": saved_by}}
    edits |= {"special_tokens_map": {}} if level == "unsafe" else {}
    directory = repo(tmp_path, "llama", tokenizer={"post_processor": bare}, **edits)
    rule = "bos-eos-flag-mismatch"
    assert checked(directory, *runtimes)[rule].recommended == (level == "recommended")
    patch = repaired(directory, level, *runtimes)
    assert levels(patch)[rule] == level
    after = Bundle(folder_of(directory), changed=patch.files)
    assert {observe(after, each, [""]).encoded[""].ids for each in runtimes} == {framing}
    examples = [row.example for row in patch.applied[0].loaders]
    assert len({e.actual for e in examples}) == 2 and len({e.expected for e in examples}) == 1


@pytest.mark.parametrize(
    "name",
    [
        "added-token-id-mismatch/gap",
        "added-token-not-in-vocab/one-character",
        "normalized-special-token/prepend",
        "post-processor-id-mismatch/retrained",
    ],
)
def test_a_defect_that_every_loader_has_keeps_its_unsafe_fix(name, tmp_path):
    case = Case(CASES / name)
    case.lay_out(tmp_path)
    assert levels(repaired(tmp_path, "unsafe", RAW))[case.rule] == "unsafe"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("saved_by", "edited"), [("4.45.0", "tokenizer.json"), ("5.2.0", "tokenizer_config.json")]
)
def test_the_prefix_space_follows_the_reference(saved_by, edited, tmp_path, real_runtimes):
    runtimes = [real_runtimes[V4], real_runtimes[V5]]
    edits = {
        "tokenizer": {"pre_tokenizer": part("chat", "pre_tokenizer") | {"add_prefix_space": True}},
        "tokenizer_config": {"add_prefix_space": False}
        | ({"backend": ""} if saved_by > "5" else {}),
        "config": {"transformers_version": saved_by},
    }
    patch = repaired(repo(tmp_path, "chat", **edits), "recommended", *runtimes)
    assert (levels(patch), list(patch.files)) == (
        {"prefix-space-conflict": "recommended"},
        [edited],
    )
