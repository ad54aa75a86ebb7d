"""The rename job, run in this process and checked with the libraries themselves."""

import json
import random

import pytest
from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import Tokenizer

from tests.rules.cases import BASES, folder_of
from tests.support import FOUNDING, read_tree, write_tree
from tokmend.analysis.editing import EditRequest, edit_folder
from tokmend.changes.operations.edits import Edits
from tokmend.changes.operations.rename.plan import require_usable_names
from tokmend.core.errors import RefusedError
from tokmend.core.options import LintOptions

TOKENIZER, CONFIG, MODEL = "tokenizer.json", "tokenizer_config.json", "tokenizer.model"
RESERVED = read_tree(FOUNDING / "reserved-tokens")
BERT, CHAT, BYTE_BPE, LLAMA, UNIGRAM = (
    read_tree(BASES / name) for name in ("bert", "chat", "byte-bpe", "llama", "unigram")
)


@pytest.fixture
def run(tmp_path_factory):
    def run(files, names):
        folder = folder_of(write_tree(tmp_path_factory.mktemp("repo"), files))
        return edit_folder(folder, EditRequest(Edits(renames=tuple(names.items())), LintOptions()))

    return run


@pytest.fixture
def renamed(run):
    return lambda files, names: files | run(files, names).patch.files


def changed(files, name, **values):
    """The files with some keys of one replaced; None removes a key."""
    data = json.loads(files.get(name, "{}")) | values
    kept = {key: value for key, value in data.items() if values.get(key, True) is not None}
    return files | {name: json.dumps(kept).encode()}


def without(files, *names):
    return {name: content for name, content in files.items() if name not in names}


def fast(files):
    return Tokenizer.from_buffer(files[TOKENIZER])


def pieces(files, name=MODEL):
    return SentencePieceProcessor(model_proto=files[name])


def with_slow_files(files):
    model = json.loads(files[TOKENIZER])["model"]
    merges = "".join(f"{left} {right}\n" for left, right in model["merges"])
    slow = {"vocab.json": json.dumps(model["vocab"]), "merges.txt": f"#version: 0.2\n{merges}"}
    return files | {name: text.encode() for name, text in slow.items()}


def with_piece_type(files, index, kind):
    model = ModelProto.FromString(files[MODEL])
    model.pieces[index].type = kind
    return files | {MODEL: model.SerializeToString()}


def test_reserved_tokens_keep_their_ids_and_nothing_else_changes(renamed):
    expected = json.loads((FOUNDING / "expected.json").read_text())["reserved-tokens"]
    names = {old: new for old, (new, _) in expected["rename"].items()}
    after = renamed(RESERVED, names)
    for new, token_id in expected["rename"].values():
        assert fast(after).encode(new, add_special_tokens=False).ids == [token_id]
        assert token_id in pieces(after).encode(f"a{new}b")
    for text, ids in expected["ids"].items():
        assert fast(after).encode(text).ids == ids
    assert fast(after).get_vocab_size() == pieces(after).vocab_size() == expected["size"]
    for name in (TOKENIZER, CONFIG):
        wanted = RESERVED[name]
        for old, new in names.items():
            wanted = wanted.replace(old.encode(), new.encode())
        assert after[name] == wanted
    symbols = ModelProto.FromString(after[MODEL]).trainer_spec.user_defined_symbols
    assert set(names.values()) <= set(symbols) and not set(names) & set(symbols)


@pytest.mark.parametrize("seed", range(6))
def test_any_permutation_holds_and_its_inverse_restores_every_byte(seed, renamed):
    chance = random.Random(seed)
    olds = chance.sample([f"<reserved_{n}>" for n in range(7, 15)], 4)
    news = [*olds[1:3], *chance.sample(['<"q">', "<a\\b>", "<|é😀|>", "<a/~b>", "<$1>", "[x]"], 2)]
    before = RESERVED | {CONFIG: RESERVED[CONFIG].replace(b"\n", b"\r\n")}
    after = renamed(before, dict(zip(olds, news, strict=True)))
    for old, new in zip(olds, news, strict=True):
        assert fast(after).encode(f"a{new}b").ids == fast(before).encode(f"a{old}b").ids
        assert pieces(after).encode(new) == pieces(before).encode(old)
    assert renamed(after, dict(zip(news, olds, strict=True))) == before


@pytest.mark.parametrize("absent", [[TOKENIZER], [TOKENIZER, CONFIG]])
def test_a_sentencepiece_only_repo(absent, renamed):
    after = renamed(without(RESERVED, *absent), {"<reserved_7>": "<|im_start|>"})
    assert 100 in pieces(after).encode("<|im_start|>")
    assert after.keys() == RESERVED.keys() - set(absent)
    assert not any(b"<reserved_7>" in content for content in after.values())


def test_a_control_piece_that_nothing_matched_becomes_user_defined(renamed):
    files = with_piece_type({MODEL: RESERVED[MODEL]}, 100, ModelProto.SentencePiece.CONTROL)
    assert 100 in pieces(renamed(files, {"<reserved_7>": "<new>"})).encode("a<new>")


