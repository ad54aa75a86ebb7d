"""What the rules say that transformers does, against transformers itself."""

import pytest

from tests.loaders.fixtures import V4, V5
from tests.rules.cases import all_cases
from tokmend.lint.results import run_rule
from tokmend.loaders.observing import observe
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.bundle import Bundle

pytestmark = pytest.mark.slow

CASES = [each for each in all_cases() if each.fires and all_rules()[each.rule].topic == "classes"]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_evidence_and_failures_are_real(case, tmp_path, real_runtimes):
    bundle = Bundle(case.lay_out(tmp_path))
    for problem in run_rule(all_rules()[case.rule], bundle).problems:
        for spec, name in ((V4, "transformers 4"), (V5, "transformers 5")):
            shown = [e for e in problem.evidence if e.loader in (name, "transformers")]
            seen = observe(bundle, real_runtimes[spec], [each.text for each in shown])
            broken = any(loaders.covers(real_runtimes[spec]) for loaders in problem.breaks)
            assert not (broken and seen.works)
            for each in shown:
                encoded = seen.encoded[each.text]
                assert each.actual in (encoded.bare, *encoded.decoded)
