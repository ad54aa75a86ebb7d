"""tekken.json, the file of Mistral's own library."""

from collections.abc import Iterable

from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats.base import FolderFile


class Tekken(FolderFile):
    """It is fetched for its pattern, but its vocabulary is not read."""

    file_names = r"tekken\.json"

    @classmethod
    def files(cls, bundle: Bundle) -> Iterable[str]:
        return ()
