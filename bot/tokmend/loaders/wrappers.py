"""Consumers that call `AutoTokenizer` in their own way.

Their libraries need PyTorch, so they are not run. The tokenizer is real, and gets their calls.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from tokmend.core.folders import SENTENCE_CONFIG
from tokmend.core.loaders import Consumer
from tokmend.jsonedit.pointers import is_id
from tokmend.loaders.answers import Encoded, Loader, Part, Usage
from tokmend.loaders.probed import Probed
from tokmend.tokenizer.architecture import architecture_of
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import release
from tokmend.tokenizer.model_config import config_value, model_file


class _Wrapper(Loader):
    def __init__(self, tokenizer: Probed, bundle: Bundle) -> None:
        self._tokenizer, self._bundle = tokenizer, bundle
        self.identity = tokenizer.identity

    def encode(self, texts: Sequence[str], *parts: Part) -> list[Encoded]:
        return self._tokenizer.encode(texts, *parts)

    def traits(self) -> dict[str, str]:
        return self._tokenizer.traits()


class _SentenceTransformers(_Wrapper):
    """It cuts a batch at its own limit, and may lower-case the texts."""

    def usage(self) -> Usage | None:
        config = model_file(self._bundle, SENTENCE_CONFIG)
        settings = config.data if config.readable else {}
        limit = settings.get("max_seq_length")
        return self._tokenizer.usage(
            max_length=limit if is_id(limit) else None, lower=settings.get("do_lower_case") is True
        )


class _Classifier(_Wrapper):
    """On a decoder, the head finds the end of each row by the pad id in config.json."""

    def usage(self) -> Usage | None:
        usage = self._tokenizer.usage()
        if not usage or usage.batch_error:
            return usage
        if architecture_of(self._bundle) not in release(5).decoders:
            return usage
        _, pad_id = config_value(self._bundle, "pad_token_id")
        if pad_id == usage.pad_id:
            return usage
        error = f"the head looks for pad id {pad_id}, and the batch is padded with {usage.pad_id}"
        return replace(usage, batch=(), batch_error=error)


WRAPPERS: dict[Consumer, type[_Wrapper]] = {
    Consumer.SENTENCE_TRANSFORMERS: _SentenceTransformers,
    Consumer.CLASSIFIER: _Classifier,
}
