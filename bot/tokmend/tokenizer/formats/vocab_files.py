"""vocab.json with merges.txt, and vocab.txt: tables that a class builds a tokenizer around."""

from collections.abc import Iterable, Iterator, Mapping

from tokmend.core.errors import RefusedError
from tokmend.core.folders import MERGES_TXT, VOCAB_JSON, VOCAB_TXT, unprefixed
from tokmend.core.text import quote
from tokmend.jsonedit.edits import Edit, RenameKey, Splice
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.byte_tokens import SYMBOLS
from tokmend.tokenizer.formats.base import FolderFile
from tokmend.tokenizer.formats.wrong_formats import wrong_format
from tokmend.tokenizer.merges import Merges
from tokmend.tokenizer.vocabulary import Vocabulary, is_id_table


class VocabJson(FolderFile):
    file_names = r"([^/]+-)?(vocab\.json|merges\.txt)"
    read_by_class = True

    @classmethod
    def files(cls, bundle: Bundle) -> Iterable[str]:
        return _named(bundle, VOCAB_JSON)

    def vocabulary(self) -> Vocabulary | None:
        """None if it is no flat table, as in multilingual CTC models."""

        def read() -> Vocabulary | None:
            file = self.bundle.json(self.file)
            if isinstance(file.parsed.data, list) or not is_id_table(file.data):
                return None
            return Vocabulary(self.file, (), mapped=file.data)

        return self.bundle.fact(self.file, VocabJson, read)

    def merges(self) -> Merges | None:
        return text_merges(self.bundle, self._merges_file)

    def byte_tokens(self) -> tuple[str, ...] | None:
        has_space = self.bundle.has(self._merges_file) and self.bundle.json(self.file).has("Ġ")
        return SYMBOLS if has_space else None

    def rename_edits(self, names: Mapping[str, str]) -> Iterator[Edit]:
        return (RenameKey(self.file, (old,), new) for old, new in names.items())

    @property
    def _merges_file(self) -> str:
        return self.file.removesuffix(VOCAB_JSON) + MERGES_TXT


class VocabTxt(FolderFile):
    file_names = r"([^/]+-)?vocab\.txt"
    read_by_class = True

    @classmethod
    def files(cls, bundle: Bundle) -> Iterable[str]:
        return _named(bundle, VOCAB_TXT)

    def vocabulary(self) -> Vocabulary:
        def read() -> Vocabulary:
            return Vocabulary(self.file, (), text_lines(self.bundle, self.file))

        return self.bundle.fact(self.file, VocabTxt, read)

    def rename_edits(self, names: Mapping[str, str]) -> Iterator[Edit]:
        content = self.bundle.content(self.file)
        for old, new in names.items():
            if new != new.strip() or "\n" in new or "\r" in new:
                reason = f"cannot hold the white space in {quote(new)}"
                raise RefusedError(f"a line of {self.file} {reason}")
            start = len(content) - len(content.split(b"\n", self.vocabulary().ids[old])[-1])
            yield Splice(self.file, start, start + len(old.encode()), new.encode())


def text_merges(bundle: Bundle, name: str = MERGES_TXT) -> Merges | None:
    """Those of merges.txt, without a byte order mark or blank lines at the end."""

    def read() -> Merges:
        lines = text_lines(bundle, name)
        while lines and not lines[-1].strip():
            lines.pop()
        return Merges(name, (), [*(line.lstrip("\ufeff") for line in lines[:1]), *lines[1:]])

    return bundle.fact(name, text_merges, read) if bundle.has(name) else None


def text_lines(bundle: Bundle, name: str) -> list[str]:
    """Split on line feeds only: other line breaks, such as U+2028, are tokens."""
    if wrong_format(bundle, name):
        raise UnreadableError(f"{name} is not what its name says")
    lines = bundle.text(name).replace("\r\n", "\n").split("\n")
    return lines[:-1] if lines[-1] == "" else lines


def _named(bundle: Bundle, usual: str) -> list[str]:
    """The file itself or, for lack of it, those that `save_model` wrote with a prefix."""
    if bundle.has(usual):
        return [usual]
    return [name for name in bundle.names() if unprefixed(name) == usual]
