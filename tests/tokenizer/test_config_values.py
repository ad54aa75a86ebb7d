import pytest

from tests.loaders.fixtures import bundle_of
from tests.rules.cases import BASES
from tokmend.tokenizer.config_values import retyped

LIST = ("additional_special_tokens",)


@pytest.mark.parametrize(
    ("path", "value", "meant"),
    [
        (("model_max_length",), " 2048", (2048,)),
        (("model_max_length",), "1e30", (1e30,)),
        (("do_lower_case",), "False", (False,)),
        (("do_lower_case",), "0", (False,)),
        (("added_tokens_decoder", "1", "special"), 1, (True,)),
        (("eos_token",), [2], ("</s>",)),
        (("bos_token_id",), 1.0, (1,)),
        (("eos_token_id", 0), "2", (2,)),
        (LIST, "", ([],)),
        (LIST, "<s>", (["<s>"],)),
        (LIST, '["<s>", "</s>"]', (["<s>", "</s>"],)),
        # These are text that only looks like something else, or leave more than one answer.
        (("eos_token",), "2", None),
        (("eos_token",), 10**6, None),
        (("eos_token",), ["<s>", "</s>"], None),
        (("added_tokens_decoder", "1", "content"), "true", None),
        (("id2label", "0"), "1", None),
        (("transformers_version",), "4.0", None),
        (LIST, "<s>, </s>", None),
    ],
)
def test_a_value_is_retyped_only_where_one_meaning_is_clear(path, value, meant):
    found = retyped(bundle_of(BASES / "llama"), "tokenizer_config.json", path, value)
    assert repr(found) == repr(meant)
