"""`convert` from each format, and the fixes that use the same conversion."""

import json
import subprocess

import pytest
from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import Tokenizer

import tokmend
from tests.formats.tables import PATTERN, encode_word, random_tokens, table_of, tekken_of
from tests.gguf.files import converted, write_gguf
from tests.loaders.fixtures import V4, V5, repo
from tests.rules.cases import BASES
from tests.support import DATA, read_tree, write_tree
from tests.support import tokmend as command

TOKENS = random_tokens(3)
MODEL = BASES / "llama" / "tokenizer.model"
WORD = "abcabbacca"
GAPS = DATA / "reports" / "tiktoken-id-gaps" / "bad"


def ids_in(folder, text=WORD):
    loaded = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return loaded.encode(text, add_special_tokens=False).ids


def source(kind, folder):
    """Write a source of that kind, and return the target with the ids that its word must get."""
    if kind in ("bert", "chat", "llama", "unigram"):
        return write_gguf(folder / "m.gguf", converted(kind)), ids_in(BASES / kind)
    ranks = encode_word(TOKENS, WORD.encode())
    pieces = SentencePieceProcessor(str(MODEL)).encode(WORD)
    code = f"raise SystemExit\npat_str = {PATTERN!r}"
    files, ids = {
        "tiktoken": ({"a.tiktoken": table_of(TOKENS), "tokenization_a.py": code}, ranks),
        "tekken": ({"tekken.json": tekken_of(TOKENS)}, [rank + 24 for rank in ranks]),
        "sentencepiece": ({"tokenizer.model": MODEL.read_bytes()}, pieces),
        "mistral": ({"tokenizer.model.v3": MODEL.read_bytes()}, pieces),
        "lines": ({"vocab.txt": (BASES / "bert/vocab.txt").read_bytes()}, ids_in(BASES / "bert")),
    }[kind]
    return write_tree(folder, files), ids


FOLDERS = ("tiktoken", "tekken", "sentencepiece", "mistral", "lines")


@pytest.mark.slow
@pytest.mark.parametrize("kind", [*FOLDERS, "bert", "chat", "llama", "unigram"])
def test_the_result_has_the_ids_of_its_source(kind, tmp_path):
    target, ids = source(kind, tmp_path / "source")
    before = read_tree(tmp_path / "source")
    result = tokmend.convert(target, tmp_path / "out")
    assert ids_in(tmp_path / "out") == ids
    assert "was not tried in" in result.notes[0]
    assert read_tree(tmp_path / "source") == before
    assert not [
        found for found in tokmend.check(tmp_path / "out").findings if found.severity != "note"
    ]


@pytest.mark.slow
def test_transformers_4_and_5_open_each_result(tmp_path, default_runtimes, real_runtimes):
    wanted, libraries = {}, {"tiktoken": "tiktoken", "tekken": "mistral-common"}
    for kind in ("tiktoken", "tekken", "sentencepiece", "lines", "chat"):
        target, wanted[kind] = source(kind, tmp_path / "sources" / kind)
        proof = " ".join(tokmend.convert(target, tmp_path / kind).proof)
        assert all(name in proof for name in (V4, V5, libraries.get(kind, V4)))
    script = (
        "import json, sys; from transformers import AutoTokenizer as A; print(json.dumps({name: "
        f"A.from_pretrained(name).encode({WORD!r}, add_special_tokens=False) "
        "for name in sys.argv[1:]}))"
    )
    for spec in (V4, V5):
        arguments = [real_runtimes[spec].python, "-c", script, *wanted]
        printed = subprocess.run(arguments, cwd=tmp_path, capture_output=True, check=True).stdout
        assert json.loads(printed) == wanted


