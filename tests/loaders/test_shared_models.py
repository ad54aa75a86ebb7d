"""A repeated load shares the model, and is otherwise what the library would give."""

import json

import pytest
from tokenizers import AddedToken, Tokenizer, normalizers

from tests.rules.cases import BASES
from tokmend.loaders.shared_models import remembering

FILES = sorted(BASES.glob("*/tokenizer.json"))


@pytest.fixture
def reads():
    return []


@pytest.fixture
def load(reads):
    return remembering(lambda path: reads.append(path) or Tokenizer.from_file(path))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.parent.name)
def test_a_second_load_is_untouched_by_what_was_done_to_the_first(file, load, reads):
    first = load(str(file))
    first.add_tokens([AddedToken("<new>", lstrip=True)])
    first.normalizer = normalizers.NFKD()
    first.enable_padding(length=9)
    assert load(str(file)).to_str() == Tokenizer.from_file(str(file)).to_str()
    assert len(reads) == 1


def test_other_bytes_and_dropout_are_read_again(tmp_path, load, reads):
    file = tmp_path / "tokenizer.json"
    document = json.loads((BASES / "llama/tokenizer.json").read_text())
    file.write_text(json.dumps(document))
    load(str(file))
    document["model"]["dropout"] = 0.5
    file.write_text(json.dumps(document))
    load(str(file)).model.dropout = None
    assert load(str(file)).model.dropout == 0.5
    assert len(reads) == 3


def test_a_missing_file_gives_the_error_of_the_library(tmp_path, load):
    with pytest.raises(Exception, match=r"\(os error 2\)"):
        load(str(tmp_path / "absent.json"))
