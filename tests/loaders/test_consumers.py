"""The ways in which a repo is opened, and what each offers."""

import json

import pytest

from tests.loaders.fixtures import V4, V5, bundle_of, repo
from tokmend.core.loaders import Consumer
from tokmend.loaders.answers import Usage
from tokmend.loaders.consumers import FILE_ALONE, class_consumer, further_consumers
from tokmend.loaders.observing import usage_of
from tokmend.loaders.results import result_of
from tokmend.loaders.usage import Feature, usage_differences

PADDING = {"direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"}
FIXED = {
    "padding": PADDING | {"strategy": {"Fixed": 32}, "pad_to_multiple_of": None},
    "truncation": {"max_length": 32, "strategy": "LongestFirst", "stride": 0, "direction": "Right"},
}


def losses(before, after, **options):
    return [found.feature for found in usage_differences(before, after, **options) if found.is_loss]


def test_the_file_alone_keeps_its_saved_padding_and_truncation(tmp_path):
    fixed = usage_of(bundle_of(repo(tmp_path / "a", "bert", tokenizer=FIXED)), FILE_ALONE)
    plain = usage_of(bundle_of(repo(tmp_path / "b", "bert")), FILE_ALONE)
    assert (fixed.batch, fixed.max_length, fixed.padding_side) == ((32, 32, 32), 32, "right")
    assert len(set(plain.batch)) == 3
    assert losses(fixed, plain) == [Feature.BATCH]
    assert losses(plain, fixed) == []


def test_an_input_is_lost_only_if_the_model_takes_it():
    before = Usage(model_inputs=("input_ids", "token_type_ids"))
    after = Usage(model_inputs=("input_ids",))
    assert losses(before, after) == [Feature.MODEL_INPUTS]
    assert losses(before, after, unused_inputs=("token_type_ids",)) == []


@pytest.mark.slow
def test_each_consumer_applies_where_its_files_are(tmp_path, real_runtimes):
    head = {"architectures": ["BertForSequenceClassification"]}
    path = repo(tmp_path, "bert", config=head, sentence_bert_config={"max_seq_length": 16})
    (path / "preprocessor_config.json").write_text(
        json.dumps(
            {"processor_class": "CLIPProcessor", "image_processor_type": "CLIPImageProcessor"}
        )
    )
    bundle = bundle_of(path, real_runtimes[V4], real_runtimes[V5])
    consumers = further_consumers(bundle)
    assert {runtime.consumer for runtime in consumers} == set(Consumer) - {Consumer.AUTO}
    for runtime in consumers:
        result = result_of(bundle, runtime)
        assert result.works and not result.departures, result
        if runtime.consumer is Consumer.SENTENCE_TRANSFORMERS:
            assert usage_of(bundle, runtime).batch == (16, 16, 16)


@pytest.mark.slow
def test_a_class_that_is_swapped_loses_its_methods_unless_it_is_called(tmp_path, real_runtimes):
    five = real_runtimes[V5]
    before, after = (
        bundle_of(repo(tmp_path / name, "unigram", tokenizer_config={"tokenizer_class": name}))
        for name in ("T5Tokenizer", "PreTrainedTokenizerFast")
    )
    assert Feature.METHODS in losses(usage_of(before, five), usage_of(after, five))
    assert "get_sentinel_token_ids" in usage_of(after, class_consumer(five, "T5Tokenizer")).methods


@pytest.mark.slow
def test_a_name_from_a_repo_reaches_only_tokenizer_classes(tmp_path, real_runtimes):
    bundle = bundle_of(repo(tmp_path, "bert"))
    assert result_of(bundle, class_consumer(real_runtimes[V5], "AutoConfig")).skipped


@pytest.mark.slow
@pytest.mark.parametrize(("pad_id", "works"), [(0, True), (None, False), (2, False)])
def test_a_head_on_a_decoder_needs_the_pad_id(tmp_path, real_runtimes, pad_id, works):
    config = {"architectures": ["LlamaForSequenceClassification"], "pad_token_id": pad_id}
    path = repo(tmp_path, "chat", config=config | {"model_type": "llama"})
    bundle = bundle_of(path, real_runtimes[V5])
    (head,) = (
        found for found in further_consumers(bundle) if found.consumer is Consumer.CLASSIFIER
    )
    assert bool(usage_of(bundle, head).batch) == works
