"""The interface of a model file that holds a tokenizer."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import ClassVar


class Container(ABC):
    """Takes the tokenizer out of a model file as a small *extract*, and puts an edited one back.

    Workers see only the extract, as the one file of a folder. One instance serves a session.
    """

    # Stored in `Folder.container`, by which the extract's format knows it, and shown in messages.
    name: ClassVar[str]
    suffix: ClassVar[str]
    magic: ClassVar[bytes]
    # The rule that is recorded as skipped for a file that is not read.
    first_rule: ClassVar[str]
    # The extract of a file without a tokenizer.
    no_tokenizer: ClassVar[bytes]

    @staticmethod
    @abstractmethod
    def why_not_read(path: str) -> str | None:
        """Say why a file of this name holds no tokenizer, if its name tells."""

    @abstractmethod
    async def extract(self, read: Callable[[int, int], Awaitable[bytes]], size: int) -> bytes:
        """Read the extract with `read(start, length)`, or raise NotCheckedError."""

    @staticmethod
    @abstractmethod
    def repacked(source: Path, extract: bytes) -> Iterator[bytes]:
        """Yield the file's new content in chunks, with the tokenizer of an edited extract."""
