"""What the rules say that transformers does, against transformers itself."""

import pytest

from tests.loaders.fixtures import V4, V5, bundle_of, repo
from tests.rules.cases import BASES, all_cases
from tokmend.lint.results import run_rule
from tokmend.loaders.observing import observe
from tokmend.processes.guard import StepError
from tokmend.rules.classes._variants import possible_recipes, rebuilt
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import release, resolved_class
from tokmend.tokenizer.probes import STANDARD_TEXTS

pytestmark = pytest.mark.slow

PREDICTED = [name for name, each in release(5).classes.items() if each.recipes]
CASES = [each for each in all_cases() if each.fires and all_rules()[each.rule].topic == "classes"]


def predicted_ids(built, text):
    try:
        return built.encode(text, special=False)
    except StepError:
        return ()


@pytest.mark.parametrize("base", sorted(p.parent.name for p in BASES.glob("*/tokenizer.json")))
def test_each_class_builds_what_is_predicted(base, tmp_path, real_runtimes):
    for name in PREDICTED:
        bundle = bundle_of(repo(tmp_path / name, base, tokenizer_config={"tokenizer_class": name}))
        if not (found := resolved_class(bundle, 5)).recipes:
            continue
        built = rebuilt(bundle, possible_recipes(bundle, found)[0])
        seen = observe(bundle, real_runtimes[V5], STANDARD_TEXTS)
        assert seen.works == (built is not None), name
        for text, encoded in seen.encoded.items():
            assert predicted_ids(built, text) == encoded.bare, (name, text)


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
