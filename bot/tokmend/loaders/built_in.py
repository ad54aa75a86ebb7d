"""tokmend's own tokenizers and sentencepiece, run in this process, as loaders."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from tokmend.loaders.answers import Encoded, Identity, Part
from tokmend.loaders.probe import BARE_PAIR, PAIR, PAIR_TEXTS
from tokmend.processes.guard import StepError
from tokmend.tokenizer.formats.sentencepiece import Sentencepiece
from tokmend.tokenizer.pipeline import Pipeline


class BuiltIn:
    """A loaded tokenizer.json. Without `special`, its post-processor is left out."""

    identity = Identity(fast=True)

    def __init__(self, loaded: Pipeline, *, special: bool = True) -> None:
        self._loaded, self._special = loaded, special

    def encode(self, texts: Sequence[str], *parts: Part) -> list[Encoded]:
        return [self._encode(text, parts) for text in texts]

    def _encode(self, text: str, parts: Sequence[Part]) -> Encoded:
        loaded, found = self._loaded, Encoded()
        try:
            bare = loaded.encode(text, special=False)
            ids = loaded.encode(text) if self._special else bare
            found = Encoded(ids, bare=bare)
            if "tokens" in parts:
                found = replace(found, tokens=tuple(loaded.token_of(each) or "" for each in ids))
            if "decoded" in parts:
                texts = loaded.decode(ids), loaded.decode(ids, skip_special=True)
                found = replace(found, decoded=texts)
            return (
                replace(found, round_trip=loaded.decode(bare)) if "round_trip" in parts else found
            )
        except StepError as error:
            return replace(found, error=str(error))

    def traits(self) -> dict[str, str]:
        base, whole = self._loaded.sizes()
        found = {"vocab_size": str(base), "len(tokenizer)": str(whole)}
        with suppress(StepError):
            found[BARE_PAIR] = str(self._loaded.encoding(*PAIR_TEXTS, special=False).ids)
            pair = self._loaded.encoding(*PAIR_TEXTS)
            found[PAIR] = f"ids {pair.ids}, type ids {pair.type_ids}"
        return found


class BuiltInPieces:
    """A loaded sentencepiece model. It gives ids alone."""

    identity = Identity()

    def __init__(self, loaded: Sentencepiece) -> None:
        self._loaded = loaded

    def encode(self, texts: Sequence[str], *parts: Part) -> list[Encoded]:
        return list(map(self._encode, texts))

    def _encode(self, text: str) -> Encoded:
        try:
            return Encoded(ids := self._loaded.encode(text), bare=ids)
        except StepError as error:
            return Encoded(error=str(error))

    def traits(self) -> dict[str, str]:
        names = ("vocab_size", "unk_id", "bos_id", "eos_id", "pad_id")
        return {name: str(getattr(self._loaded.native, name)()) for name in names}
