"""The interface of a format: how one kind of file is found, read, edited and compared."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from tokmend.core.errors import RefusedError
from tokmend.core.patches import Change
from tokmend.core.text import quote
from tokmend.jsonedit.editor import JsonEditor
from tokmend.jsonedit.edits import Edit, JsonEdit, Splice, splice
from tokmend.jsonedit.pointers import JsonPath
from tokmend.processes.guard import StepError
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.formats.recipe import Recipe
from tokmend.tokenizer.merges import Merges
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.vocabulary import Vocabulary


@dataclass(frozen=True)
class Format:
    """One file of a bundle. A subclass overrides what its kind of file can hold.

    Damage raises UnreadableError. Methods are called often, so keep what you parse with
    `Bundle.fact`.
    """

    bundle: Bundle
    file: str
    # A regular expression for the names of its files in a folder. They are then fetched and read.
    file_names: ClassVar[str] = ""
    # The same for files that it reads besides, where the folder has no tokenizer.json.
    companion_names: ClassVar[str] = ""
    # Whether the file says how to encode by itself. For the others, a class decides.
    standalone: ClassVar[bool] = False
    # Whether transformers' classes each have their own way to build a tokenizer around it.
    read_by_class: ClassVar[bool] = False
    # Whether such a file is always converted from another tokenizer, whose ids it must keep.
    is_export: ClassVar[bool] = False
    # The library that the format belongs to, and the name under which `load`'s result is shown.
    library: ClassVar[str] = "tokenizers"
    encoder_name: ClassVar[str] = "tokenizers"

    @classmethod
    def files(cls, bundle: Bundle) -> Iterable[str]:
        """Return the names of the bundle's files in this format, the preferred one first."""
        return [name for name in bundle.names() if re.fullmatch(cls.file_names, name)]

    @property
    def label(self) -> str:
        """What a sentence calls the file."""
        return self.file

    # Reading

    def vocabulary(self) -> Vocabulary | None:
        return None

    def is_filler(self, token: str, token_id: int) -> bool:
        """Whether the token only fills an id that has no token."""
        return False

    def merges(self) -> Merges | None:
        return None

    def scores(self) -> dict[str, float]:
        """Return the score of each piece of a Unigram model."""
        return {}

    def byte_tokens(self) -> tuple[str, ...] | None:
        """Return the token that each byte needs, if the tokenizer is meant to have them."""
        return None

    def added_tokens(self) -> list[TokenEntry]:
        """Return the tokens that are matched whole in a text, in the file's order."""
        return []

    def load(self) -> Pipeline | StepError | None:
        """Load the file with the built-in loader. Return None if that cannot run the format."""
        return None

    def roles(self) -> dict[str, TokenEntry]:
        """Return the role tokens that the file itself names, by key such as `eos_token`."""
        return {}

    def templates(self) -> dict[str, tuple[str, JsonPath]]:
        """Return the text and the place of each chat template in the file, by name."""
        return {}

    def stop_list(self) -> tuple[JsonPath, list[int]] | None:
        """Return the place and the ids of the file's own list of stop tokens, if it has one."""
        return None

    # Editing and converting

    def values(self) -> Any:
        """Return the tree of values that an edit's path points into."""
        raise NotImplementedError

    def edited(self, edits: Sequence[Edit]) -> bytes:
        """Return the file's content after the edits, or raise RefusedError."""
        raise NotImplementedError

    def rename_edits(self, names: Mapping[str, str]) -> Iterator[Edit]:
        """Yield the edits that give tokens of the vocabulary new names, or raise RefusedError."""
        raise RefusedError(f"{quote(next(iter(names)))} is part of the model in {self.label}")

    def stop_edit(self, token_id: int) -> Edit:
        """Return the edit that adds an id to `stop_list`, or raise RefusedError."""
        raise RefusedError(f"{self.label} cannot list another stop token")

    def workaround(self, edits: Sequence[Edit]) -> str:
        """Say in a sentence how users get the edits' effect without them, if there is a way."""
        return ""

    def recipe(self) -> Recipe | None:
        """Return how a tokenizer.json gets the ids of the format's library, if that is known."""
        return None

    def lacks_split_pattern(self) -> bool:
        """Whether `recipe` takes the user's pattern for splitting a text into words."""
        return False

    # Comparing

    def changes_from(self, old: Self) -> Iterator[Change]:
        """Yield what differs from an older file of the same format, apart from tokens and ids."""
        raise NotImplementedError


class FolderFile(Format):
    """A text or JSON file in a folder, beside the configs that transformers reads.

    By itself it stands for a file that holds no vocabulary, such as a config.
    """

    def values(self) -> Any:
        return self.bundle.json(self.file).data

    def edited(self, edits: Sequence[Edit]) -> bytes:
        """Splice the edits into the file, so that every other byte stays."""
        exists = self.bundle.has(self.file)
        content = self.bundle.content(self.file) if exists else b"{}\n"
        splices = [
            (edit.start, edit.end, edit.content) for edit in edits if isinstance(edit, Splice)
        ]
        if json_edits := [edit for edit in edits if isinstance(edit, JsonEdit)]:
            if exists and not self.bundle.json(self.file).readable:
                raise RefusedError(
                    f"{self.file} would have to change too, and it is not valid JSON"
                )
            splices += JsonEditor(content).replacements(json_edits)
        return splice(self.file, content, splices)

    def changes_from(self, old: Self) -> Iterator[Change]:
        """Yield one change for the whole file, unless only its layout differs."""
        before, after = old.bundle.content_id(old.file), self.bundle.content_id(self.file)
        if before != after and old._without_layout() != self._without_layout():
            yield Change(self.file, "", f"content {before[:12]}", f"content {after[:12]}")

    def _without_layout(self) -> object:
        if self.file.endswith(".json"):
            return self.bundle.json(self.file).parsed.data
        content = self.bundle.content(self.file)
        if not self.file.endswith(".txt"):
            return content
        lines = content.replace(b"\r\n", b"\n").removesuffix(b"\n").split(b"\n")
        return lines[1:] if lines[0].startswith(b"#version") else lines
