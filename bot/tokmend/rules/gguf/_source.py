"""The tokenizer that a GGUF was converted from, and how the GGUF's ids compare with its."""

from base64 import b64decode
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from tokmend.loaders.answers import Loader
from tokmend.loaders.built_in import BuiltIn, BuiltInPieces, runnable
from tokmend.loaders.compare import other_ids
from tokmend.loaders.corpus.examples import built_in_examples
from tokmend.processes.guard import StepError
from tokmend.rules import Aspect, Bundle, Evidence, Fix, FixLevel, Prediction, quote
from tokmend.rules.gguf._common import LLAMA_CPP, gguf_fix, set_keys
from tokmend.tokenizer.bundle import UnreadableError, derived
from tokmend.tokenizer.chat.rendering import Chat, default_chat
from tokmend.tokenizer.formats import main_format, working_pipeline
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.encoder import Encoder, can_encode
from tokmend.tokenizer.formats.gguf.vocab import Vocab
from tokmend.tokenizer.formats.sentencepiece import (
    load_sentencepiece,
    sentencepiece_model,
    sentencepiece_names,
)
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.probes import STANDARD_TEXTS, spread
from tokmend.tokenizer.steps import steps
from tokmend.tokenizer.tokens import (
    TokenTable,
    config_added_tokens,
    pipeline_added_tokens,
    token_table,
)

# Where pre-tokenizers part ways.
_SPLIT_TEXTS = (
    "a => b, $5",
    "I'M sure they'RE here, 'twas so",
    "x = 1000000 + 12345;\n\n\ny = [1, 22, 333]",
    "if a:\n    b()\n\n    \tc()\n  \n",
    "path/to/file.txt?\n/next (line).\r\n",
    "第3章：日本語とEnglish、２０２４年",
)
_SAMPLED_TOKENS = 256
_LEAST_SHARED = 0.9


@dataclass(frozen=True)
class Source:
    bundle: Bundle
    # As a message names it.
    name: str
    # The end of a message, if the source is newer than the GGUF.
    staleness: str

    @property
    def table(self) -> TokenTable:
        return token_table(self.bundle)

    @cached_property
    def special(self) -> dict[str, bool]:
        """Whether each added token is special."""
        entries = (*pipeline_added_tokens(self.bundle), *config_added_tokens(self.bundle))
        return dict.fromkeys(self.table.added, False) | {
            entry.content: bool(entry.flag("special")) for entry in entries
        }

    @cached_property
    def pipeline(self) -> Pipeline | None:
        return working_pipeline(runnable(self.bundle) or self.bundle)

    @cached_property
    def _loaders(self) -> list[Loader]:
        """A converter may have read either file, and they differ at spaces on sound repos."""
        found: list[Loader] = [BuiltIn(self.pipeline, special=False)] if self.pipeline else []
        for name in sentencepiece_names(self.bundle)[:1]:
            with suppress(StepError):
                found.append(BuiltInPieces(load_sentencepiece(self.bundle, name)))
        return found

    def differences(self, vocab: Vocab, texts: Iterable[str]) -> list[Evidence]:
        """List the texts to which the GGUF gives ids that none of the source's files gives."""
        if not (self._loaders and can_encode(vocab)):
            raise UnreadableError(f"tokmend cannot encode with both the GGUF and {self.name}")
        found = other_ids(BuiltIn(Encoder(vocab, "trial"), special=False), self._loaders, texts)
        return [
            Prediction.of(LLAMA_CPP[0], shown.text, shown.actual, shown.expected) for shown in found
        ]


@derived
def source_of(bundle: Bundle) -> Source | None:
    """None without a source, and for one with another vocabulary."""
    if (base := bundle.base) is None or (origin := bundle.origin) is None:
        return None
    stale = "; the source was changed after this quant was made, so the quant is stale"
    source = Source(base, f"its source {quote(origin.name, 200)}", stale if origin.newer else "")
    own = token_table(bundle)
    with suppress(UnreadableError):
        sample = spread(range(min(own.max_id, source.table.max_id) + 1), _SAMPLED_TOKENS)
        sample = [at for at in sample if own.token_of(at) != keys.placeholder(at)]
        shared = sum(source.table.token_of(at) == own.token_of(at) for at in sample)
        return source if sample and shared >= _LEAST_SHARED * len(sample) else None
    return None


def compared_source(bundle: Bundle) -> Source | None:
    """For a rule that only compares: a source that cannot be used skips it."""
    if (source := source_of(bundle)) is None and bundle.base:
        raise UnreadableError("the GGUF's source has another vocabulary, or none that can be read")
    return source


@derived
def ordinary_texts(bundle: Bundle) -> tuple[str, ...]:
    """Return the probe texts, and examples of what only the corpus shows against the source."""
    texts = (*STANDARD_TEXTS, *_SPLIT_TEXTS)
    source = source_of(bundle) if bundle.options.corpus else None
    if source and source.pipeline and (own := working_pipeline(bundle)):
        return *texts, *built_in_examples(bundle, BuiltIn(own), BuiltIn(source.pipeline))
    return texts


def source_merges(source: Source) -> list[str] | None:
    merges = main_format(source.bundle).merges()
    return [f"{left} {right}" for left, right in merges.pairs()] if merges else None


def source_scores(source: Source, vocab: Vocab) -> list[float] | None:
    """A score for each of the GGUF's tokens. In BPE, an earlier merge is a higher score."""
    scores: dict[str, float] = {}
    if model := source_model(source):
        scores = {piece.piece: piece.score for piece in model.pieces}
    elif isinstance(listed := source.bundle.tokenizer.get("model", "vocab"), list):
        scores = {piece: score for piece, score in listed if isinstance(score, int | float)}
    elif merges := main_format(source.bundle).merges():
        scores = {a + b: -rank for rank, (a, b) in reversed(list(enumerate(merges.pairs())))}
    return [float(scores.get(token, 0)) for token in vocab.tokens] if scores else None


def source_charsmap(source: Source) -> bytes | None:
    if model := source_model(source):
        return model.normalizer_spec.precompiled_charsmap or None
    for _, step in steps(source.bundle, "normalizer"):
        with suppress(ValueError, TypeError):
            return b64decode(step.get("precompiled_charsmap"))  # type: ignore[arg-type]
    return None


def source_model(source: Source) -> Any | None:
    names = sentencepiece_names(source.bundle)
    return sentencepiece_model(source.bundle, names[0]) if names else None


def source_chat(source: Source) -> Chat | None:
    """The source's default template, if it renders."""
    chat = default_chat(source.bundle)
    return chat if chat and chat.renderer.samples() else None


def copy_template(vocab: Vocab, chat: Chat, level: FixLevel) -> Fix:
    edits = set_keys(vocab, {keys.CHAT_TEMPLATE: chat.template.text})
    summary = "Copy the source's chat template, which changes prompts."
    return gguf_fix(summary, edits, Aspect.CHAT, level)
