"""tokenizer.json as the built-in loader runs it."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from tokmend.core.folders import TOKENIZER, blob_id
from tokmend.jsonedit.pointers import JsonPath, is_id
from tokmend.processes.guard import StepError, guarded
from tokmend.tokenizer.bundle import Bundle, UnreadableError

# Where a Sequence of each kind keeps its steps.
SEQUENCE_KEYS = {
    "normalizer": "normalizers",
    "pre_tokenizer": "pretokenizers",
    "post_processor": "processors",
    "decoder": "decoders",
}


class Pipeline:
    """A loaded tokenizer without padding, truncation or dropout. Failures raise StepError."""

    def __init__(self, native: Any, name: str) -> None:
        # Shared between repos: read it, but never change it.
        self.native = native
        self.name = name
        # How encoding fails with the file's own padding and truncation, if it does.
        self.saved_settings_failure: StepError | None = None

    def encoding(self, text: str, pair: str | None = None, *, special: bool = True) -> Any:
        with guarded(f"encode:{self.name}", text):
            return self.native.encode(text, pair, add_special_tokens=special)

    def encode(self, text: str, *, special: bool = True) -> tuple[int, ...]:
        """`special` adds the post-processor's tokens."""
        return tuple(self.encoding(text, special=special).ids)

    def decode(self, ids: Sequence[int], *, skip_special: bool = False) -> str:
        with guarded(f"decode:{self.name}"):
            return str(self.native.decode(list(ids), skip_special_tokens=skip_special))

    def id_of(self, token: str) -> int | None:
        with guarded(f"look up:{self.name}", token):
            return self.native.token_to_id(token)  # type: ignore[no-any-return]

    def token_of(self, token_id: int) -> str | None:
        return self.native.id_to_token(token_id) if 0 <= token_id < 2**32 else None


def try_load(bundle: Bundle) -> Pipeline | StepError:
    """Load tokenizer.json, which must exist."""
    return bundle.fact(TOKENIZER, try_load, lambda: _load(bundle))


def pipeline(bundle: Bundle) -> Pipeline | None:
    """None without a tokenizer.json; UnreadableError when it does not load."""
    if not bundle.has(TOKENIZER):
        return None
    loaded = try_load(bundle)
    if isinstance(loaded, StepError):
        raise UnreadableError(f"{TOKENIZER} does not load")
    return loaded


def loads(bundle: Bundle) -> bool:
    return bundle.has(TOKENIZER) and isinstance(try_load(bundle), Pipeline)


def load_native(content: bytes, name: str) -> Any:
    """Load any tokenizer JSON; `name` tells this step from others."""
    from tokenizers import Tokenizer

    with guarded(f"load:{name}"):
        return Tokenizer.from_buffer(content)


def load_parts(parts: dict[str, Any]) -> Pipeline:
    """Load some top-level parts of a tokenizer.json by themselves; the model may be left out."""
    empty = {"version": "1.0", "model": {"type": "WordLevel", "vocab": {}, "unk_token": ""}}
    document = json.dumps(empty | parts).encode()
    name = f"parts {blob_id(document)}"
    return Pipeline(load_native(document, name), name)


def _load(bundle: Bundle) -> Pipeline | StepError:
    name = bundle.content_id(TOKENIZER)
    try:
        native = load_native(bundle.content(TOKENIZER), name)
    except StepError as error:
        return error.with_traceback(None)
    loaded = Pipeline(native, name)
    if getattr(native.model, "dropout", None):
        native.model.dropout = None
    if native.truncation or native.padding:
        loaded.saved_settings_failure = _try_saved_settings(loaded, name)
        native.no_truncation()
        native.no_padding()
    return loaded


def _try_saved_settings(loaded: Pipeline, name: str) -> StepError | None:
    truncation = loaded.native.truncation or {}
    # A stride only comes into play on a text that is long enough to be cut.
    words = min(truncation["max_length"], 10_000) + 2 if truncation.get("stride") else 2
    try:
        with guarded(f"encode as saved:{name}", "a " * words):
            loaded.native.encode("a " * words)
    except StepError as error:
        return error.with_traceback(None)
    return None


def steps(bundle: Bundle, component: str) -> list[tuple[JsonPath, dict[str, Any]]]:
    """The steps of the normalizer, pre_tokenizer, post_processor or decoder, with their paths."""
    return flatten_steps(component, bundle.tokenizer.get(component))


def flatten_steps(component: str, value: Any) -> list[tuple[JsonPath, dict[str, Any]]]:
    def flatten(path: JsonPath, step: Any) -> Iterator[tuple[JsonPath, dict[str, Any]]]:
        if not isinstance(step, dict):
            return
        inner = step.get(SEQUENCE_KEYS[component])
        if not isinstance(inner, list):
            yield path, step
            return
        for index, each in enumerate(inner):
            yield from flatten((*path, SEQUENCE_KEYS[component], index), each)

    return list(flatten((component,), value))


def step_types(bundle: Bundle, component: str) -> list[str]:
    return [str(step.get("type")) for _, step in steps(bundle, component)]


def model_type(bundle: Bundle) -> str | None:
    """BPE, WordPiece, WordLevel or Unigram. Old files do not say, so their keys decide."""
    model = bundle.tokenizer.get("model")
    if not isinstance(model, dict):
        return None
    if isinstance(model.get("type"), str):
        return str(model["type"])
    if "merges" in model:
        return "BPE"
    if isinstance(model.get("vocab"), list):
        return "Unigram"
    return "WordPiece" if is_id(model.get("max_input_chars_per_word")) else "WordLevel"