def test_a_role_token_stays_a_control_piece_and_the_proof_says_so(run):
    patch = run(LLAMA, {"<s>": "<bos>"}).patch
    after = LLAMA | patch.files
    assert (pieces(after).bos_id(), pieces(after).id_to_piece(1)) == (1, "<bos>")
    assert fast(after).encode("").tokens == ["<bos>"]
    assert b"<s>" not in after[TOKENIZER] + after[CONFIG]
    assert "never matches text" in " ".join(patch.requested[0].proof)


def test_unigram_tokens_swap(renamed):
    after = renamed(UNIGRAM, {"</s>": "<pad>", "<pad>": "</s>"})
    assert (fast(after).encode("").ids, fast(after).encode("").tokens) == ([1], ["<pad>"])
    assert pieces(after, "spiece.model").eos_id() == 1
    assert json.loads(after[CONFIG])["eos_token"] == "<pad>"


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_an_unused_word_piece_is_registered(newline, renamed):
    before = changed(BERT, CONFIG, added_tokens_decoder={})
    before["vocab.txt"] = BERT["vocab.txt"].replace(b"\n", newline)
    after = renamed(before, {"[unused0]": "[ENT]"})
    assert fast(after).encode("the[ENT]", add_special_tokens=False).ids[1:] == [1]
    assert after["vocab.txt"] == before["vocab.txt"].replace(b"[unused0]", b"[ENT]")
    config = json.loads(after[CONFIG])
    assert config["additional_special_tokens"] == ["[ENT]"]
    assert config["added_tokens_decoder"]["1"]["content"] == "[ENT]"


def test_vocab_txt_without_tokenizer_json_is_proved_by_encoding(run):
    patch = run(without(BERT, TOKENIZER), {"[unused0]": "[ENT]"}).patch
    assert patch.files.keys() == {"vocab.txt", CONFIG}
    assert 'Under tokenizers, "[ENT]" encodes to 1.' in patch.requested[0].proof


def test_a_role_that_the_class_supplied_is_written_out(renamed):
    after = renamed(changed(BERT, CONFIG, unk_token=None), {"[UNK]": "<unk>"})
    assert json.loads(after[CONFIG])["unk_token"] == "<unk>"
    assert fast(after).encode("\u4000", add_special_tokens=False).ids == [2]


def test_framing_and_padding_follow(renamed):
    padded = fast(BERT)
    padded.enable_padding(pad_token="[PAD]")
    framing = {"type": "BertProcessing", "sep": ["[SEP]", 4], "cls": ["[CLS]", 3]}
    before = changed(BERT | {TOKENIZER: padded.to_str()}, TOKENIZER, post_processor=framing)
    after = renamed(before, {"[PAD]": "<pad>", "[SEP]": "</s>"})
    assert fast(after).encode_batch(["", "a"])[0].tokens == ["[CLS]", "</s>", "<pad>"]


def test_every_config_follows_but_labels_do_not(renamed):
    old, new = "<|im_start|>", "<|turn|>"
    files = changed(with_slow_files(CHAT), "added_tokens.json", **{old: 1})
    files = changed(files, "special_tokens_map.json", additional_special_tokens=[{"content": old}])
    files = changed(files, "generation_config.json", lang_to_id={old: 1}, stop_strings=[old])
    files = changed(files, CONFIG, extra_special_tokens={"image_token": old})
    after = renamed(changed(files, "config.json", id2label={"0": old}), {old: new})
    assert [name for name in after if old.encode() in after[name]] == ["config.json"]
    assert json.loads(after["vocab.json"])[new] == 1


def test_every_copy_of_a_template_follows(renamed):
    text = json.loads(CHAT[CONFIG])["chat_template"]
    files = changed(CHAT, CONFIG, chat_template=[{"name": "default", "template": text}])
    files = changed(files, "chat_template.json", chat_template=text)
    jinja = f"{{# é #}}\r\n{text}".encode()
    files |= {"chat_template.jinja": jinja, "additional_chat_templates/rag.jinja": jinja}
    after = renamed(files, {"<|im_start|>": "<|im_end|>", "<|im_end|>": "<|im_start|>"})
    swapped = jinja.replace(b"_start", b"_X").replace(b"_end|", b"_start|").replace(b"_X", b"_end")
    assert after["chat_template.jinja"] == after["additional_chat_templates/rag.jinja"] == swapped
    assert json.loads(after["chat_template.json"])["chat_template"] in swapped.decode()
    assert json.loads(after[CONFIG])["chat_template"][0]["template"] in swapped.decode()


