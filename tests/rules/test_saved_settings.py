"""No fix of the saved padding or truncation leaves a raw batch ragged."""

import pytest
from tokenizers import Tokenizer

from tests.rules.cases import CASES


@pytest.mark.parametrize("case", ["saved-padding/embedder", "saved-truncation/with-fixed-padding"])
def test_a_batch_keeps_one_length(case):
    fixed = Tokenizer.from_file(str(CASES / case / "out" / "tokenizer.json"))
    batch = fixed.encode_batch(["a", "a b c", "a " * 500])
    assert len({len(encoding.ids) for encoding in batch}) == 1
    assert len(fixed.encode("a").ids) == 3
