"""Values in tokenizer_config.json that make every release of transformers raise."""

from collections.abc import Iterator

from tokmend.core.folders import TOKENIZER_CONFIG
from tokmend.jsonedit.pointers import is_id
from tokmend.rules import Bundle, Loaders, Problem
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.tokens import ROLES, role_tokens


def config_failures(bundle: Bundle) -> Iterator[Problem]:
    faults = dict(_faults(bundle)) if bundle.tokenizer_config.readable else {}
    if faults and not has_remote_tokenizer(bundle):
        key, wanted = next(iter(faults.items()))
        yield Problem(
            TOKENIZER_CONFIG,
            (key,),
            f"transformers cannot load the tokenizer: {key} must be {wanted}",
            count=len(faults),
            advice=f"Correct {', '.join(faults)}.",
            breaks=[Loaders("transformers")],
        )


def _faults(bundle: Bundle) -> Iterator[tuple[str, str]]:
    config = bundle.tokenizer_config
    if isinstance(config.get("added_tokens_decoder"), list):
        yield "added_tokens_decoder", "an object from id to token"
    for side in ("padding_side", "truncation_side"):
        if isinstance(value := config.get(side), str) and value not in ("left", "right"):
            yield side, '"left" or "right"'
    for role in ROLES:
        # special_tokens_map.json may replace the value before it is used.
        if is_id(config.get(role)) and role not in role_tokens(bundle):
            yield role, "a token's text, not its id"
