"""A recommended fix hurts nobody who loads the repo. Each test is a way in which one once did."""

import json

import pytest
from msgspec.structs import replace

from tests.loaders.fixtures import V4, V5, part, repo
from tests.rules.cases import folder_of
from tests.support import read_tree, write_tree
from tokmend.analysis import attribute, steps
from tokmend.analysis.cures import try_cures
from tokmend.analysis.diagnose import diagnose
from tokmend.analysis.jobs import AnalysisRequest, RepairRequest, analyse, repair
from tokmend.core.findings import FixLevel
from tokmend.core.folders import Base
from tokmend.core.options import LintOptions
from tokmend.loaders.consumers import FILE_ALONE, OLDER_RELEASE, slow_consumer
from tokmend.loaders.observing import observe, usage_of
from tokmend.publish.description import describe
from tokmend.targets.local import local_snapshot
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.probes import probe_texts

pytestmark = pytest.mark.slow

SPLITS = [{"type": "Digits", "individual_digits": True}, part("byte-bpe", "pre_tokenizer")]
DIGITS_FIRST = {"pre_tokenizer": {"type": "Sequence", "pretokenizers": SPLITS}}
# Older releases read merges only as strings.
MERGES = [" ".join(pair) for pair in part("byte-bpe", "model", "merges")]
LOADS_ON_OLDER = {"tokenizer": {"model": part("byte-bpe", "model") | {"merges": MERGES}}}
GPT2 = {"tokenizer_class": "GPT2Tokenizer"}
SAVED_BY_4 = {"special_tokens_map": {}, "config": {"transformers_version": "4.55.0"}}
CUT = {"direction": "Right", "max_length": 16, "strategy": "LongestFirst", "stride": 0}
PADDED = {"strategy": {"Fixed": 16}, "direction": "Right", "pad_to_multiple_of": None}
PADDED |= {"pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"}


class Subject:
    """One folder under the default loaders."""

    def __init__(self, folder, runtimes, **options):
        self.folder = folder
        self.options = LintOptions(runtimes=runtimes, **options)
        self.before = Bundle(folder, self.options)

    def findings(self, **request):
        analysis = analyse(self.folder, AnalysisRequest(options=self.options, **request))
        return {finding.rule: finding for finding in analysis.findings}

    def patch(self, level=FixLevel.RECOMMENDED, **request):
        return repair(self.folder, RepairRequest(options=self.options, fixes=level, **request))

    def after(self, patch):
        return self.before.with_files(patch.files)

    def ids(self, bundle, consumer):
        encoded = observe(bundle, consumer, probe_texts(self.before)).encoded
        return {text: answer.ids for text, answer in encoded.items() if text.isprintable()}


@pytest.fixture
def subject(real_runtimes):
    runtimes = (real_runtimes[V4], real_runtimes[V5])
    return lambda directory, **options: Subject(folder_of(directory), runtimes, **options)


def test_one_release_that_differs_does_not_lead_the_others(tmp_path, subject):
    spaced = {"tokenizer_config": {"add_prefix_space": True}, "special_tokens_map": {}}
    model = subject(repo(tmp_path, "byte-bpe", **spaced, **LOADS_ON_OLDER))
    finding = model.findings()["prefix-space-conflict"]
    assert finding.fix == "unsafe" and OLDER_RELEASE in finding.help
    assert len(finding.evidence) == 2 and all(side.expected is None for side in finding.evidence)
    assert not model.patch().files

    settled = subject(tmp_path, reference=V5)
    assert settled.findings()["prefix-space-conflict"].recommended
    assert list(settled.patch().files) == ["tokenizer_config.json"]


def test_the_stamp_of_an_older_release_makes_it_the_reference(tmp_path, subject):
    files = SAVED_BY_4 | LOADS_ON_OLDER | {"config": {"transformers_version": "4.44.0"}}
    model = subject(
        repo(tmp_path, "byte-bpe", tokenizer_config={"add_prefix_space": True}, **files)
    )
    (fix,) = model.patch().applied
    assert fix.facts.kept_by == (OLDER_RELEASE,)
    assert [row.loader for row in fix.loaders if not row.keeps_ids] == [V4]


def test_a_folder_that_the_slow_tokenizer_saved_keeps_its_ids(tmp_path, subject, real_runtimes):
    config = {"tokenizer_class": "T5Tokenizer", "extra_ids": 0, "legacy": True}
    model = subject(
        repo(tmp_path, "unigram", tokenizer=None, tokenizer_config=config, **SAVED_BY_4)
    )
    after, slow = model.after(model.patch()), slow_consumer(real_runtimes[V4])
    trained = model.ids(model.before, slow)
    assert model.ids(after, slow) == trained
    for release in model.options.runtimes:
        was, now = model.ids(model.before, release), model.ids(after, release)
        assert not [text for text in trained if was[text] == trained[text] != now[text]]


