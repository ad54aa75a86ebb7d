"""What kind of model a tokenizer serves, and so who consumes the repo.

Rules grade a finding by these answers: it is a warning only if a consumer that this kind of repo
really has is hurt.
"""

import re
from enum import Enum, auto

from tokmend.core.folders import ADAPTER_CONFIG, GENERATION_CONFIG, ONNX_DIR, PROCESSOR_CONFIGS
from tokmend.jsonedit.pointers import is_id
from tokmend.tokenizer.architecture import architecture_of, has_head
from tokmend.tokenizer.bundle import Bundle, JsonFile, derived
from tokmend.tokenizer.chat.templates import templates_in_use
from tokmend.tokenizer.classes import class_name, effective_roles, release
from tokmend.tokenizer.formats import base_vocabulary
from tokmend.tokenizer.model_config import (
    config_value,
    is_adapter,
    is_embedder,
    model_config,
    model_file,
    text_encoder,
    text_section,
)
from tokmend.tokenizer.tokens import token_table


class ModelKind(Enum):
    # It continues a prompt: a language model, with or without images.
    CAUSAL = auto()
    # It reads one text and writes another, like T5.
    TEXT_TO_TEXT = auto()
    # It writes down speech, so its tokenizer mostly decodes.
    SPEECH = auto()
    # A sentence-transformers model.
    EMBEDDER = auto()
    # It scores a whole text or a pair: a classifier, a reranker or a reward model.
    CLASSIFIER = auto()
    # Any other model that only reads text: a tagger, a masked model, CLIP, a pipeline's encoder.
    ENCODER = auto()
    # The files do not say, as when a tokenizer is published alone.
    UNKNOWN = auto()


# By the name of the model's class. The first match decides.
_KIND_OF_HEAD = {
    r"ForSequenceClassification|Reward|ForRanking": ModelKind.CLASSIFIER,
    r"Classification|Answering|MaskedLM|MultipleChoice|ForEmbedding": ModelKind.ENCODER,
    r"Whisper|ForCTC|Speech2Text|SpeechToText|SpeechEncoderDecoder": ModelKind.SPEECH,
    r"CausalLM|LMHeadModel|ConditionalGeneration|MTModel|EncoderDecoderModel": ModelKind.CAUSAL,
}
_KIND_OF_ADAPTER_TASK = {
    "CAUSAL_LM": ModelKind.CAUSAL,
    "SEQ_2_SEQ_LM": ModelKind.TEXT_TO_TEXT,
    "SEQ_CLS": ModelKind.CLASSIFIER,
    "TOKEN_CLS": ModelKind.ENCODER,
    "QUESTION_ANS": ModelKind.ENCODER,
    "FEATURE_EXTRACTION": ModelKind.ENCODER,
}
_SPEECH_TOKENIZERS = re.compile(r"Whisper|CTC|Speech2Text")
_CODE_NAME = re.compile(r"(?<!en)(?<!de)code|sql", re.I)
# Four spaces of indentation as one token, as each family of vocabularies spells them.
_INDENTATION = ("ĠĠĠĠ", "▁▁▁▁", "    ")
# Below this size, a vocabulary lacks such a token whatever it was trained on.
_TELLING_VOCABULARY = 2000


@derived
def model_kind(bundle: Bundle) -> ModelKind:
    if text_encoder(bundle):
        return ModelKind.ENCODER
    if is_embedder(bundle):
        return ModelKind.EMBEDDER
    # An adapter can put another head on its base.
    task = _setting(bundle.json(ADAPTER_CONFIG), "task_type")
    kind = _KIND_OF_ADAPTER_TASK.get(str(task)) or _kind_of_head(bundle)
    if kind in (None, ModelKind.CAUSAL, ModelKind.TEXT_TO_TEXT) and _has_speech_tokenizer(bundle):
        return ModelKind.SPEECH
    if kind not in (None, ModelKind.CAUSAL):
        return kind
    if _setting(model_config(bundle), "is_encoder_decoder"):
        return ModelKind.TEXT_TO_TEXT
    return kind or _kind_without_head(bundle)


def _setting(file: JsonFile, key: str) -> object:
    return file.get(key) if file.readable else None


def _kind_of_head(bundle: Bundle) -> ModelKind | None:
    names = str(_setting(model_config(bundle), "architectures"))[:200]
    return next((kind for head, kind in _KIND_OF_HEAD.items() if re.search(head, names)), None)


def _has_speech_tokenizer(bundle: Bundle) -> bool:
    name = class_name(bundle) if bundle.tokenizer_config.readable else None
    return bool(_SPEECH_TOKENIZERS.search(name or ""))


