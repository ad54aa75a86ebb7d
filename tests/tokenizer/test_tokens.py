import json
import random

import pytest
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import Tokenizer

from tests.rules.cases import BASES, folder_of
from tests.support import write_tree
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats.sentencepiece import piece_texts
from tokmend.tokenizer.tokens import assigned_ids, token_table

FLAGS = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)


@pytest.mark.parametrize("seed", range(60))
def test_added_tokens_are_numbered_as_the_library_does(seed, tmp_path):
    chance = random.Random(seed)
    vocab = dict(zip("abcdef", chance.sample(range(chance.choice([6, 9])), 6), strict=True))
    contents = chance.choices(["a", "f", "<x>", "<y>", "<z>", ""], k=5)
    added = [{"id": chance.randrange(12), "content": each, **FLAGS} for each in contents]
    model = {"type": "WordLevel", "vocab": vocab, "unk_token": "a"}
    text = json.dumps({"version": "1.0", "added_tokens": added, "model": model})
    bundle = Bundle(folder_of(write_tree(tmp_path, {"tokenizer.json": text})))

    loaded = Tokenizer.from_str(text)
    assert assigned_ids(bundle) == {each: loaded.token_to_id(each) for each in contents if each}


def test_a_role_token_that_no_file_gives_an_id_is_appended(tmp_path):
    files = {
        "vocab.txt": "[UNK]\na\n",
        "added_tokens.json": '{"<new>": 2}',
        "special_tokens_map.json": '{"unk_token": "[UNK]", "eos_token": {"content": "</s>"}}',
    }
    table = token_table(Bundle(folder_of(write_tree(tmp_path, files))))
    assert (table.size, table.max_id, table.appended) == (3, 2, {"</s>": 3})
    assert (table.id_of("<new>"), table.token_of(1), table.id_of("</s>")) == (2, "a", None)


@pytest.mark.parametrize("odd", [b"", b"\n\x05\x15\0\0\0\0"], ids=["sound", "a piece without text"])
def test_pieces_are_read_in_order(odd, tmp_path):
    content = (BASES / "llama" / "tokenizer.model").read_bytes() + odd
    bundle = Bundle(folder_of(write_tree(tmp_path, {"tokenizer.model": content})))
    expected = [each.piece for each in ModelProto.FromString(content).pieces]
    assert piece_texts(bundle, "tokenizer.model") == expected