def test_a_stamp_alone_deletes_no_step(tmp_path, subject):
    stamp = {"transformers_version": "5.27.1"}
    model = subject(
        repo(tmp_path, "byte-bpe", tokenizer=DIGITS_FIRST, tokenizer_config=GPT2, config=stamp)
    )
    assert model.findings()["class-rebuilds-pipeline"].fix == "unsafe"
    assert not model.patch().files
    assert "tokenizer.json" not in model.patch(FixLevel.UNSAFE).files


def test_no_causal_models_prompts_come_to_end_in_eos(tmp_path, subject, real_runtimes):
    model = subject(repo(tmp_path, "llama", tokenizer_config={"add_eos_token": True}, **SAVED_BY_4))
    after = model.after(model.patch())
    assert observe(after, real_runtimes[V5], ["a"]).encoded["a"].ids[-1] != 2


def test_a_raw_batch_keeps_its_shape(tmp_path, subject):
    files = {"tokenizer": {"padding": PADDED, "truncation": CUT}}
    model = subject(repo(tmp_path, "bert", sentence_bert_config={"max_seq_length": 32}, **files))
    assert len(set(usage_of(model.before, FILE_ALONE).batch)) == 1
    assert len(set(usage_of(model.after(model.patch()), FILE_ALONE).batch)) == 1
    lost = describe(model.patch(), "acme/model").partition("## What you lose")[2]
    assert "counts on 16 ids for every text" in lost and "limit changes from 16 to 32" in lost
    alone = model.patch(rules=("saved-truncation",))
    assert alone.files and len(set(usage_of(model.after(alone), FILE_ALONE).batch)) == 1


def test_a_class_with_methods_of_its_own_is_not_swapped(tmp_path, subject, real_runtimes):
    config = {"tokenizer_class": "T5Tokenizer", "extra_ids": 0}
    model = subject(repo(tmp_path, "unigram", tokenizer_config=config, **SAVED_BY_4))
    assert [finding for finding in model.findings().values() if V5 in finding.runtimes]
    assert (
        "get_sentinel_token_ids" in usage_of(model.after(model.patch()), real_runtimes[V4]).methods
    )


def test_a_pipeline_is_not_cured_behind_the_class_that_it_names(tmp_path, real_runtimes):
    edits = {"tokenizer": DIGITS_FIRST, "tokenizer_config": GPT2, "special_tokens_map": {}}
    files = read_tree(repo(tmp_path / "plain", "byte-bpe", **edits))
    laid_out = {f"tokenizer/{name}": content for name, content in files.items()}
    laid_out["text_encoder/config.json"] = laid_out.pop("tokenizer/config.json")
    classes = {"tokenizer": "GPT2Tokenizer", "text_encoder": "GPT2Model"}
    index = {part: ["transformers", name] for part, name in classes.items()}
    laid_out["model_index.json"] = json.dumps(index)
    (folder,) = local_snapshot(write_tree(tmp_path / "pipeline", laid_out)).folders
    model = Subject(folder, (real_runtimes[V4], real_runtimes[V5]))
    assert not model.findings()["class-rebuilds-pipeline"].recommended
    assert not model.patch().files


@pytest.mark.parametrize("relation", ["quantized", "finetune"])
def test_only_a_quant_is_led_back_to_its_source(tmp_path, subject, relation):
    generic = {"tokenizer_config": {"tokenizer_class": "PreTrainedTokenizerFast"}} | SAVED_BY_4
    source = repo(tmp_path / "source", "byte-bpe", tokenizer=DIGITS_FIRST, **generic)
    model = subject(repo(tmp_path / "derived", "byte-bpe", **generic))
    base = Base(name="lab/source", relation=relation, folder=folder_of(source))
    model = Subject(replace(model.folder, base=base), model.options.runtimes)
    assert model.findings()["differs-from-base"].recommended == (relation == "quantized")


def test_a_loader_that_was_right_does_not_ignore_the_fix(tmp_path, subject):
    model = subject(repo(tmp_path, "llama", tokenizer_config={"add_eos_token": True}, **SAVED_BY_4))
    effects = {row.loader: row.effect for row in model.patch().applied[0].loaders}
    assert effects == {V4: "changed", V5: "unchanged"}