@pytest.mark.parametrize("code", [None, "pat_str = fetch()", 'pat_str = "a"\npat_str = "b"'])
def test_a_pattern_is_never_guessed(code, tmp_path):
    files = {"tiktoken.model": table_of(TOKENS)} | ({"tokenization_a.py": code} if code else {})
    with pytest.raises(tokmend.RefusedError, match="lacks the pattern"):
        tokmend.convert(write_tree(tmp_path / "source", files), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.parametrize("typed", ["\ufeff{}", "{}\r", "{}\n", "\ufeff{}\r\n"])
def test_a_pattern_from_a_file_is_the_same_however_that_was_saved(typed, tmp_path):
    table = write_tree(tmp_path / "source", {"a.tiktoken": table_of(TOKENS)})
    tokmend.convert(table, tmp_path / "clean", pattern=PATTERN)
    tokmend.convert(table, tmp_path / "out", pattern=typed.format(PATTERN))
    written = {(tmp_path / name / "tokenizer.json").read_bytes() for name in ("clean", "out")}
    assert len(written) == 1


def test_a_pattern_in_another_encoding_is_refused(tmp_path):
    with pytest.raises(tokmend.TokmendError, match="not UTF-8"):
        tokmend.convert(GAPS, tmp_path / "out", pattern=PATTERN + "|\udce9")


@pytest.mark.parametrize(("kind", "name"), [("lines", "vocab.txt"), ("tekken", "tekken.json")])
def test_a_byte_order_mark_is_named_and_not_carried_into_the_result(kind, name, tmp_path):
    folder, _ = source(kind, tmp_path / "source")
    files = {name: b"\xef\xbb\xbf" + (folder / name).read_bytes()}
    write_tree(folder, files | {"tokenizer_config.json": '{"tokenizer_class": "BertTokenizer"}'})
    with pytest.raises(tokmend.RefusedError, match="byte order mark"):
        tokmend.convert(folder, tmp_path / "out")


def test_merges_that_are_cut_short_are_not_converted(tmp_path):
    model = json.loads((BASES / "byte-bpe" / "tokenizer.json").read_text())["model"]
    files = {
        "vocab.json": json.dumps(model["vocab"]),
        "merges.txt": "#version: 0.2\n" + " ".join(model["merges"][0]) + "\n",
        "tokenizer_config.json": '{"tokenizer_class": "GPT2Tokenizer"}',
    }
    with pytest.raises(tokmend.RefusedError, match="ends after 1 merge"):
        tokmend.convert(write_tree(tmp_path / "source", files), tmp_path / "out")


def test_of_two_tables_one_must_be_named(tmp_path):
    tables = {"a.tiktoken": table_of(random_tokens(4)), "b.tiktoken": table_of(TOKENS)}
    folder = write_tree(tmp_path / "source", tables)
    with pytest.raises(tokmend.RefusedError, match=r"name one of a\.tiktoken and b\.tiktoken"):
        tokmend.convert(folder, tmp_path / "out", pattern=PATTERN)
    tokmend.convert(folder / "b.tiktoken", tmp_path / "out", pattern=PATTERN)
    assert ids_in(tmp_path / "out") == encode_word(TOKENS, WORD.encode())


def test_the_command_keeps_declared_ids_across_a_gap(tmp_path):
    done = command("convert", GAPS, "--output", tmp_path, "--pattern", PATTERN, "--format", "json")
    assert json.loads(done.stdout)["source"] == "tiktoken.model"
    assert ids_in(tmp_path, "<|im_end|><|media_pad|>") == [342, 345]
    assert (tmp_path / "chat_template.jinja").exists()


def test_special_tokens_take_the_space_that_llama_cpp_lets_them_take(tmp_path):
    keys = converted("llama") | {"general.name": "Phi3"}
    tokmend.convert(write_gguf(tmp_path / "m.gguf", keys), tmp_path / "out")
    assert ids_in(tmp_path / "out", "</s>\n a") == ids_in(tmp_path / "out", "</s>a")
    assert ids_in(tmp_path / "out", "<s>\n a") != ids_in(tmp_path / "out", "<s>a")


@pytest.mark.slow
def test_a_config_that_calls_special_tokens_normalized_is_no_obstacle(tmp_path, default_runtimes):
    roles = {
        f"{role}_token": {"__type": "AddedToken", "content": token, "normalized": True}
        for role, token in (("bos", "<s>"), ("eos", "</s>"), ("unk", "<unk>"))
    }
    config = {"tokenizer_class": "LlamaTokenizer", "added_tokens_decoder": {}, **roles}
    folder = repo(tmp_path, "llama", tokenizer=None, tokenizer_config=config)
    assert not tokmend.fix(folder, fixes="unsafe", select=["missing-tokenizer-file"]).refused
    assert ids_in(folder, "a</s>")[-1] == 2


@pytest.mark.slow
def test_pieces_merge_by_score_although_transformers_5_goes_by_id(tmp_path, installed_runtimes):
    model = ModelProto.FromString(MODEL.read_bytes())
    for piece, score in (("QX", -2), ("XZ", -1), ("Q", -9), ("X", -9), ("Z", -9)):
        if piece not in {known.piece for known in model.pieces}:
            model.pieces.add(piece=piece, score=score)
    folder = repo(tmp_path / "source", "llama", tokenizer=None, config=None)
    (folder / "tokenizer.model").write_bytes(model.SerializeToString())
    tokmend.convert(folder, tmp_path / "out", runtimes=[V5])
    loaded = Tokenizer.from_file(str(tmp_path / "out" / "tokenizer.json"))
    assert loaded.encode("QXZ").tokens[-2:] == ["Q", "XZ"]


def test_a_pattern_that_is_not_needed_is_named(tmp_path):
    target, ids = source("tekken", tmp_path / "source")
    notes = tokmend.convert(target, tmp_path / "out", pattern=".").notes
    assert any("was not used" in note for note in notes)
    assert ids_in(tmp_path / "out") == ids


def test_another_tokenizer_in_the_output_is_not_replaced(tmp_path):
    target, _ = source("tekken", tmp_path / "source")
    other = write_tree(tmp_path / "out", read_tree(BASES / "bert"))
    with pytest.raises(tokmend.TokmendError):
        tokmend.convert(target, other)
    assert read_tree(other) == read_tree(BASES / "bert")


class TestABrokenFileBesideAModel:
    def cut(self, folder, change=lambda text: text):
        text = change((BASES / "llama" / "tokenizer.json").read_text())
        (folder / "tokenizer.json").write_text(text[: len(text) // 2])
        return folder

    @pytest.mark.slow
    def test_it_is_made_anew(self, tmp_path, default_runtimes):
        folder = self.cut(repo(tmp_path, "llama"))
        result = tokmend.fix(folder, fixes="recommended")
        assert {left.severity for left in result.remaining} <= {"note"}
        assert ids_in(folder) == ids_in(BASES / "llama")

    def test_it_is_kept_if_only_it_knows_a_token(self, tmp_path):
        folder = repo(tmp_path, "llama", tokenizer_config={"tokenizer_class": None}, config=None)
        sound = read_tree(self.cut(folder))
        assert tokmend.fix(folder, fixes="unsafe").files
        write_tree(folder, sound)
        before = read_tree(self.cut(folder, lambda text: text.replace('"</s>"', '"<|end|>"')))
        assert not tokmend.fix(folder, fixes="unsafe").files
        assert read_tree(folder) == before
