"""Which loaders could have trained the model, and evidence that wants their ids."""

import pytest

import tokmend
from tests.loaders.fixtures import V4, V5, bundle_of, repo
from tokmend.core.findings import Evidence
from tokmend.core.loaders import Runtime
from tokmend.lint.selection import LintPlan
from tokmend.loaders.consumers import FILE_ALONE, OLDER_RELEASE, class_consumer, slow_consumer
from tokmend.loaders.disagreement import Disagreement, Reach
from tokmend.loaders.evidence import evidence_of
from tokmend.loaders.reference import is_training_loader, judge_candidates
from tokmend.loaders.results import LoaderResult
from tokmend.loaders.saved_by import saved_by
from tokmend.settings import Settings

OLDER = Runtime(spec=OLDER_RELEASE, library="transformers", version=(4, 44, 2))
FOUR = Runtime(spec=V4, library="transformers", version=(4, 57, 6))
FIVE = Runtime(spec=V5, library="transformers", version=(5, 27, 1))
SLOW = slow_consumer(FOUR)
CONSUMERS = [OLDER, FOUR, SLOW, FIVE, FILE_ALONE, class_consumer(FIVE, "GPT2Tokenizer")]
ANY = CONSUMERS[:5]
IN_FILE = (7,)
DIALECT_4 = {"tokenizer_config": {"added_tokens_decoder": {}}}
DIALECT_5 = {"tokenizer_config": {"backend": "tokenizers"}}
SAVED_AGAIN_BY_4 = {
    "tokenizer_config": {"backend": "tokenizers", "is_local": True, "added_tokens_decoder": {}},
    "special_tokens_map": {},
}


def stamped(version):
    return {"config": {"transformers_version": version}}


@pytest.mark.parametrize(
    ("files", "left"),
    [
        ({}, ANY),
        (stamped("5.27.1"), ANY),
        (stamped("4.57.0"), ANY),
        (stamped(5), ANY),
        (DIALECT_5, [FIVE]),
        (DIALECT_5 | stamped("4.45.0"), [FIVE]),
        (DIALECT_5 | {"special_tokens_map": {}}, [FIVE]),
        (DIALECT_4, [OLDER, FOUR]),
        (DIALECT_4 | stamped("5.1.0"), [OLDER, FOUR]),
        (DIALECT_4 | stamped("4.40.0.dev0"), [OLDER]),
        (DIALECT_4 | stamped("4.53.3"), [FOUR]),
        (DIALECT_4 | {"tokenizer": None}, [SLOW]),
        (SAVED_AGAIN_BY_4 | stamped("4.57.1"), [FOUR]),
        (SAVED_AGAIN_BY_4 | stamped("5.2.0"), ANY),
    ],
)
def test_evidence_strikes_candidates_out(tmp_path, files, left):
    assert saved_by(bundle_of(repo(tmp_path, "byte-bpe", **files))).candidates(CONSUMERS) == left


def test_a_loader_that_cannot_load_the_files_leaves_the_others(tmp_path):
    signs = saved_by(bundle_of(repo(tmp_path, "byte-bpe", **DIALECT_4)))
    assert signs.candidates([FIVE, FILE_ALONE]) == [FIVE, FILE_ALONE]


def test_the_users_word_beats_every_sign(tmp_path):
    signs = saved_by(bundle_of(repo(tmp_path, "byte-bpe", **DIALECT_4), reference=V5))
    assert signs.candidates(CONSUMERS) == [FIVE] and not signs.allows_older_release


def giving(spec, ids):
    """A loader that gives these ids for "a"."""
    evidence = Evidence("a", ids, IN_FILE, spec, observed=True)
    found = Disagreement(evidence, 1, 9, False, False, Reach.TEXT, (evidence,))
    return LoaderResult(spec=spec, compared=True, disagreement=None if ids == IN_FILE else found)


def judge(directory, files, four, five, older=None):
    signs = saved_by(bundle_of(repo(directory, "byte-bpe", **files)))
    in_run = {FOUR: giving(V4, four), FIVE: giving(V5, five)}
    others = {FILE_ALONE: giving(FILE_ALONE.spec, IN_FILE)}
    others |= {OLDER: giving(OLDER_RELEASE, older)} if older else {}
    return judge_candidates(signs, in_run, others), list(in_run.values())


@pytest.mark.parametrize(
    ("files", "ids", "spec", "why"),
    [
        ({}, (IN_FILE, IN_FILE), V4, "every working loader"),
        (DIALECT_4, ((1,), IN_FILE, (1,)), V4, "as transformers 4 does it"),
        (DIALECT_4 | stamped("4.44.0"), ((1,), IN_FILE, IN_FILE), V5, "the model by 4.44.0"),
        (DIALECT_5, (IN_FILE, (1,)), V5, "as transformers 5 does it"),
    ],
)
def test_candidates_that_agree_are_the_reference(tmp_path, files, ids, spec, why):
    found, _ = judge(tmp_path, files, *ids)
    assert found.known and found.runtime.spec == spec and why in found.reason


@pytest.mark.parametrize(
    ("files", "ids", "differing"),
    [(stamped("5.27.1"), (IN_FILE, (1,)), 1), (DIALECT_4, ((1,), IN_FILE, IN_FILE), 0)],
)
def test_candidates_that_disagree_show_both_sides(tmp_path, files, ids, differing):
    found, results = judge(tmp_path, files, *ids)
    assert not found.known and "`--reference` settles it" in found.reason
    shown = evidence_of(results[differing], results, found)
    assert [(item.actual, item.expected) for item in shown] == [((1,), None), (IN_FILE, None)]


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
    found, results = judge(tmp_path, DIALECT_4 | stamped("4.55.0"), four, five)
    evidence = next(evidence_of(results[about], results, found))
    assert (evidence.actual, evidence.expected, evidence.loader) == shown


def test_a_release_older_than_the_files_did_not_train_the_model(tmp_path):
    bundle = bundle_of(repo(tmp_path, "byte-bpe", **DIALECT_4, **stamped("4.50.0")))
    trained = [loader for loader in (OLDER, FOUR, FIVE) if is_training_loader(bundle, loader)]
    assert trained == [FOUR]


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
