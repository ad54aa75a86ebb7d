"""Every fix that a case labels safe must be so under transformers 4 and 5."""

import json

import pytest
from msgspec.structs import replace

from tests.loaders.fixtures import SLOW, V4, V5
from tests.rules.cases import all_cases
from tokmend.analysis.jobs import RepairRequest, repair


def has_safe_fix(case):
    expected = case.path / "findings.json"
    findings = json.loads(expected.read_bytes()) if expected.exists() else []
    return not case.spec.refused and any(each["fix"] == "safe" for each in findings)


@pytest.mark.slow
@pytest.mark.parametrize("case", [*filter(has_safe_fix, all_cases())], ids=str)
def test_a_safe_fix_changes_no_loader_that_worked(case, tmp_path, real_runtimes):
    folder, options = case.lay_out(tmp_path), case.spec.options
    request = RepairRequest(options=options, rules=(case.rule,))
    runtimes = tuple(real_runtimes[spec] for spec in (V4, SLOW, V5))
    # With runtimes, a fix that changes or breaks a working loader is refused.
    proved = repair(folder, replace(request, options=replace(options, runtimes=runtimes)))
    assert [each.reason for each in proved.refused] == []
    assert proved.applied and proved.files == repair(folder, request).files
    for fixed in proved.applied:
        assert fixed.level == "safe"
        assert {V4, V5} <= {each.loader for each in fixed.loaders}
