"""Whether a causal model's tokenizer ends every prompt with the token that ends a text."""

from dataclasses import dataclass

from tokmend.rules import Bundle, token_table
from tokmend.tokenizer.classes import effective_roles, resolved_class
from tokmend.tokenizer.framing import Token, framing
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.model_kind import is_decoder_only
from tokmend.tokenizer.names import known_vocabulary

FLAG = "add_eos_token"


@dataclass(frozen=True)
class AppendedEos:
    token: Token
    # Whether the post-processor of tokenizer.json appends it.
    by_file: bool
    # Whether a class that obeys `add_eos_token` does.
    by_flag: bool


def appended_eos(bundle: Bundle) -> AppendedEos | None:
    if not is_decoder_only(bundle) or has_remote_tokenizer(bundle) or not known_vocabulary(bundle):
        return None
    text = effective_roles(bundle).get("eos_token")
    if not text or (token_id := token_table(bundle).id_of(text)) is None:
        return None
    added, tokenizer_class = framing(bundle), resolved_class(bundle, 4)
    by_file = added is not None and added.after == ((text, token_id),)
    obeys = tokenizer_class is not None and tokenizer_class.obeys_flags
    by_flag = obeys and bundle.tokenizer_config.get(FLAG) is True
    return AppendedEos((text, token_id), by_file, by_flag) if by_file or by_flag else None
