"""The interface of a format: what one file says about its tokenizer."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar

from tokmend.jsonedit.pointers import JsonPath
from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.merges import Merges
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.vocabulary import Vocabulary


@dataclass(frozen=True)
class Format:
    """An adapter overrides what its kind of file can hold. Damage raises UnreadableError.

    Methods are called often, so an adapter keeps what it parses with `Bundle.fact`.
    """

    bundle: Bundle
    file: str
    # Whether the file says how to encode by itself. For the others, a class decides.
    standalone: ClassVar[bool] = False

    @staticmethod
    def files(bundle: Bundle) -> Iterable[str]:
        """The names of the folder's files in this format, the preferred one first."""
        return ()

    def is_checked_by(self, topic: str, rule: str) -> bool:
        """Whether a rule applies to a tokenizer whose main file this is."""
        return topic != "gguf"

    def vocabulary(self) -> Vocabulary | None:
        return None

    def merges(self) -> Merges | None:
        return None

    def byte_tokens(self) -> tuple[str, ...] | None:
        """The token that each byte needs, if the tokenizer is meant to have them."""
        return None

    def added_tokens(self) -> list[TokenEntry]:
        """The tokens that are matched whole in a text, in the file's order."""
        return []

    def load(self) -> Pipeline | StepError | None:
        """The file as the built-in loader runs it; None if that cannot run the format."""
        return None

    # Most formats leave the rest to the config files beside them.

    def roles(self) -> dict[str, TokenEntry]:
        """By key such as `eos_token`."""
        return {}

    def templates(self) -> dict[str, tuple[str, JsonPath]]:
        """The text and the place of each chat template, by name."""
        return {}

    def stop_list(self) -> tuple[JsonPath, list[int]] | None:
        """The ids that end generation, and the place that names them."""
        return None