def _kind_without_head(bundle: Bundle) -> ModelKind:
    model_type = architecture_of(bundle)
    has_head = _setting(model_config(bundle), "architectures")
    if model_file(bundle, GENERATION_CONFIG).exists:
        return ModelKind.CAUSAL
    if has_head and model_type in release(5).architectures:
        return ModelKind.ENCODER
    has_template = bundle.tokenizer_config.readable and templates_in_use(bundle)
    is_causal = model_type in release(5).decoders or has_template
    return ModelKind.CAUSAL if is_causal else ModelKind.UNKNOWN


def is_decoder_only(bundle: Bundle) -> bool:
    """Tell whether a config states that the model continues the very ids that it is given.

    The decoder of BART or TrOCR also has a causal head, but is not prompted so.
    """
    task = _setting(bundle.json(ADAPTER_CONFIG), "task_type")
    if model_kind(bundle) is not ModelKind.CAUSAL:
        return False
    if _chats_about_media(bundle):
        return True
    if architecture_of(bundle) in release(5).architectures - release(5).decoders:
        return False
    is_half = _setting(model_config(bundle), "decoder_layers")
    return not is_half and (task == "CAUSAL_LM" or has_head(bundle, "ForCausalLM", "LMHeadModel"))


def _chats_about_media(bundle: Bundle) -> bool:
    """Tell whether images or sound go with a prompt into a language model that continues it."""
    config, section = model_config(bundle), text_section(bundle)
    if not (config.readable and (section or config.has("vision_config"))):
        return False
    is_decoder = str(config.get(*section, "model_type")) in release(5).decoders
    has_template = bundle.tokenizer_config.readable and bool(templates_in_use(bundle))
    return (is_decoder or has_template) and has_head(bundle, "ForConditionalGeneration")


def reads_pairs(bundle: Bundle) -> bool:
    """Tell whether the model is of a kind that is given two texts at once."""
    kind = model_kind(bundle)
    is_bert_like = {"cls_token", "sep_token"} <= effective_roles(bundle).keys()
    is_reader = kind in (ModelKind.ENCODER, ModelKind.UNKNOWN)
    return kind is ModelKind.CLASSIFIER or (is_bert_like and is_reader)


def reads_type_ids(bundle: Bundle) -> bool:
    if not model_config(bundle).readable:
        return False
    _, types = config_value(bundle, "type_vocab_size")
    return is_id(types) and types > 1


def may_write_text(bundle: Bundle) -> bool:
    """Tell whether anyone decodes what the model generates, or the files leave that open."""
    return model_kind(bundle) not in (ModelKind.EMBEDDER, ModelKind.CLASSIFIER, ModelKind.ENCODER)


def may_write_code(bundle: Bundle) -> bool:
    """Tell whether spaces in the model's output can matter, as they do in source code.

    A vocabulary that was trained on code has a token for an indentation. GPT-2's has none.
    """
    if not may_write_text(bundle) or model_kind(bundle) is ModelKind.SPEECH:
        return False
    keys = ("model_type", "architectures", "_name_or_path")
    names = [class_name(bundle), *(_setting(model_config(bundle), key) for key in keys)]
    if _CODE_NAME.search(str(names)) or not base_vocabulary(bundle):
        return True
    table = token_table(bundle)
    has_indentation = any(table.id_of(token) is not None for token in _INDENTATION)
    return has_indentation or table.base.count < _TELLING_VOCABULARY


def is_served_by_embedding_servers(bundle: Bundle) -> bool:
    """Tell whether servers such as text-embeddings-inference take the model.

    They read tokenizer.json and no other vocabulary.
    """
    is_served = model_kind(bundle) in (ModelKind.EMBEDDER, ModelKind.CLASSIFIER)
    return is_served and not is_adapter(bundle)


def is_read_by_transformers(bundle: Bundle) -> bool:
    return bundle.tokenizer_config.exists or bundle.config.exists


def has_readers_of_saved_settings(bundle: Bundle) -> bool:
    """Tell whether the repo has consumers that obey tokenizer.json's saved padding and truncation.

    transformers sets both anew on each call, and it is all that loads an adapter or, as a rule,
    a fine-tuned encoder. Language models and embedders are also run by engines that take the file
    as it is. So is an export, and so is a tokenizer.json without any config.
    """
    if not is_read_by_transformers(bundle) or _is_exported(bundle):
        return True
    if is_adapter(bundle):
        return False
    if model_kind(bundle) is ModelKind.UNKNOWN:
        return any(map(bundle.has, PROCESSOR_CONFIGS))
    return model_kind(bundle) in (ModelKind.CAUSAL, ModelKind.EMBEDDER)


def _is_exported(bundle: Bundle) -> bool:
    return bundle.has_other("*.onnx") or bundle.has_other(f"{ONNX_DIR}/")
