"""A load that shares its model gives just what the library would."""

import json

import pytest
from tokenizers import AddedToken, Tokenizer, models, normalizers

from tests.loaders.fixtures import bundle_of, part, repo
from tests.rules.cases import BASES
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.shared_models import SharedModels

FILES = sorted(BASES.glob("*/tokenizer.json"))
FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)


@pytest.fixture
def whole_loads():
    return []


@pytest.fixture
def load(whole_loads):
    def run(document):
        content = document if isinstance(document, bytes) else json.dumps(document).encode()
        return shared.load(content, lambda: whole_loads.append(1) or Tokenizer.from_buffer(content))

    shared = SharedModels()
    return run


def as_saved(file):
    return json.loads(Tokenizer.from_file(str(file)).to_str())


def by_library(document):
    return Tokenizer.from_str(json.dumps(document)).to_str()


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.parent.name)
def test_files_that_differ_outside_the_model_share_it(file, load, whole_loads):
    document = as_saved(file)
    first = load(document)
    first.add_tokens([AddedToken("<new>", lstrip=True)])
    first.normalizer = normalizers.NFKD()
    first.enable_padding(length=9)
    misnumbered = [{"id": 7, "content": text} | FLAGS for text in ("<b>", "<a>", "<b>", "", "a")]
    edited = document | {"added_tokens": misnumbered, "normalizer": {"type": "Lowercase"}}
    for variant in (document, edited):
        assert load(variant).to_str() == by_library(variant)
    assert len(whole_loads) == 1


@pytest.mark.parametrize(
    "fault",
    [{"decoder": {"type": "Unknown"}}, {"added_tokens": [{"id": 1, "content": "a"}]}],
)
def test_what_the_library_refuses_is_still_refused(fault, load):
    document = as_saved(BASES / "llama/tokenizer.json")
    load(document)
    with pytest.raises(Exception, match="Cannot instantiate Tokenizer"):
        load(document | fault)


def test_steps_after_the_model_are_not_lost(load):
    document = dict(sorted(as_saved(BASES / "bert/tokenizer.json").items()))
    load(document)
    assert load(document).to_str() == by_library(document)


def test_only_equal_tables_and_options_give_the_same_model():
    def build(second="b", **options):
        return shared.build(models.BPE, {"a": 0, second: 1}, merges=[], **options)

    shared = SharedModels()
    assert build() is build()
    assert build("c").token_to_id("c") == 1
    assert build(fuse_unk=True).fuse_unk and not build().fuse_unk
    assert build(dropout=0.5) is not build(dropout=0.5)


def test_dropout_is_found_again(load):
    document = as_saved(BASES / "llama/tokenizer.json")
    document["model"]["dropout"] = 0.5
    load(document).model.dropout = None
    assert load(document).model.dropout == 0.5


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"unk_token": None, "fuse_unk": False, "ignore_merges": True, "end_of_word_suffix": ""},
        {"unk_token": 3},
        {"dropout": 2},
        {"merges": [["no", "such"]]},
        {"merges": ["#version: 0.2", "▁ t"]},
        {"merges": ["▁ t", ["▁", "t"]]},
        {"merges": [["a", "b", "c"]]},
        {"vocab": {"a": True, "aa": 2}, "merges": [["a", "a"]]},
    ],
    ids=str,
)
def test_a_model_that_is_built_from_the_parsed_file_is_the_librarys(tmp_path, options):
    repo(tmp_path, "llama", tokenizer={"model": part("llama", "model") | options})
    loaded = main_format(bundle_of(tmp_path)).load()
    try:
        wanted = Tokenizer.from_buffer((tmp_path / "tokenizer.json").read_bytes()).to_str()
    except Exception as error:
        assert str(loaded) == str(error)
    else:
        assert loaded.native.to_str() == wanted