def test_a_pull_request_names_the_arguments_that_a_new_class_ignores(tmp_path, subject):
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": False}
    edits = {"tokenizer": DIGITS_FIRST, "tokenizer_config": config}
    model = subject(repo(tmp_path, "byte-bpe", **edits, **SAVED_BY_4))
    lost = describe(model.patch(FixLevel.UNSAFE), "acme/model").partition("## What you lose")[2]
    assert "ignores `add_bos_token` and `add_eos_token`" in lost


def test_a_fixed_folder_has_the_same_model_inputs_in_4_and_5(tmp_path, subject):
    repo(tmp_path, "byte-bpe", config=None)
    (tmp_path / "tokenizer_config.json").write_text('{"eos_token": "<|endoftext|>"}')
    model = subject(tmp_path)
    after = model.after(model.patch())
    inputs = [usage_of(after, release).model_inputs for release in model.options.runtimes]
    assert inputs[0] == inputs[1] and usage_of(model.before, model.options.runtimes[0]) is None


def test_a_fixed_folder_has_one_length_limit(tmp_path, subject):
    edits = {"tokenizer": {"truncation": CUT | {"max_length": 4096}}}
    model = subject(repo(tmp_path, "bert", tokenizer_config={"model_max_length": 4096}, **edits))
    after = model.after(model.patch())
    limits = {usage_of(after, way).max_length for way in (FILE_ALONE, *model.options.runtimes)}
    assert limits == {after.config.get("max_position_embeddings")}


def test_a_rule_claims_a_loader_only_if_its_fix_cures_it(tmp_path, subject):
    config = GPT2 | {"clean_up_tokenization_spaces": True}
    model = subject(repo(tmp_path, "byte-bpe", tokenizer=DIGITS_FIRST, tokenizer_config=config))
    diagnosis = diagnose(model.before)
    problems = [cause.problem for cause in diagnosis.causes]
    tried = try_cures(diagnosis.runner, model.options.runtimes[1], problems)
    cures = {rule: helps for (rule, _, _), helps in tried.items()}
    assert cures["class-rebuilds-pipeline"] and not cures["lossy-space-cleanup"]


def test_a_cure_that_fails_leaves_the_loader_to_the_search(tmp_path, subject, monkeypatch):
    model = subject(repo(tmp_path, "byte-bpe", tokenizer=DIGITS_FIRST, tokenizer_config=GPT2))
    diagnosis = diagnose(model.before)
    (cause,) = (cause for cause in diagnosis.causes if cause.rule == "class-rebuilds-pipeline")
    assert cause.explains == {V5}
    monkeypatch.setattr(attribute, "try_cures", lambda *_: {cause.key: False})
    (claimed,) = attribute.Attribution(diagnosis.runner).claim([attribute.Cause.of(cause.problem)])
    assert claimed.hurts == (V5,) and not claimed.explains


def test_a_pull_request_says_what_was_seen_lost_and_left(tmp_path, subject):
    files = SAVED_BY_4 | {"config": {"transformers_version": "4.55.0", "vocab_size": 200}}
    model = subject(
        repo(tmp_path, "byte-bpe", tokenizer=DIGITS_FIRST, tokenizer_config=GPT2, **files)
    )
    patch = model.patch()
    (row,) = (row for row in patch.applied[0].loaders if row.loader == V5)
    count = f"{row.texts_with_other_ids} of {patch.applied[0].facts.texts}"
    hurt, _, rest = describe(patch, "acme/model").partition("## What you lose")
    lost, _, left = rest.partition("## What this does not fix")
    assert f"Users of `{V5}`: with the fix, {count} probe texts get other ids" in hurt
    assert "Users of transformers 5" not in hurt
    assert f"{count} probe texts get other ids" in lost
    assert "token-beyond-embeddings" in left and f"`GPT2Tokenizer of {V5}` ignores" in left


def test_a_fix_reuses_the_proof_of_the_check_before_it(tmp_path, subject, monkeypatch):
    edits = {"tokenizer": DIGITS_FIRST, "tokenizer_config": GPT2}
    model, kept = subject(repo(tmp_path / "a", "byte-bpe", **edits, **SAVED_BY_4)), str(tmp_path)
    fresh = model.patch()
    monkeypatch.setattr("tokmend.lint.memo._recent", {})
    assert model.findings(memo_dir=kept)["class-rebuilds-pipeline"].recommended
    monkeypatch.delattr(steps, "prove_fixes")
    assert fresh.files and model.patch(memo_dir=kept) == fresh
