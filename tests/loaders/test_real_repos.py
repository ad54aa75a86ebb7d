"""Public models, by name, on real loaders."""

import pytest

import tokmend
from tests.loaders.fixtures import OLD, V5

pytestmark = pytest.mark.slow


def reachable(result):
    if result.status != "checked":
        assert "runtime" not in result.reason and "probe" not in result.reason
        pytest.skip(f"the Hub cannot be read: {result.reason}")
    return result


@pytest.mark.parametrize(
    ("name", "warnings"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", {"class-rebuilds-pipeline": (V5,)}),
        ("google-bert/bert-base-uncased", {}),
    ],
)
def test_what_four_loaders_show(installed_runtimes, name, warnings):
    result = reachable(tokmend.check(name, runtimes=[OLD, "mainstream"]))
    assert {f.rule: f.runtimes for f in result.findings if f.severity != "note"} == warnings
    assert not result.skipped


def test_an_unknown_character_is_shown_as_the_token_that_its_id_names():
    (own,) = reachable(tokmend.encode("FacebookAI/xlm-roberta-base", "\u4000")).encodings
    assert own.ids == (0, 6, 3, 2)
    assert [(t.id, t.token, t.span) for t in own.tokens if t.unknown] == [(3, "<unk>", (0, 1))]
