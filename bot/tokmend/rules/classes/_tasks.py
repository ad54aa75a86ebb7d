"""What kind of model the tokenizer serves."""

from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.chat.templates import templates_in_use
from tokmend.tokenizer.classes import config_text, release


def has_head(bundle: Bundle, *endings: str) -> bool:
    """Whether config.json names an architecture that ends in one of these."""
    listed = bundle.config.get("architectures") if bundle.config.readable else None
    return isinstance(listed, list) and any(str(name).endswith(endings) for name in listed)


def rejects_type_ids(bundle: Bundle) -> bool:
    """Whether the model generates text, and has no use for `token_type_ids`."""
    config = bundle.config
    if config.readable and config.get("type_vocab_size"):
        return False
    if config_text(bundle, "model_type") in release(5).decoders:
        return True
    if has_head(bundle, "ForCausalLM", "LMHeadModel"):
        return True
    return (config.readable and config.get("is_encoder_decoder") is True) or bool(
        templates_in_use(bundle)
    )
