"""The architecture that config.json names, and how many tokens fit it."""

from tokmend.jsonedit.pointers import JsonPath, is_id
from tokmend.tokenizer.bundle import Bundle, JsonFile
from tokmend.tokenizer.chat.templates import templates_in_use
from tokmend.tokenizer.classes import release
from tokmend.tokenizer.model_config import config_value, model_config

# These number positions from the pad id plus one.
COUNT_FROM_PAD = """
    camembert data2vec-text ibert layoutlmv3 lilt longformer luke markuplm mpnet roberta
    roberta-prelayernorm xlm-roberta xlm-roberta-xl xmod
""".split()  # noqa: SIM905
_COUNT_FROM_ZERO = """
    albert bart bert big_bird biogpt blenderbot blenderbot-small clip clip_text_model convbert
    ctrl distilbert electra ernie flaubert fnet gpt2 gpt_bigcode gpt_neo layoutlm layoutlmv2
    marian mbart megatron-bert mobilebert mvp openai-gpt opt pegasus plbart rembert siglip
    siglip_text_model splinter squeezebert xlm
""".split()  # noqa: SIM905


def usable_positions(bundle: Bundle) -> tuple[JsonPath, int] | None:
    """With the path of the setting in config.json. None if there is no hard limit."""
    kind = model_config(bundle).get("model_type")
    if not isinstance(kind, str) or not _is_absolute(model_config(bundle), kind):
        return None
    path, rows = config_value(bundle, "n_positions")
    if not is_id(rows):
        path, rows = config_value(bundle, "max_position_embeddings")
    if not is_id(rows):
        return None
    if kind in COUNT_FROM_PAD:
        pad_id = model_config(bundle).get("pad_token_id")
        # MPNet assumes the usual pad id, whatever its config says.
        rows -= pad_id + 1 if is_id(pad_id) and kind != "mpnet" else 2
    return (path, rows) if rows > 0 else None


def _is_absolute(config: JsonFile, kind: str) -> bool:
    # A repo's own model code often keeps the type and swaps the position scheme.
    if config.get("auto_map"):
        return False
    if kind in ("deberta", "deberta-v2"):
        return config.get("position_biased_input") is not False
    if kind not in COUNT_FROM_PAD + _COUNT_FROM_ZERO:
        return False
    return config.get("position_embedding_type") in (None, "absolute")


def architecture_of(bundle: Bundle) -> str:
    """The model's `model_type`, or nothing."""
    config = model_config(bundle)
    return kind if config.readable and isinstance(kind := config.get("model_type"), str) else ""


def has_head(bundle: Bundle, *endings: str) -> bool:
    """Whether config.json names an architecture that ends in one of these."""
    config = model_config(bundle)
    listed = config.get("architectures") if config.readable else None
    return isinstance(listed, list) and any(str(name).endswith(endings) for name in listed)


def rejects_type_ids(bundle: Bundle) -> bool:
    """Whether the model generates text, and has no use for `token_type_ids`."""
    config = model_config(bundle)
    if config.readable and config.get("type_vocab_size"):
        return False
    if architecture_of(bundle) in release(5).decoders:
        return True
    if has_head(bundle, "ForCausalLM", "LMHeadModel"):
        return True
    return (config.readable and config.get("is_encoder_decoder") is True) or bool(
        templates_in_use(bundle)
    )
