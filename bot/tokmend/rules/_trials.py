"""Run a part of a pipeline by itself, or try another in its place, without loading it again."""

from typing import Any

from tokmend.processes.guard import StepError, guarded
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.pipeline import Pipeline, load_parts, loads, pipeline


def with_component(loaded: Pipeline, component: str, step: Any) -> Pipeline:
    """The same model with one component replaced, and without added tokens or post-processor."""
    from tokenizers import Tokenizer

    alone = load_parts({component: step})
    replacement = getattr(alone.native, component)
    trial = Tokenizer(loaded.native.model)
    for key in ("normalizer", "pre_tokenizer", "decoder"):
        setattr(trial, key, replacement if key == component else getattr(loaded.native, key))
    return Pipeline(trial, alone.name)


def front_end(bundle: Bundle) -> Pipeline:
    """For `normalize` and `pieces`, which work even if the model does not load."""
    if loads(bundle) and (loaded := pipeline(bundle)):
        return loaded
    return load_parts({key: bundle.tokenizer.get(key) for key in ("normalizer", "pre_tokenizer")})


def normalize(loaded: Pipeline, text: str) -> str:
    normalizer = loaded.native.normalizer
    with guarded("normalize", text):
        return str(normalizer.normalize_str(text)) if normalizer else text


def pieces(loaded: Pipeline, text: str) -> list[str]:
    """What the model is given for a text."""
    splitter, text = loaded.native.pre_tokenizer, normalize(loaded, text)
    with guarded("pre-tokenize", text):
        return [piece for piece, _ in splitter.pre_tokenize_str(text)] if splitter else [text]


def decode_tokens(loaded: Pipeline, tokens: list[str]) -> str:
    """What the decoder makes of tokens, whether or not the vocabulary has them."""
    decoder = loaded.native.decoder
    with guarded("decode tokens"):
        return str(decoder.decode(tokens)) if decoder else " ".join(tokens)


def ids_or_error(loaded: Pipeline, text: str) -> tuple[int, ...] | str:
    """One side of a piece of evidence."""
    try:
        return loaded.encode(text, special=False)
    except StepError as error:
        return str(error)
