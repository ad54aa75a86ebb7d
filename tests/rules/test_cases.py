"""One harness for every rule: its findings, and its fixes against the definition of verified."""

import json
import shutil

import msgspec
import pytest
from msgspec.structs import replace
from tokenizers import Tokenizer

from tests.loaders.fixtures import V4, V5
from tests.rules.cases import BASES, all_cases, folder_of
from tests.support import read_tree, write_tree
from tokmend.analysis.jobs import AnalysisRequest, RepairRequest, analyse, repair
from tokmend.core.findings import FixLevel, Severity
from tokmend.core.options import LintOptions
from tokmend.loaders.environments import prepare_runtimes
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.probes import STANDARD_TEXTS

SNAPSHOT_FIELDS = ("severity", "file", "pointer", "message", "count", "fix", "help", "evidence")
SAMPLED, SAMPLED_FIELDS = "with-loaders.json", ("severity", "fix", "runtimes")


def cases(keep=lambda case: True):
    on_loaders = filter(keep, all_cases(loaders=True))
    slow = (pytest.param(case, marks=pytest.mark.slow) for case in on_loaders)
    return [*filter(keep, all_cases()), *slow]


def with_default_loaders(options, request):
    runtimes = request.getfixturevalue("real_runtimes")
    return replace(options, runtimes=(runtimes[V4], runtimes[V5]), default_runtimes=True)


def options_of(case, request):
    options = case.spec.options
    options = with_default_loaders(options, request) if case.spec.loaders else options
    if name := case.spec.also_loader:
        request.getfixturevalue("installed_runtimes")
        options = replace(options, runtimes=(*options.runtimes, *prepare_runtimes([name])))
    return options


def findings_of(folder, options, *, plan=False):
    """Without a plan, a finding has the level that its rule claims."""
    analysis = analyse(folder, AnalysisRequest(options=options, plan=plan, locate=True))
    assert not [each for each in analysis.skipped if each.reason.startswith("the rule")]
    return analysis.findings


def serious(findings):
    return {each.rule for each in findings if each.severity is not Severity.NOTE}


@pytest.mark.parametrize("base", sorted(path.name for path in BASES.iterdir()))
def test_bases_are_sound(base):
    assert serious(findings_of(folder_of(BASES / base), LintOptions())) == set()


@pytest.mark.parametrize("case", cases(), ids=str)
def test_findings(case, tmp_path, request):
    findings = findings_of(case.lay_out(tmp_path), options_of(case, request))
    own = [msgspec.to_builtins(each) for each in findings if each.rule == case.rule]
    if not case.fires:
        assert own == []
        return
    assert own
    text = json.dumps([{key: each[key] for key in SNAPSHOT_FIELDS} for each in own])
    snapshot = case.path / "findings.json"
    if request.config.getoption("--update"):
        snapshot.write_text(_one_field_a_line(json.loads(text)))
    assert json.loads(text) == json.loads(snapshot.read_text())
    # One cause gives one finding.
    assert serious(findings) - {case.rule} <= set(case.spec.also)


@pytest.mark.slow
@pytest.mark.parametrize("case", cases(lambda case: (case.path / SAMPLED).exists()), ids=str)
def test_grades_and_levels_with_the_default_loaders(case, tmp_path, request):
    folder, options = case.lay_out(tmp_path), with_default_loaders(case.spec.options, request)
    own = [found for found in findings_of(folder, options, plan=True) if found.rule == case.rule]
    shown = [{key: getattr(found, key) for key in SAMPLED_FIELDS} for found in own]
    if request.config.getoption("--update"):
        (case.path / SAMPLED).write_text(_one_field_a_line(shown))
    assert json.loads(json.dumps(shown)) == json.loads((case.path / SAMPLED).read_text())
    if any(found.recommended for found in own):
        patch = repair(folder, RepairRequest(options=options, fixes=FixLevel.RECOMMENDED))
        assert not [left for left in patch.remaining if left.recommended]


def _one_field_a_line(findings):
    def entry(finding):
        lines = (f'  "{k}": {json.dumps(v, ensure_ascii=False)}' for k, v in finding.items())
        return "{\n" + ",\n".join(lines) + "\n}"

    return "[" + ", ".join(map(entry, findings)) + "]\n"


@pytest.mark.parametrize("case", cases(lambda case: case.fires), ids=str)
def test_fix(case, tmp_path, request):
    options = options_of(case, request)
    wanted = RepairRequest(options=options, rules=(case.rule,), fixes=FixLevel.UNSAFE)
    before = case.lay_out(tmp_path / "before")
    patch = repair(before, wanted)
    if request.config.getoption("--update"):
        shutil.rmtree(case.path / "out", ignore_errors=True)
        write_tree(case.path / "out", patch.files)
    assert patch.files == read_tree(case.path / "out")
    reasons = " ".join(each.reason for each in patch.refused)
    assert bool(reasons) == bool(case.spec.refused), reasons
    assert (case.spec.refused or "") in reasons
    if not patch.files:
        return
    assert all(fix.summary and fix.changes and fix.proof for fix in patch.applied)
    assert patch.applied[0].level.includes(all_rules()[case.rule].fix)

    after = case.lay_out(tmp_path / "after", patch.files)
    old, new = findings_of(before, options), findings_of(after, options)
    assert not [each for each in new if each.rule == case.rule and each.fix]
    assert serious(new) <= serious(old) | set(case.spec.also)
    assert repair(after, wanted).files == {}
    for name in patch.files.keys() & case.files().keys():
        assert_layout_kept(case.files()[name], patch.files[name])
    if "tokenizer.json" in after.files:
        repaired = Tokenizer.from_file(after.files["tokenizer.json"].path)
        if all(fix.level is FixLevel.SAFE for fix in patch.applied):
            assert_same_behaviour(before.files["tokenizer.json"].path, repaired)


def assert_layout_kept(old, new):
    assert (b"\r\n" in old) == (b"\r\n" in new) or b"\0" in old
    assert (b"\n" in old.strip()) == (b"\n" in new.strip()) or new.strip() == b"{}"


def assert_same_behaviour(original_path, repaired):
    try:
        original = Tokenizer.from_file(original_path)
    except Exception:
        return
    assert original.get_vocab() == repaired.get_vocab()
    for text in STANDARD_TEXTS:
        ids = original.encode(text).ids
        assert repaired.encode(text).ids == ids
        assert repaired.decode(ids) == original.decode(ids)
