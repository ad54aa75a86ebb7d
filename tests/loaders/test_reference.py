"""Which loader the model was trained with, and evidence that wants its ids."""

import pytest

import tokmend
from tests.loaders.fixtures import V4, V5, bundle_of, repo
from tokmend.core.findings import Evidence
from tokmend.core.loaders import Runtime
from tokmend.lint.selection import LintPlan
from tokmend.loaders.disagreement import Disagreement, Reach
from tokmend.loaders.evidence import evidence_of
from tokmend.loaders.reference import is_training_loader, reference
from tokmend.loaders.results import LoaderResult
from tokmend.settings import Settings

FOUR = Runtime(spec=V4, library="transformers", version=(4, 57, 6))
FIVE = Runtime(spec=V5, library="transformers", version=(5, 27, 1))
IN_FILE = (7,)
SAVED_BY_4 = {"config": {"transformers_version": "4.40.0.dev0"}}
SAVED_BY_5 = {"config": {"transformers_version": "5.1.0"}}
DIALECT_4 = {"tokenizer_config": {"added_tokens_decoder": {}}}
DIALECT_5 = {"tokenizer_config": {"backend": "tokenizers"}}


def giving(spec, ids):
    """A loader that gives these ids for "a", or fails."""
    if ids is None:
        return LoaderResult(spec=spec, failure="no")
    evidence = Evidence("a", ids, IN_FILE, spec, observed=True)
    found = Disagreement(evidence, 1, 9, False, False, Reach.TEXT, (evidence,))
    return LoaderResult(spec=spec, compared=True, disagreement=None if ids == IN_FILE else found)


def judge(directory, files, four, five, **options):
    bundle = bundle_of(repo(directory, "byte-bpe", **files), FOUR, FIVE, **options)
    results = [giving(V4, four), giving(V5, five)]
    return reference(bundle, results), results


@pytest.mark.parametrize(
    ("files", "four", "five", "spec", "why"),
    [
        (SAVED_BY_5 | DIALECT_4, IN_FILE, IN_FILE, V5, "every working"),
        ({}, (1,), (1,), V5, "every working"),
        (SAVED_BY_4, None, IN_FILE, V5, "every working"),
        (SAVED_BY_4, (1,), IN_FILE, V4, "config.json was saved by transformers 4.40.0"),
        (SAVED_BY_5, IN_FILE, (1,), V5, "config.json was saved by transformers 5.1.0"),
        (DIALECT_4, (1,), IN_FILE, V4, "as version 4"),
        (DIALECT_5, IN_FILE, (1,), V5, "as version 5"),
        ({"config": {"transformers_version": 5}}, IN_FILE, (1,), V4, "tokenizer.json itself"),
        ({}, (1,), (2,), None, "tokenizer.json itself"),
    ],
)
def test_the_signs_name_the_reference(tmp_path, files, four, five, spec, why):
    found, _ = judge(tmp_path, files, four, five)
    assert found.known and (found.runtime and found.runtime.spec) == spec
    assert why in found.reason


@pytest.mark.parametrize(
    "files",
    [
        SAVED_BY_4 | DIALECT_5,
        SAVED_BY_5 | DIALECT_4,
        SAVED_BY_5 | {"generation_config": {"transformers_version": "4.57.0"}},
    ],
)
def test_conflicting_signs_show_both_sides(tmp_path, files):
    found, results = judge(tmp_path, files, IN_FILE, (1,))
    assert not found.known and "unknown" in found.reason
    sides = [(each.actual, each.expected) for each in evidence_of(results[1], results, found)]
    assert sides == [((1,), None), (IN_FILE, None)]


def test_the_users_word_beats_every_sign(tmp_path):
    found, _ = judge(tmp_path, SAVED_BY_4 | DIALECT_4, IN_FILE, (1,), reference=V5)
    assert (found.runtime, found.major) == (FIVE, 5)


@pytest.mark.parametrize(
    ("four", "five", "about", "shown"),
    [
        (IN_FILE, (5,), 1, ((5,), IN_FILE, V5)),
        ((4,), IN_FILE, 0, (IN_FILE, (4,), V5)),
        ((4,), (4,), 1, (IN_FILE, (4,), None)),
        ((4,), (5,), 1, ((5,), (4,), V5)),
    ],
)
def test_evidence_wants_the_references_ids(tmp_path, four, five, about, shown):
    found, results = judge(tmp_path, SAVED_BY_4, four, five)
    evidence = next(evidence_of(results[about], results, found))
    assert (evidence.actual, evidence.expected, evidence.loader) == shown


def test_a_release_older_than_the_files_did_not_train_the_model(tmp_path):
    bundle = bundle_of(repo(tmp_path, "byte-bpe", **SAVED_BY_4))
    older = Runtime(spec="old", library="transformers", version=(4, 30, 0))
    assert [is_training_loader(bundle, each) for each in (older, FOUR, FIVE)] == [
        False,
        True,
        False,
    ]


@pytest.mark.parametrize("typed", ["", "transformers", "mainstream", "none", "transformerz==4"])
def test_a_reference_is_one_exact_loader(tmp_path, typed):
    with pytest.raises(tokmend.TokmendError):
        tokmend.check(repo(tmp_path, "bert"), reference=typed)


def test_the_reference_is_run_once_and_not_in_a_static_check():
    def resolved(runtimes, typed):
        options = LintPlan.resolve(Settings(), runtimes=runtimes, reference=typed).options
        return [each.spec for each in options.runtimes], options.reference

    assert resolved(["Sentencepiece"], "sentencepiece") == (["Sentencepiece"], "Sentencepiece")
    assert resolved([], "sentencepiece") == ([], None)
