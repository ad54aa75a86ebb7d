"""What a corpus loses, and how much of it a change touches."""

import json
import logging

import pytest
from msgspec.structs import replace

import tokmend
from tests.loaders.fixtures import V4, V5, part, repo
from tests.rules.cases import BASES
from tests.schedule.support import invoke
from tests.support import FOUNDING, write_tree
from tokmend.workers import progress

SOUND = "the quick fox"


@pytest.fixture
def corpus(tmp_path):
    def write(*lines):
        records = ({"text": line} if isinstance(line, str) else line for line in lines)
        return write_tree(tmp_path, {"c.jsonl": "\n".join(map(json.dumps, records))}) / "c.jsonl"

    return write


def figures(target, corpus):
    return tokmend.encode(target, corpus=corpus).corpus[0]


def losses(target, corpus, **options):
    return tokmend.check(target, corpus=corpus, select="corpus-loss", **options).findings


def chat(*roles):
    return {"messages": [{"role": role, "content": SOUND} for role in roles]}


@pytest.mark.parametrize("absent", [{}, {"tokenizer": None}], ids=["tokenizers", "sentencepiece"])
def test_unknown_tokens_are_counted_by_text_and_by_character(tmp_path, corpus, absent):
    folder = repo(tmp_path / "a", "unigram", **absent)
    texts = corpus(SOUND, "the 䀀 fox 䀀", "a ꙮ", SOUND)
    found = figures(folder, texts)
    assert (found.texts, found.unknown_texts, found.damaged_texts) == (4, 2, 2)
    assert (found.lost_characters, found.characters) == (3, 40)
    assert [(lost.character, lost.count) for lost in found.most_lost] == [("䀀", 2), ("ꙮ", 1)]
    (finding,) = losses(folder, texts)
    assert finding.severity == "warning" and finding.evidence[0].text == "a 䀀 b"
    assert finding.message.startswith(
        "50% of the corpus's texts (2 of 4) get unknown tokens, and 7.5%"
    )


def test_what_the_tokenizer_does_on_purpose_is_no_loss(corpus):
    texts = corpus(SOUND, "The  QUICK\tfox", "cafe\u0301, café.", "a [UNK] typed", "nul\x00")
    found = figures(BASES / "bert", texts)
    assert (found.damaged_texts, found.unknown_texts) == (0, 0) and found.normalized_texts >= 3
    assert not losses(BASES / "bert", texts)


def test_wordpiece_loses_the_whole_word(corpus):
    assert figures(BASES / "bert", corpus("the fo₽x")).lost_characters == 4


def test_characters_that_vanish_without_an_unknown_token_are_lost(tmp_path, corpus):
    model = {"type": "BPE", "vocab": {"a": 0, "b": 1, " ": 2}, "merges": []}
    file = {"version": "1.0", "model": model, "decoder": {"type": "Fuse"}}
    folder = write_tree(tmp_path / "a", {"tokenizer.json": json.dumps(file)})
    found = figures(folder, corpus("a b", "a\nb", "a{b"))
    assert (found.unknown_texts, found.damaged_texts) == (0, 2)
    assert [lost.character for lost in found.most_lost] == ["\n", "{"]


def test_the_threshold_is_a_setting(tmp_path, corpus):
    texts = corpus(*[SOUND] * 9, "䀀")
    settings = write_tree(tmp_path, {"s.toml": "[lint]\ncorpus-loss-threshold = 0.1"}) / "s.toml"
    assert losses(BASES / "bert", texts)[0].severity == "warning"
    assert losses(BASES / "bert", texts, config=settings)[0].severity == "note"


def test_lengths_count_the_added_tokens_against_the_limit(tmp_path, corpus):
    folder = repo(tmp_path / "a", "bert", tokenizer_config={"model_max_length": 5})
    found = figures(folder, corpus("a", "a a a", "a a a a"))
    assert (found.tokens, found.median_tokens, found.most_tokens) == (14, 5, 6)
    assert (found.limit, found.texts_over_limit) == (5, 1)
    assert (
        "1 text (33.3%) exceed 5 tokens"
        in invoke("encode", folder, "--corpus", tmp_path / "c.jsonl").stdout
    )


def test_chats_go_through_the_template(tmp_path, corpus):
    template = (
        "{% for m in messages %}{{ raise_exception('no system') if m.role == 'system' }}"
        "<|im_start|>{{ m.content }}{% endfor %}"
    )
    folder = repo(tmp_path / "a", "chat", tokenizer_config={"chat_template": template})
    assert figures(folder, corpus(chat("user"))).tokens == figures(folder, corpus(SOUND)).tokens + 1
    (finding,) = losses(folder, corpus(chat("user"), chat("system", "user")))
    assert finding.pointer == "/chat_template"
    assert '(1 of 2), first with "no system"' in finding.message


def test_diff_and_fix_count_the_texts_that_change(tmp_path, corpus):
    texts = corpus(SOUND, "5 ₽", "₽ again")
    ruble = {"type": "Replace", "pattern": {"String": "₽"}, "content": "RUB"}
    other = repo(tmp_path / "a", "chat", tokenizer={"normalizer": ruble})
    (diff,) = tokmend.diff(BASES / "chat", other, corpus=texts).tokenizers
    assert [(count.changed, count.texts) for count in diff.corpus] == [(2, 3)]
    assert "5 ₽" in [change.text for change in diff.loaders[0].texts]
    unframed = FOUNDING / "bert-no-post-processor"
    shown = invoke("fix", unframed, "--unsafe", "--diff", "--corpus", texts).stdout
    assert "Your corpus: 3 of 3 texts (100%) change under tokenizer.json" in shown


def test_one_changed_text_among_many_is_counted(tmp_path, corpus):
    model = part("bert", "model")
    vocab = model["vocab"] | {"[x]": len(model["vocab"])}
    folder = repo(tmp_path / "a", "bert", tokenizer={"model": model | {"vocab": vocab}})
    (folder / "vocab.txt").unlink()
    texts = corpus(*[SOUND] * 2500, "see [y] too")
    result = tokmend.rename(folder, {"[x]": "[y]"}, corpus=texts, dry_run=True)
    assert [(count.changed, count.texts) for count in result.corpus] == [(1, 2501)]


def test_progress_is_logged(corpus, monkeypatch, caplog):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    caplog.set_level(logging.INFO, "tokmend")
    figures(BASES / "chat", corpus(*["a"] * 4000))
    assert "Encoding the corpus: 2,000 of 4,000 texts (50%)" in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [1, 700], ids=["asked", "exported"])
def test_real_loaders_give_the_same_figures(installed_runtimes, corpus, repeats):
    texts = corpus(*[SOUND, "The 䀀 fox", "fo₽x"] * repeats)
    own, *real = tokmend.encode(BASES / "bert", corpus=texts, runtimes=[V4, V5]).corpus
    assert own.unknown_texts == 2 * repeats
    assert [replace(found, loader=own.loader) for found in real] == [own, own]
