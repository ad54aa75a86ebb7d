"""Sentencepiece models: their data, and the library that runs them."""

import re
from contextlib import suppress
from functools import cache
from typing import Any

from tokmend.core.folders import SENTENCEPIECE_NAMES, is_sentencepiece
from tokmend.processes.guard import StepError, guarded
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats.base import FolderFile
from tokmend.tokenizer.formats.piece_recipe import piece_recipe
from tokmend.tokenizer.formats.recipe import Recipe
from tokmend.tokenizer.vocabulary import Vocabulary

# Every model opens with its first piece: field 1, whose own field 1 is the text.
_OPENING = re.compile(rb"\n[\x80-\xff]*[\x00-\x7f]\n")
# The names under which classes look for a model.
USUAL_NAMES = ("tokenizer.model", "spiece.model", "sentencepiece.bpe.model", "spm.model")
_SUFFIXES = (".model", ".spm")


def sentencepiece_names(bundle: Bundle) -> list[str]:
    """Files that are named like sentencepiece models, those that loaders look for first."""
    names = filter(is_sentencepiece, bundle.names())
    return sorted(names, key=lambda name: name not in USUAL_NAMES)


class SentencepieceFile(FolderFile):
    file_names = SENTENCEPIECE_NAMES
    read_by_class = True
    library = encoder_name = "sentencepiece"

    @classmethod
    def files(cls, bundle: Bundle) -> list[str]:
        return [name for name in sentencepiece_names(bundle) if name.lower().endswith(_SUFFIXES)]

    def vocabulary(self) -> Vocabulary | None:
        """None for a file in another format, such as a tiktoken table named tokenizer.model."""

        def read() -> Vocabulary | None:
            pieces = piece_texts(self.bundle, self.file)
            return None if pieces is None else Vocabulary(self.file, (), pieces)

        return self.bundle.fact(self.file, SentencepieceFile, read)

    def recipe(self) -> Recipe | None:
        model = sentencepiece_model(self.bundle, self.file)
        return None if model is None else piece_recipe(model)


def sentencepiece_model(bundle: Bundle, name: str) -> Any | None:
    """The ModelProto; None for another format; UnreadableError for a damaged model."""

    def parse() -> Any | None:
        if not _OPENING.match(bundle.content(name)):
            return None
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        try:
            with guarded(f"parse:{bundle.content_id(name)}"):
                return ModelProto.FromString(bundle.content(name))
        except StepError:
            raise UnreadableError(f"{name} is a damaged sentencepiece model") from None

    return bundle.fact(name, sentencepiece_model, parse)


def piece_texts(bundle: Bundle, name: str) -> list[str] | None:
    """Every piece's text, by id. None for a file in another format."""
    if (model := sentencepiece_model(bundle, name)) is None:
        return None
    with suppress(StepError), guarded(f"parse:{bundle.content_id(name)}"):
        texts = list(_all_pieces_as_one().FromString(bundle.content(name)).pieces.text)
        if len(texts) == len(model.pieces):
            return texts
    return [piece.piece for piece in model.pieces]


@cache
def _all_pieces_as_one() -> Any:
    """A message that reads the pieces' texts in C, several times as fast as visiting each piece.

    It declares the list of pieces as a single one. Protobuf then merges them, and so collects
    their texts in one list.
    """
    from google.protobuf import descriptor_pb2, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="pieces.proto")
    file.message_type.add(name="Pieces").field.add(
        name="text", number=1, type=field.TYPE_STRING, label=field.LABEL_REPEATED
    )
    file.message_type.add(name="Model").field.add(
        name="pieces", number=1, type=field.TYPE_MESSAGE, type_name="Pieces"
    )
    return message_factory.GetMessages([file])["Model"]


class Sentencepiece:
    """A loaded model. Failures raise StepError."""

    def __init__(self, bundle: Bundle, name: str) -> None:
        from sentencepiece import SentencePieceProcessor

        self._name = bundle.content_id(name)
        with guarded(f"load:{self._name}"):
            self.native = SentencePieceProcessor()
            self.native.LoadFromSerializedProto(bundle.content(name))

    def encode(self, text: str) -> tuple[int, ...]:
        with guarded(f"encode:{self._name}", text):
            return tuple(self.native.encode(text))


def load_sentencepiece(bundle: Bundle, name: str) -> Sentencepiece:
    return bundle.fact(name, load_sentencepiece, lambda: Sentencepiece(bundle, name))
