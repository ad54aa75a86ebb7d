"""The names of well-known files, and one tokenizer's files as plain data."""

import hashlib
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from tokmend.core.containers import is_model_file
from tokmend.core.embeddings import Embeddings
from tokmend.core.text import printable

TOKENIZER = "tokenizer.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
SPECIAL_TOKENS_MAP = "special_tokens_map.json"
ADDED_TOKENS = "added_tokens.json"
VOCAB_JSON = "vocab.json"
VOCAB_TXT = "vocab.txt"
MERGES_TXT = "merges.txt"
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
TEKKEN = "tekken.json"
CHAT_TEMPLATE = "chat_template.jinja"
CHAT_TEMPLATE_JSON = "chat_template.json"
ONNX_DIR = "onnx"
NAMED_TEMPLATES_DIR = "additional_chat_templates"
MODEL_CONFIG = "config.json"
GENERATION_CONFIG = "generation_config.json"
SENTENCE_CONFIG = "sentence_bert_config.json"
PROCESSOR_CONFIG = "processor_config.json"
PREPROCESSOR_CONFIG = "preprocessor_config.json"
PROCESSOR_CONFIGS = (PROCESSOR_CONFIG, PREPROCESSOR_CONFIG)

# Weights are named *.model too (word2vec, XGBoost), so the suffix alone is not enough.
SENTENCEPIECE_NAMES = (
    r"(?i:[^/]*\.spm|[^/]*(tokeni[sz]er|piece|spm|bpe|unigram|vocab)[^/]*\.model|sp\.model)"
    r"|[^/]+\.model\.v\d+(m\d+)?"
)
_SENTENCEPIECE = re.compile(SENTENCEPIECE_NAMES)
# `save_model(folder, "test")` writes test-vocab.txt. No loader finds it under that name.
_PREFIXED = re.compile(r"[^/]+-(vocab\.txt|vocab\.json|merges\.txt)")
# transformers reads these in place of tokenizer.json if `fast_tokenizer_files` lists them.
VERSIONED = re.compile(r"tokenizer\.(\d{1,9}(?:\.\d{1,9})*)\.json")
# Tokenizers in formats that tokmend does not read.
_UNREAD = re.compile(
    r"tokenizer\.(bin|pkl|pickle)|[^/]+\.tokenizer"
    r"|vocab\.(bpe|pkl|spm\.yml|yml)|bpe\.codes|[^/]*_vocab_v\d+\.txt"
)
# For a remote file whose size the server does not give. It is larger than any file.
UNKNOWN_SIZE = 2**63


class FileRef(Struct, frozen=True):
    """Where a file's bytes lie on this machine."""

    path: str
    size: int
    # The Hub's blob id or LFS hash. When it is empty, the reader works it out.
    content_id: str = ""
    # For a local file: differs once anyone has saved it again.
    stamp: str = ""


class Base(Struct, frozen=True, kw_only=True):
    """The model from which a tokenizer's own was derived."""

    name: str
    # adapter, finetune or quantized, as on the Hub; `copy` for an export beside its model.
    relation: str
    # Its files, or why they cannot be read.
    folder: "Folder | None" = None
    reason: str | None = None
    # Where its weights lie, as in a Snapshot: on this machine, or on the Hub.
    root: str | None = None
    repo: str | None = None
    revision: str | None = None
    # Some who can read the derived repo cannot read this one, so no change may draw on it.
    confidential: bool = False
    # Whether its latest commit is later than the derived repo's.
    newer: bool = False


class Earlier(Struct, frozen=True, kw_only=True):
    """The tokenizer that a folder's weights went with before a change."""

    # Where it comes from, for messages: "commit 1a2b3c4", or a target as it was typed.
    name: str
    folder: "Folder"


