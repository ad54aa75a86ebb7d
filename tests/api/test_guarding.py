import pytest
from tokenizers import Tokenizer

import tokmend
from tests.rules.cases import BASES
from tests.support import FOUNDING, read_tree, write_tree


class Saved:
    """Saves files as the objects of transformers do."""

    def __init__(self, files):
        self.files = files

    def save_pretrained(self, directory):
        write_tree(directory, self.files)


def test_a_sound_tokenizer_is_handed_back():
    tokenizer = Saved(read_tree(BASES / "chat"))
    assert tokmend.guard(tokenizer) is tokenizer


def test_the_model_s_config_is_checked_against_the_tokenizer():
    config = Saved({"config.json": '{"model_type": "llama", "vocab_size": 100}'})
    with pytest.raises(tokmend.CheckFailedError, match="token-beyond-embeddings") as failure:
        tokmend.guard(Saved(read_tree(BASES / "chat")), config)
    assert failure.value.result.status == "checked"


def test_warnings_fail_on_request():
    raw = Tokenizer.from_file(str(FOUNDING / "bert-no-post-processor" / "tokenizer.json"))
    assert tokmend.guard(raw) is raw
    with pytest.raises(tokmend.CheckFailedError, match="missing-post-processor"):
        tokmend.guard(raw, fail_on="warning")


def test_nothing_to_check_is_not_a_pass(tmp_path):
    with pytest.raises(tokmend.CheckFailedError, match="no tokenizer"):
        tokmend.guard(tmp_path)
