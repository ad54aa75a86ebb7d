"""What transformers' own heads and processors require of a tokenizer.

The facts are kept in model_needs4.json and model_needs5.json, which
tests/tokenizer/survey_models.py writes from the source of the default releases.
"""

from functools import cache
from importlib.resources import files

import msgspec
from msgspec import Struct

from tokmend.tokenizer.architecture import architecture_of, has_head
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import Major
from tokmend.tokenizer.model_config import model_config


class ModelNeeds(Struct, frozen=True):
    # The model types whose classifier scores the last token before the padding, each with its
    # config's default pad id.
    last_token_heads: dict[str, int | None]
    # The named tokens that each processor class reads from its tokenizer, and fails without.
    processor_tokens: dict[str, tuple[str, ...]]


@cache
def model_needs(major: Major) -> ModelNeeds:
    content = files(__package__).joinpath(f"model_needs{major}.json").read_bytes()
    return msgspec.json.decode(content, type=ModelNeeds)


def head_looks_for_padding(bundle: Bundle) -> bool:
    """Tell whether the model finds the end of each text in a batch by config.json's pad id."""
    is_listed = architecture_of(bundle) in model_needs(5).last_token_heads
    if not (is_listed and has_head(bundle, "ForSequenceClassification")):
        return False
    return "ForSequenceClassification" not in str(model_config(bundle).get("auto_map"))