class Folder(Struct, frozen=True, kw_only=True):
    """One tokenizer: the unit that workers analyse and repair."""

    # Relative to the target, with forward slashes; empty for the target's root.
    prefix: str = ""
    # A name that starts with `../` is a config of the model that the folder belongs to.
    files: dict[str, FileRef]
    # Names of the folder's other files, and `onnx/` if it has that. They are never read.
    others: tuple[str, ...] = ()
    # When a single file is read without its neighbours: its path, whatever its key in `files`.
    alias: str | None = None
    # The kind of model file that the tokenizer was taken out of, whose path is then `prefix`.
    # Empty for a plain folder.
    container: str = ""
    # The paths of the target's other model files that hold the same tokenizer.
    copies: tuple[str, ...] = ()
    # The Hub repo that it is in; empty for a local folder.
    repo: str = ""
    # Set when weights were asked for: the embedding table, or why there is none.
    embeddings: Embeddings | None = None
    base: Base | None = None
    # Set only where a change is judged.
    earlier: Earlier | None = None

    def path_of(self, name: str) -> str:
        """Return the path of one of the folder's files, relative to the target."""
        if self.alias and name in self.files:
            return self.alias
        return posixpath.normpath(posixpath.join(self.prefix, name))

    def own_changes(self, changed: Mapping[str, bytes]) -> dict[str, bytes]:
        """Pick this folder's from a target's changed and new files, and key them by name."""
        names = {self.path_of(name): name for name in self.files}
        for path in () if self.alias else changed.keys() - names.keys():
            if posixpath.dirname(path) == self.prefix:
                names[path] = posixpath.basename(path)
        return {names[path]: content for path, content in changed.items() if path in names}

    def size(self) -> int:
        of_base = self.base.folder.size() if self.base and self.base.folder else 0
        of_earlier = self.earlier.folder.size() if self.earlier else 0
        return of_base + of_earlier + sum(file.size for file in self.files.values())

    def map_files(self, change: Callable[[str, FileRef], FileRef]) -> "Folder":
        """Replace each file, and each of the base's and the earlier tokenizer's."""
        base, earlier = self.base, self.earlier
        if base and base.folder:
            base = replace(base, folder=base.folder.map_files(change))
        if earlier:
            earlier = replace(earlier, folder=earlier.folder.map_files(change))
        files = {name: change(name, file) for name, file in self.files.items()}
        return replace(self, files=files, base=base, earlier=earlier)


class FolderPlan(Struct, frozen=True):
    """The names in one tokenizer folder, before any file is fetched."""

    prefix: str
    wanted: tuple[str, ...]
    others: tuple[str, ...]


def is_sentencepiece(name: str) -> bool:
    return _SENTENCEPIECE.fullmatch(name) is not None


def is_template(name: str) -> bool:
    return name == CHAT_TEMPLATE_JSON or name.lower().endswith((".jinja", ".jinja2", ".j2"))


def unprefixed(name: str) -> str:
    """Return vocab.txt for test-vocab.txt, and likewise vocab.json and merges.txt."""
    return match[1] if (match := _PREFIXED.fullmatch(name)) else name


def is_unread_format(path: str) -> bool:
    return _UNREAD.fullmatch(posixpath.basename(path)) is not None


def in_unread_format(path: str) -> str:
    """Say why a file in an unread format was not checked."""
    return f"{printable(path)} is in a format that tokmend does not read"


def is_plain_path(path: str) -> bool:
    """Whether a path from a stranger stays inside the folder that it is joined to."""
    return "\0" not in path and not {"", ".", ".."} & set(path.replace("\\", "/").split("/"))


def is_excluded(path: str, patterns: Iterable[str]) -> bool:
    """Whether a pattern names the path or a folder above it. One without a slash, at any depth."""
    parts = path.lower().split("/") if path else []
    above = ["/".join(parts[: depth + 1]) for depth in range(len(parts))]
    for typed in patterns:
        pattern = re.sub(r"^\.?/|(/\*{0,2})+$", "", typed.strip().lower().replace("\\", "/"))
        pattern = pattern.removeprefix("**/") if pattern.count("/") == 1 else pattern
        if any(fnmatchcase(name, pattern) for name in (above if "/" in pattern else parts)):
            return True
    return False


def is_in_excluded(file: str, patterns: Iterable[str]) -> bool:
    """Whether a file's tokenizer is excluded. A model file is a tokenizer by itself."""
    return is_excluded(file if is_model_file(file) else posixpath.dirname(file), patterns)


def blob_id(content: bytes) -> str:
    """Return git's id for these bytes, which is also the Hub's id for a regular file."""
    digest = hashlib.sha1(b"blob %d\0" % len(content), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()