def test_a_template_is_edited_only_where_it_holds_the_whole_token(renamed):
    loaded = fast(BYTE_BPE)
    loaded.add_special_tokens(["<t>", "<t>s", "TOOL"])
    template = "{{ messages[0].content }}<t> <t>s TOOL TOOLS"
    files = {TOKENIZER: loaded.to_str(), "chat_template.jinja": template}
    after = renamed(files, {"<t>": "<u>", "TOOL": "CALL"})
    assert after["chat_template.jinja"] == b"{{ messages[0].content }}<u> <t>s CALL TOOLS"


def test_a_template_that_awaited_the_new_name_is_no_obstacle(run):
    files = changed(RESERVED, CONFIG, chat_template=json.loads(CHAT[CONFIG])["chat_template"])
    files = changed(files, "generation_config.json", eos_token_id=2)
    result = run(files, {"<reserved_7>": "<|im_start|>", "<reserved_8>": "<|im_end|>"})
    assert [token.id for token in result.renamed] == [100, 101]
    assert "turn-end-not-stop-token" in result.patch.requested[0].notes[0]


def test_files_that_are_not_read_are_named(run):
    (note,) = (
        run(CHAT | {"tokenization_chat.py": ""}, {"<|im_start|>": "<a>"}).patch.requested[0].notes
    )
    assert note.startswith("tokenization_chat.py was not read")


def test_a_word_that_becomes_special_is_pointed_out(run):
    (note,) = run(BERT, {"[unused0]": "covid"}).patch.requested[0].notes
    assert "skip_special_tokens" in note


def with_template(text):
    return changed(CHAT, CONFIG, chat_template=text)


IN_PARTS = "{% for m in messages %}{{ '<|im_' + 'start|>' + m.content }}<|im_end|>{% endfor %}"
IN_QUOTES = "{% for m in messages %}{{ '<|im_start|>' + m.content }}<|im_end|>{% endfor %}"
REFUSALS = [
    (CHAT, {"Ġthe": "<a>"}, "merges use"),
    (CHAT, {"h": "<a>"}, "merges use"),
    (without(with_slow_files(CHAT), TOKENIZER), {"Ġthe": "<a>"}, "in merges.txt"),
    (without(LLAMA, TOKENIZER), {"▁the": "<a>"}, "in tokenizer.model"),
    (CHAT, {"<|im_start|>": "<|im_end|>"}, "is taken, by id 2"),
    (CHAT, {"<|im_start|>": "he"}, "is taken"),
    (changed(CHAT, CONFIG, bos_token="<a>"), {"<|im_start|>": "<a>"}, "adds it on loading"),
    (CHAT, {"<|im_start|>": "<a>", "<absent>": "<b>"}, 'no token "<absent>"'),
    (LLAMA, {"<0xF1>": "<a>"}, "stands for a byte"),
    (BYTE_BPE, {"ñ": "<a>"}, "stands for a byte"),
    (BERT, {"cafe": "<a>"}, "other text would change"),
    (BERT, {"##ing": "<a>"}, "other text would change"),
    (without(BERT, TOKENIZER), {"fox": "<a>"}, "other text would change"),
    (UNIGRAM, {"e": "<a>"}, "other text would change"),
    (CHAT, {"<|im_start|>": "uick"}, "other text would change"),
    (BERT, {"[unused0]": "a\nb"}, "a line of vocab.txt"),
    (RESERVED, {"<reserved_7>": "<a b>"}, "without id 100"),
    (BYTE_BPE, {"<|pad|>": "<é>"}, "would cause added-token-garbled"),
    (with_template(IN_PARTS), {"<|im_start|>": "<a>"}, "from parts"),
    (with_template(IN_QUOTES), {"<|im_start|>": "<'a'>"}, "Jinja's syntax"),
    (CHAT, {"<|im_start|>": "{{ a }}"}, "Jinja's syntax"),
    (CHAT | {TOKENIZER: "{"}, {"<|im_start|>": "<a>"}, "does not load"),
    (CHAT | {CONFIG: "{"}, {"<|im_start|>": "<a>"}, "not a valid JSON object"),
    (
        changed(UNIGRAM, CONFIG, tokenizer_class="T5Tokenizer")
        | {"added_tokens.json": '{"<extra_id_0>": 74}'},
        {"<extra_id_0>": "<a>"},
        "the code of T5Tokenizer",
    ),
]


@pytest.mark.parametrize(("files", "names", "reason"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_refusals(files, names, reason, run):
    with pytest.raises(RefusedError, match=reason):
        run(files, names)


@pytest.mark.parametrize(
    ("pairs", "reason"),
    [
        ([], "at least one"),
        ([("a", "")], "empty"),
        ([("a", " ")], "empty"),
        ([("", "a")], "empty"),
        ([("a", "a")], "the same"),
        ([("a", "\udcff")], "not valid Unicode"),
        ([("a", "b" * 1001)], "longer than"),
        ([("a", "b"), ("a", "c")], "renamed twice"),
        ([("a", "c"), ("b", "c")], "given twice"),
    ],
)
def test_unusable_names(pairs, reason):
    with pytest.raises(RefusedError, match=reason):
        require_usable_names(pairs)
