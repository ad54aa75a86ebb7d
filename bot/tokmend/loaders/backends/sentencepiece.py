"""sentencepiece, on a folder's first model."""

from importlib import metadata
from typing import Any

from tokmend.core.loaders import Runtime
from tokmend.loaders.answers import NotApplicableError
from tokmend.loaders.matching import PieceMatching
from tokmend.loaders.probe import Driver, Json, Traits
from tokmend.loaders.probed import ProbedBackend
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats.sentencepiece import (
    SentencepieceFile,
    sentencepiece_model,
    sentencepiece_names,
)


class SentencepieceDriver(Driver):
    @staticmethod
    def start() -> None:
        import sentencepiece  # noqa: F401

    def __init__(self, path: str) -> None:
        from sentencepiece import SentencePieceProcessor

        self.native = SentencePieceProcessor(model_file=path)

    def identity(self) -> Json:
        return {"unknown_id": self.native.unk_id()}

    def encode(self, text: str, special: bool) -> Any:
        return self.native.encode(text)

    def decode(self, ids: list[int], skip_special: bool) -> Any:
        return self.native.decode(ids)

    def token(self, token_id: int) -> Any:
        return self.native.id_to_piece(token_id)

    def spans(self, text: str) -> Any:
        if hasattr(self.native, "encode_as_offset_mapping"):
            return list(self.native.encode_as_offset_mapping(text)["offsets"])
        pieces = self.native.encode_as_immutable_proto(text).pieces
        return [(piece.begin, piece.end) for piece in pieces]

    def traits(self) -> Traits:
        return {"vocab_size": self.native.get_piece_size}


class Sentencepiece(ProbedBackend):
    name = library = "sentencepiece"
    example, oldest = "0.2.0", (0, 1, 98)
    default_release = metadata.version(library)
    matching = PieceMatching()
    driver = SentencepieceDriver

    def files(self, bundle: Bundle, runtime: Runtime) -> list[str]:
        for name in sentencepiece_names(bundle):
            if is_sentencepiece_model(bundle, name):
                return [name]
        raise NotApplicableError("there is no sentencepiece model")

    def token_id(self, bundle: Bundle, token: str) -> int | None:
        for name in sentencepiece_names(bundle):
            if pieces := SentencepieceFile(bundle, name).vocabulary():
                return pieces.ids.get(token)
        return None


def is_sentencepiece_model(bundle: Bundle, name: str) -> bool:
    """A tiktoken table is also named tokenizer.model; a damaged model is for loaders to refuse."""
    try:
        return sentencepiece_model(bundle, name) is not None
    except UnreadableError:
        return True


BACKENDS = [Sentencepiece()]
