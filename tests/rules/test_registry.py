import re

import pytest

from tests.rules.cases import CASES, all_cases
from tests.support import ROOT, SHARED, needs_shared
from tokmend.report.rule_docs import rule_reference
from tokmend.rules.base import Needs
from tokmend.rules.registry import all_rules

SECTIONS = ["What it finds", "Who is hurt", "Example", "Fix"]
# These need loaders, binary files or a corpus, so they have tests of their own instead of cases.
TOPICS_WITHOUT_CASES = {"corpus", "gguf", "loaders"}


@pytest.mark.parametrize("rule", all_rules().values(), ids=lambda rule: rule.name)
def test_every_rule_is_documented_and_has_cases(rule):
    assert rule.summary.endswith(".")
    assert re.findall(r"(?m)^## (.*)", rule.docs) == SECTIONS
    if rule.topic not in TOPICS_WITHOUT_CASES and Needs.LOADERS not in rule.needs:
        cases = [*all_cases(), *all_cases(loaders=True)]
        assert {case.fires for case in cases if case.rule == rule.name} == {True, False}


def test_every_case_belongs_to_a_rule():
    assert {path.name for path in CASES.iterdir()} - {"_bases", "README.md"} <= set(all_rules())


def test_the_reference_is_current(request):
    page = ROOT / "docs" / "rules.md"
    if request.config.getoption("--update"):
        page.write_text(rule_reference() + "\n")
    assert page.read_text() == rule_reference() + "\n"


@needs_shared
def test_every_catalogued_defect_has_a_rule():
    catalogue = (SHARED / "defects.md").read_text()
    named = re.findall(r"\((`[a-z0-9-]+`(?:, `[a-z0-9-]+`)?)\)", catalogue)
    assert set(re.findall(r"[a-z0-9-]+", " ".join(named))) <= set(all_rules())
