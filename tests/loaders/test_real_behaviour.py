"""What only the real transformers can show: its outputs, and its use of a repo's name."""

import pytest
from msgspec.structs import replace
from tokenizers import Tokenizer

from tests.loaders.fixtures import V4, V5, bundle_of, findings_in, part, repo
from tests.rules.cases import BASES
from tokmend.analysis.diagnose import diagnose
from tokmend.loaders.observing import exported, observe, open_loader
from tokmend.tokenizer.bundle import Bundle

pytestmark = pytest.mark.slow

RULE = "runtime-output-differs"


@pytest.fixture
def both(real_runtimes):
    return real_runtimes[V4], real_runtimes[V5]


def output_findings(directory, runtimes):
    diagnosis = diagnose(bundle_of(directory, *runtimes, select=(RULE,)))
    assert not diagnosis.runner.failed
    return findings_in(diagnosis)


def named(directory, name):
    return Bundle(replace(bundle_of(directory).folder, repo=name))


@pytest.mark.parametrize("base", ["bert", "byte-bpe", "chat", "llama"])
def test_a_sound_tokenizer_gives_the_same_outputs(base, both):
    assert not output_findings(BASES / base, both)


def test_another_decoded_text_is_a_warning_that_wants_the_reference(tmp_path, both):
    swap = {"type": "Replace", "pattern": {"String": "q"}, "content": "k"}
    decoder = {"type": "Sequence", "decoders": [part("bert", "decoder"), swap]}
    writer, saved_by_4 = {"architectures": ["BertLMHeadModel"]}, {"extra_special_tokens": {}}
    edits = {"tokenizer": {"decoder": decoder}, "config": writer, "tokenizer_config": saved_by_4}
    repo(tmp_path, "bert", **edits)
    (found,) = output_findings(tmp_path, both)
    assert (found.severity, found.pointer, found.runtimes) == ("warning", "/decoder", (V5,))
    (evidence,) = found.evidence
    assert evidence.observed and "quick" in evidence.actual and "kuick" in evidence.expected


def test_a_chat_that_one_release_cannot_render_is_a_warning(tmp_path, both):
    repo(tmp_path, "chat", tokenizer_config={"chat_template": None})
    (tmp_path / "chat_template.jinja").write_text("{% set a = namespace(_seen=1) %}{{ a._seen }}")
    (found,) = output_findings(tmp_path, both)
    assert (found.severity, found.file) == ("warning", "chat_template.jinja")
    assert V5 in found.runtimes


def test_a_template_that_tells_the_time_renders_alike(tmp_path, both):
    repo(tmp_path, "chat", tokenizer_config={"chat_template": None})
    (tmp_path / "chat_template.jinja").write_text("{{ strftime_now('%S.%f') }}")
    assert not output_findings(tmp_path, both)


def test_version_5_knows_some_repos_by_name(both):
    def class_of(name):
        with open_loader(named(BASES / "llama", name), both[1]) as loader:
            return loader.identity.name

    assert class_of("deepseek-ai/deepseek-coder-1b") == "TokenizersBackend"
    assert class_of("acme/deepseek-coder-1b") == "LlamaTokenizer"


def test_version_4_guesses_a_class_from_the_name(tmp_path, both):
    repo(tmp_path, "bert", config=None, tokenizer_config=None)
    assert observe(named(tmp_path, "acme/my-bert"), both[0], ["a"]).works
    assert observe(named(tmp_path, "acme/other"), both[0], ["a"]).failure


def test_a_loader_exports_what_it_built(tmp_path, both):
    built = exported(bundle_of(repo(tmp_path, "bert", tokenizer=None)), both[0])
    assert b'"WordPiece"' in built


@pytest.mark.parametrize("base", ["bert", "chat", "llama", "unigram"])
def test_the_length_is_that_of_the_whole_vocabulary(tmp_path, base, real_runtimes):
    added = {"additional_special_tokens": ["<one>", "a"]}
    bundle = bundle_of(repo(tmp_path, base, tokenizer_config=added))
    for runtime in (real_runtimes[V4], real_runtimes[V5]):
        built = Tokenizer.from_buffer(exported(bundle, runtime))
        assert observe(bundle, runtime, ()).traits["len(tokenizer)"] == str(len(built.get_vocab()))
