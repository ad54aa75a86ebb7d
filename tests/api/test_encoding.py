import json

import pytest
from typer.testing import CliRunner

import tokmend
from tests.loaders.fixtures import NEW, SLOW, V4, V5, part, repo
from tests.rules.cases import BASES, folder_of
from tests.support import FOUNDING, read_tree, write_tree
from tokmend.cli.app import app
from tokmend.compare.encodings import EncodeRequest, EncodeResult, encode_text
from tokmend.core.findings import Status
from tokmend.loaders.environments import built_in
from tokmend.report.encode_text import encode_text as render

RAW, PIECES = built_in("tokenizers"), built_in("sentencepiece")


def encodings(directory, text, *runtimes):
    return encode_text(folder_of(directory), EncodeRequest(text, runtimes))


def run(*arguments):
    return CliRunner().invoke(app, ["encode", *map(str, arguments)])


def test_tokens_have_spans_and_unknown_ones_are_marked():
    (own,) = encodings(BASES / "bert", "A \u4000 [UNK]")
    assert [(each.token, each.span, each.added, each.unknown) for each in own.tokens] == [
        ("[CLS]", None, True, False),
        ("a", (0, 1), False, False),
        ("[UNK]", (2, 3), False, True),
        ("[UNK]", (4, 9), False, False),
        ("[SEP]", None, True, False),
    ]


@pytest.mark.parametrize(
    ("text", "added"), [("[CLS]", [1, 0, 1]), ("[SEP]", [1, 0, 1]), ("", [1, 1])]
)
def test_a_typed_special_token_is_told_from_an_added_one(text, added):
    (own,) = encodings(BASES / "bert", text)
    assert [each.added for each in own.tokens] == added


def test_lost_characters_are_not_those_that_are_unknown_or_changed():
    assert encodings(BASES / "bert", "A\u200bb\nc ꙮꙮ")[0].lost == ("\u200b",)
    assert encodings(BASES / "unigram", "a \u4000\u4001")[0].lost == ()
    assert encodings(BASES / "byte-bpe", "A\u200b\x00\r\n")[0].lost == ()


def test_a_character_that_bpe_drops_is_lost(tmp_path):
    model = part("byte-bpe", "model")
    model["vocab"]["<was a tilde>"] = model["vocab"].pop("~")
    assert encodings(repo(tmp_path, "byte-bpe", tokenizer={"model": model}), "a~b")[0].lost == (
        "~",
    )


def test_sentencepiece_spans_count_characters(tmp_path):
    (own,) = encodings(repo(tmp_path, "unigram", tokenizer=None), "\u4000 a")
    assert own.loader == "spiece.model"
    assert [each.span for each in own.tokens if each.unknown] == [(0, 1)]


def test_a_vocab_txt_is_run_as_the_file_that_a_fix_would_generate(tmp_path):
    (own,) = encodings(repo(tmp_path, "bert", tokenizer=None), "The fox")
    assert own.loader == "tokenizer.json (generated)"
    assert own.ids == encodings(BASES / "bert", "The fox")[0].ids


def test_loaders_that_agree_share_a_column():
    text = "a \u4000\x1b"
    found = encodings(FOUNDING / "byte-fallback-lost-bpe", text, RAW, PIECES)
    shown = render(EncodeResult(target="", text=text, status=Status.CHECKED, encodings=found))
    assert "(1) tokenizer.json, built-in tokenizers" in shown and "(2) built-in sent" in shown
    assert str(list(found[0].ids)) in shown and str(list(found[2].ids)) in shown
    assert 'id 0 is "<unk>", standing for "\u4000\\x1b"' in shown
    assert any('"<unk>"' in line and '"<0xE4>"' in line for line in shown.splitlines())


def test_the_command_prints_json_for_each_tokenizer_of_a_repo(hub):
    files = {
        f"{base}/{name}": content
        for base in ("bert", "llama")
        for name, content in read_tree(BASES / base).items()
    }
    hub.add_repo("acme/two", files)
    result = run("acme/two", "a", "--format", "JSON")
    document = json.loads(result.stdout)
    assert (result.exit_code, document["status"]) == (0, "checked")
    assert [each["folder"] for each in document["encodings"]] == ["bert", "llama"]
    assert document["encodings"][0]["tokens"][1]["span"] == [0, 1]


def test_exit_codes(tmp_path):
    broken = run(FOUNDING / "merges-with-spaces", "a")
    assert broken.exit_code == 1 and "tokenizer.json fails: Merges" in broken.stdout
    assert run(tmp_path, "a").exit_code == run(tmp_path / "absent", "a").exit_code == 3
    unknown = run(write_tree(tmp_path, {"vocab.json": '{"a": 0}'}), "a")
    assert unknown.exit_code == 3 and "--runtime" in unknown.stdout


@pytest.mark.parametrize(
    ("text", "said"),
    [("\udcff", "not valid UTF-8"), ("a" * 100_001, "limit")],
    ids=["bytes", "long"],
)
def test_bad_texts_are_refused(text, said):
    with pytest.raises(tokmend.TokmendError, match=said):
        tokmend.encode(BASES / "bert", text)


@pytest.mark.slow
def test_every_real_loader_marks_the_unknown_character(real_runtimes):
    runtimes = [real_runtimes[spec] for spec in (NEW, V4, SLOW, V5)]
    own, *others = encodings(BASES / "bert", "a \u4000\u200b", *runtimes)
    assert [each.span for each in own.tokens if each.unknown] == [(2, 3)]
    assert [(each.tokens, each.lost) for each in others] == [(own.tokens, ("\u200b",))] * 4
