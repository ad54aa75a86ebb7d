"""Split a tree of files into tokenizers, going by the names that the formats claim."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from tokmend.core import folders
from tokmend.core.containers import MODEL_FILE_SUFFIXES, is_model_file
from tokmend.core.folders import NAMED_TEMPLATES_DIR, FolderPlan, is_plain_path, unprefixed
from tokmend.core.neighbours import PIPELINE_INDEX, SENTENCE_MODULES
from tokmend.tokenizer.formats import FORMATS

# Like a vocabulary, one of these makes a folder a tokenizer.
_TOKENIZER_CONFIGS = (folders.TOKENIZER_CONFIG, folders.SPECIAL_TOKENS_MAP)
# These are read only beside a tokenizer.
_SUPPORTING = (
    folders.ADAPTER_CONFIG,
    folders.ADDED_TOKENS,
    folders.CHAT_TEMPLATE,
    folders.CHAT_TEMPLATE_JSON,
    folders.MODEL_CONFIG,
    folders.GENERATION_CONFIG,
    folders.SENTENCE_CONFIG,
    *folders.PROCESSOR_CONFIGS,
)
_VOCABULARY_FILE = re.compile(
    "|".join(dict.fromkeys(kind.file_names for kind in FORMATS if kind.file_names))
)
_SUPPORTING_FILE = re.compile(
    "|".join(
        [
            *map(re.escape, _SUPPORTING),
            folders.VERSIONED.pattern,
            rf"{NAMED_TEMPLATES_DIR}/[^/]*\.jinja",
        ]
    )
)


def holds_vocabulary(name: str) -> bool:
    """Whether some format claims a file of this name."""
    return _VOCABULARY_FILE.fullmatch(name) is not None or is_model_file(name)


def defines_tokenizer(name: str) -> bool:
    """Whether a file of this name makes its folder a tokenizer."""
    return name in _TOKENIZER_CONFIGS or _VOCABULARY_FILE.fullmatch(name) is not None


def is_tokenizer_file(name: str) -> bool:
    """Whether rules read a file of this name, which is relative to its tokenizer's folder."""
    return defines_tokenizer(name) or _SUPPORTING_FILE.fullmatch(name) is not None


def are_rivals(name: str, other: str) -> bool:
    """Whether each file is a tokenizer of its own, and not a copy that transformers would read."""
    own_names = (kind.file_names for kind in FORMATS if not (kind.standalone or kind.read_by_class))
    pattern = re.compile("|".join(own_names))
    return name != other and bool(pattern.fullmatch(name) and pattern.fullmatch(other))


def is_companion(name: str) -> bool:
    """Whether it is code from which a format reads a setting, such as a split pattern."""
    return any(re.fullmatch(kind.companion_names, name) for kind in FORMATS if kind.companion_names)


def decides_input(name: str) -> bool:
    """Whether a file of a tokenizer's folder has a say in the ids of a text or a chat."""
    if name == folders.ADDED_TOKENS or folders.VERSIONED.fullmatch(name) or is_companion(name):
        return True
    return defines_tokenizer(name) or is_model_file(name) or folders.is_template(name)


def watched_paths() -> str:
    """Return a regular expression that finds every path whose change can alter a finding."""
    configs = (*_TOKENIZER_CONFIGS, posixpath.basename(PIPELINE_INDEX), SENTENCE_MODULES)
    model_files = (f"(?i:[^/]*{re.escape(suffix)})" for suffix in MODEL_FILE_SUFFIXES)
    names = (_VOCABULARY_FILE.pattern, *map(re.escape, configs), _SUPPORTING_FILE.pattern)
    companions = (kind.companion_names for kind in FORMATS if kind.companion_names)
    return f"(^|/)({'|'.join([*names, *companions, *model_files])})$"


def model_files_among(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if is_model_file(path) and is_plain_path(path)]


def plan_folders(paths: Iterable[str]) -> list[FolderPlan]:
    """Find the tokenizer folders among a target's file paths, the root's first."""
    names: dict[str, list[str]] = defaultdict(list)
    for path in filter(is_plain_path, paths):
        prefix, name = posixpath.split(path)
        parent, last = posixpath.split(prefix)
        if last == NAMED_TEMPLATES_DIR:
            prefix, name = parent, f"{last}/{name}"
        names[prefix].append(name)
        if last == folders.ONNX_DIR and f"{last}/" not in names[parent]:
            names[parent].append(f"{last}/")
    plans = (_plan(prefix, sorted(found)) for prefix, found in sorted(names.items()))
    return [plan for plan in plans if any(map(defines_tokenizer, plan.wanted))]


def _plan(prefix: str, names: list[str]) -> FolderPlan:
    wanted = set(filter(is_tokenizer_file, names))
    prefixed = {name for name in wanted if unprefixed(name) != name}
    # Beside a vocabulary that loaders find, one with a prefix in its name is a leftover.
    if any(map(holds_vocabulary, wanted - prefixed - {folders.MERGES_TXT})):
        wanted -= prefixed
    for kind in FORMATS if folders.TOKENIZER not in wanted else ():
        if kind.companion_names and any(re.fullmatch(kind.file_names, name) for name in wanted):
            wanted |= {name for name in names if re.fullmatch(kind.companion_names, name)}
    others = tuple(name for name in names if name not in wanted)
    return FolderPlan(prefix, tuple(sorted(wanted)), others)
