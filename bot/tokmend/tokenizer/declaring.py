"""The edits that declare another class."""

import re
from collections.abc import Iterator

from tokmend.core.folders import MODEL_CONFIG, TOKENIZER_CONFIG
from tokmend.jsonedit.edits import SetValue
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import (
    CLASS_KEY,
    GENERIC,
    config_text,
    default_roles,
    is_distrusted,
    loaded_class,
    pipeline_class,
    resolved_class,
)
from tokmend.tokenizer.tokens import token_table

PLAIN_INPUTS = ("input_ids", "attention_mask")
# These have methods, or add tokens, that their users would miss.
_IRREPLACEABLE = re.compile(
    r"(Whisper|CodeLlama|Cohere|CLIP|MBart|MBart50|Nllb|SeamlessM4T|M2M100|PLBart|Layout\w+"
    r"|MarkupLM|Udop|M?Luke|Nougat|Tapas|DPRReader)Tokenizer"
)


def declare(bundle: Bundle, name: str) -> Iterator[SetValue]:
    in_model_config = config_text(bundle, CLASS_KEY) is not None
    if in_model_config:
        yield SetValue(MODEL_CONFIG, (CLASS_KEY,), name)
    if bundle.tokenizer_config.get(CLASS_KEY) or not in_model_config:
        yield SetValue(TOKENIZER_CONFIG, (CLASS_KEY,), name)


def keep_prefix_space(bundle: Bundle) -> Iterator[SetValue]:
    """The generic class of transformers 4 turns the file's prefix space off unless it is named."""
    in_file = bundle.tokenizer.get("pre_tokenizer", "add_prefix_space")
    is_byte_level = bundle.tokenizer.get("pre_tokenizer", "type") == "ByteLevel"
    if is_byte_level and in_file is True and not bundle.tokenizer_config.has("add_prefix_space"):
        yield SetValue(TOKENIZER_CONFIG, ("add_prefix_space",), True)


def is_replaceable(bundle: Bundle) -> bool:
    """Whether declaring the generic class takes effect, and loses nothing that users call."""
    # A diffusers pipeline calls the class in model_index.json, whatever the folder declares.
    if pipeline_class(bundle) not in (None, GENERIC, "AutoTokenizer"):
        return False
    found = loaded_class(bundle)
    return not is_distrusted(bundle) and not (found and _IRREPLACEABLE.fullmatch(found.name))


def generic_edits(bundle: Bundle) -> list[SetValue]:
    """Declare the class that runs tokenizer.json as it is, with what the old one assumed."""
    table, old = token_table(bundle), resolved_class(bundle, 4)
    settings: dict[str, object] = {
        role: token
        for role, token in default_roles(bundle).items()
        if table.id_of(token) is not None
    }
    if not bundle.tokenizer_config.has("model_input_names"):
        # Unless it is told, the generic class returns other inputs in 4 than in 5.
        has_own = old and old.name != GENERIC and old.input_names
        settings["model_input_names"] = list(has_own or PLAIN_INPUTS)
    if old and old.pads_left and not bundle.tokenizer_config.has("padding_side"):
        settings["padding_side"] = "left"
    written = (SetValue(TOKENIZER_CONFIG, (key,), value) for key, value in settings.items())
    return [*declare(bundle, GENERIC), *written, *keep_prefix_space(bundle)]
