"""Which files define a tokenizer, and how a tree of files splits into tokenizers."""

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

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
# A GGUF file's name in the folder that stands for it, and so in messages. Its own is `alias`.
GGUF = "the GGUF"

# One of these makes a folder a tokenizer; the others are only read beside them.
_DEFINING = frozenset(
    {TOKENIZER, TOKENIZER_CONFIG, SPECIAL_TOKENS_MAP, VOCAB_JSON, VOCAB_TXT, MERGES_TXT, TEKKEN}
)
_SUPPORTING = frozenset(
    {
        ADAPTER_CONFIG,
        ADDED_TOKENS,
        CHAT_TEMPLATE,
        CHAT_TEMPLATE_JSON,
        MODEL_CONFIG,
        GENERATION_CONFIG,
        SENTENCE_CONFIG,
        *PROCESSOR_CONFIGS,
    }
)
# Weights are named *.model too (word2vec, XGBoost), so the suffix alone is not enough.
_SENTENCEPIECE = re.compile(
    r"[^/]*\.spm|[^/]*(tokeni[sz]er|piece|spm|bpe|unigram|vocab)[^/]*\.model|sp\.model", re.I
)
# `save_model(folder, "test")` writes test-vocab.txt. No loader finds it under that name.
_PREFIXED = re.compile(r"[^/]+-(vocab\.txt|vocab\.json|merges\.txt)")
# transformers reads these in place of tokenizer.json if `fast_tokenizer_files` lists them.
VERSIONED = re.compile(r"tokenizer\.(\d{1,9}(?:\.\d{1,9})*)\.json")
# Tokenizers in formats that tokmend does not read.
_UNREAD = re.compile(
    r"[^/]+\.tiktoken|tiktoken\.model|tokenizer\.(model\.v\w+|bin|pkl|pickle)|[^/]+\.tokenizer"
    r"|vocab\.(bpe|pkl|spm\.yml|yml)|bpe\.codes|[^/]*_vocab_v\d+\.txt"
)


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
    # Set when one file of any name is checked alone, as the only one of `files`.
    alias: str | None = None
    # For a GGUF file, whose path is `prefix`: the target's other quants with the same tokenizer.
    copies: tuple[str, ...] = ()
    # The Hub repo that it is in; empty for a local folder.
    repo: str = ""
    # Set when weights were asked for: the embedding table, or why there is none.
    embeddings: Embeddings | None = None
    base: Base | None = None
    # Set only where a change is judged.
    earlier: Earlier | None = None

    def path_of(self, name: str) -> str:
        """The path of one of the folder's files, relative to the target."""
        if self.alias and name in self.files:
            return self.alias
        return posixpath.normpath(posixpath.join(self.prefix, name))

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


def is_gguf(path: str) -> bool:
    return path.lower().endswith(".gguf") and is_plain_path(path)


def unprefixed(name: str) -> str:
    """vocab.txt for test-vocab.txt, and likewise vocab.json and merges.txt."""
    return match[1] if (match := _PREFIXED.fullmatch(name)) else name


def defines_tokenizer(name: str) -> bool:
    return unprefixed(name) in _DEFINING or is_sentencepiece(name)


def is_unread_format(path: str) -> bool:
    return _UNREAD.fullmatch(posixpath.basename(path)) is not None


def in_unread_format(path: str) -> str:
    """The reason why such a file was not checked."""
    return f"{printable(path)} is in a format that tokmend does not read"


def is_tokenizer_file(name: str) -> bool:
    """Whether rules read a file of this name, which is relative to its tokenizer's folder."""
    if name.startswith(NAMED_TEMPLATES_DIR + "/"):
        return name.endswith(".jinja")
    return name in _SUPPORTING or defines_tokenizer(name) or bool(VERSIONED.fullmatch(name))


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
        if any(fnmatchcase(each, pattern) for each in (above if "/" in pattern else parts)):
            return True
    return False


def is_in_excluded(file: str, patterns: Iterable[str]) -> bool:
    """Whether a file's tokenizer is excluded. A GGUF file is a tokenizer by itself."""
    return is_excluded(file if is_gguf(file) else posixpath.dirname(file), patterns)


def plan_folders(paths: Iterable[str]) -> list[FolderPlan]:
    """Find the tokenizers among a target's file paths, the root's first."""
    names: dict[str, list[str]] = defaultdict(list)
    for path in filter(is_plain_path, paths):
        prefix, name = posixpath.split(path)
        parent, last = posixpath.split(prefix)
        if last == NAMED_TEMPLATES_DIR:
            prefix, name = parent, f"{last}/{name}"
        names[prefix].append(name)
        if last == ONNX_DIR and f"{last}/" not in names[parent]:
            names[parent].append(f"{last}/")
    plans = (_plan(prefix, sorted(found)) for prefix, found in sorted(names.items()))
    return [plan for plan in plans if any(map(defines_tokenizer, plan.wanted))]


def _plan(prefix: str, names: list[str]) -> FolderPlan:
    # Beside a vocabulary that loaders find, one with a prefix is a leftover.
    found = any(n in (TOKENIZER, VOCAB_JSON, VOCAB_TXT) or is_sentencepiece(n) for n in names)
    wanted = {n for n in names if is_tokenizer_file(n) and not (found and unprefixed(n) != n)}
    others = tuple(name for name in names if name not in wanted)
    return FolderPlan(prefix, tuple(sorted(wanted)), others)


def blob_id(content: bytes) -> str:
    """Git's id for these bytes, which is also the Hub's id for a regular file."""
    digest = hashlib.sha1(b"blob %d\0" % len(content), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()
