"""tokenizer.model.v3 and its like: a sentencepiece model under a name that only Mistral uses."""

import re
from dataclasses import replace

from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats.recipe import Recipe
from tokmend.tokenizer.formats.sentencepiece import SentencepieceFile


class MistralModel(SentencepieceFile):
    file_names = r"[^/]+\.model\.v\d+(m\d+)?"
    read_by_class = False
    library = "mistral-common"

    @classmethod
    def files(cls, bundle: Bundle) -> list[str]:
        return [name for name in bundle.names() if re.fullmatch(cls.file_names, name)]

    def recipe(self) -> Recipe | None:
        """mistral-common starts every text with BOS."""
        recipe = super().recipe()
        return recipe and replace(recipe, first=recipe.roles.get("bos_token"))
