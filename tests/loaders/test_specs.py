import random
import re
from importlib import metadata

import pytest

from tokmend.core.errors import TokmendError
from tokmend.loaders.backends import all_backends
from tokmend.loaders.specs import NAMED_SETS, parse_spec, parse_specs


@pytest.mark.parametrize(
    ("typed", "library", "release", "slow"),
    [
        ("tokenizers==0.19.1", "tokenizers", "0.19.1", False),
        ("Transformers == v4.57.6", "transformers", "4.57.6", False),
        ("TRANSFORMERS_SLOW==4.57", "transformers", "4.57.0", True),
        ("transformers==5.0.0RC1", "transformers", "5.0.0rc1", False),
        ("tokenizers==1", "tokenizers", "1.0.0", False),
        ("sentencepiece==0.2.0", "sentencepiece", "0.2.0", False),
        ("SentencePiece", "sentencepiece", metadata.version("sentencepiece"), False),
    ],
)
def test_spellings(typed, library, release, slow):
    spec = parse_spec(typed)
    assert (spec.typed, spec.backend.library, spec.release, spec.backend.name.endswith("slow")) == (
        typed,
        library,
        release,
        slow,
    )


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("transformers", "needs one exact version, as in transformers==4.57.6"),
        ("tokenizers>=0.19", "needs one exact version"),
        ("tokenizers==0.19.*", "needs one exact version"),
        ("tokenizers==0.19.1 --no-binary :all:", "needs one exact version"),
        ("transformers[torch]==4.57.6", "needs one exact version"),
        ("tokenizers @ ./wheel.whl", "needs one exact version"),
        ("tokenizers==٠.١٩", "needs one exact version"),
        ("tokenisers==0.19.1", "Did you mean 'tokenizers'"),
        ("main-stream", "Did you mean 'mainstream'"),
        ("numpy==2.0.0", "Use a spec such as"),
        ("--help", "unknown runtime"),
        (" ", "unknown runtime"),
        ("tokenizers==0.9.4", "too old"),
        ("transformers-slow==5.27.1", "only version 4 has slow tokenizers"),
    ],
)
def test_refusals(typed, said):
    with pytest.raises(TokmendError, match=re.escape(said)):
        parse_specs([typed])


def test_sets_and_commas_expand_without_repeats():
    specs = parse_specs(["Transformers==5.27.1, tokenizers==0.19.1,", "Transformers_4_to_5"])
    typed = ["Transformers==5.27.1", "tokenizers==0.19.1", "transformers==4.57.6"]
    assert [spec.typed for spec in specs] == typed


@pytest.mark.parametrize("name", sorted(NAMED_SETS.keys() - {"all"}))
def test_a_set_lists_its_specs(name):
    assert tuple(spec.typed for spec in parse_specs([name])) == NAMED_SETS[name]


def test_only_a_plain_release_gets_through():
    chance, accepted = random.Random(4), 0
    for _ in range(3000):
        chars = list("tokenizers==0.19.1")
        for _ in range(chance.randint(1, 2)):
            chars.insert(chance.randint(0, len(chars)), chance.choice(" \n\t;@/-=.*7a[<$"))
        try:
            spec = parse_spec("".join(chars))
        except TokmendError:
            continue
        accepted += 1
        assert re.fullmatch(r"\d+\.\d+\.\d+(a\d+)?", spec.release)
    assert accepted


def test_all_has_every_loader():
    assert {spec.backend.name for spec in parse_specs(["all"])} == set(all_backends())
