"""Which of a tokenizer's files a loader reads, written out as it expects to find them."""

import json
import os
from pathlib import Path
from typing import Any

from tokmend.core import folders
from tokmend.core.loaders import Runtime
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats.sentencepiece import sentencepiece_model, sentencepiece_names
from tokmend.tokenizer.model_config import has_remote_tokenizer

FOLDER = "folder"
REMOTE_CODE = "it needs the repo's own code, which tokmend never runs"

_UNREAD = (folders.GENERATION_CONFIG, folders.SENTENCE_CONFIG)
# transformers passes their values to the tokenizer class, paths included.
_ARGUMENT_FILES = (folders.TOKENIZER_CONFIG, folders.SPECIAL_TOKENS_MAP)


class NotApplicableError(Exception):
    """The loader was not run on these files. That is neither a failure nor a pass."""

    def __init__(self, reason: str, *, matters: bool = False) -> None:
        super().__init__(reason)
        # People can load the repo this way, so something is left unchecked.
        self.matters = matters


def files_for(bundle: Bundle, runtime: Runtime) -> list[str]:
    """Raises NotApplicableError."""
    if runtime.library == "tokenizers":
        if not bundle.has(folders.TOKENIZER):
            raise NotApplicableError(f"there is no {folders.TOKENIZER}")
        return [folders.TOKENIZER]
    if runtime.library == "sentencepiece":
        names = [
            name for name in sentencepiece_names(bundle) if is_sentencepiece_model(bundle, name)
        ]
        if not names:
            raise NotApplicableError("there is no sentencepiece model")
        return names[:1]
    if bundle.is_lone_file:
        raise NotApplicableError("it loads a folder, not a lone file", matters=True)
    if _needs_remote_code(bundle):
        raise NotApplicableError(REMOTE_CODE, matters=True)
    return [name for name in bundle.names() if name not in _UNREAD]


def is_sentencepiece_model(bundle: Bundle, name: str) -> bool:
    """A tiktoken table is also named tokenizer.model; a damaged model is for loaders to refuse."""
    try:
        return sentencepiece_model(bundle, name) is not None
    except UnreadableError:
        return True


def _needs_remote_code(bundle: Bundle) -> bool:
    try:
        return has_remote_tokenizer(bundle)
    except UnreadableError:
        return False


def lay_out(bundle: Bundle, names: list[str], directory: Path) -> int:
    """Write copies, since the files may be cache blobs or edits in memory. Returns their size."""
    size = 0
    for name in names:
        content = bundle.content(name)
        if name in _ARGUMENT_FILES and bundle.json(name).readable:
            data = bundle.json(name).data
            if (confined := _confined(data, directory)) != data:
                content = json.dumps(confined).encode()
        path = directory / FOLDER / name
        path.parent.mkdir(parents=True, exist_ok=True)
        size += path.write_bytes(content)
    return size


def _confined(value: Any, directory: Path, depth: int = 3) -> Any:
    """A path to a file of this machine is made to lead nowhere, as it does on any other."""
    if isinstance(value, str) and (value.startswith("/") or "../" in value):
        # Unlike Path's methods, these never raise on a name that is too long.
        paths = (directory / value, os.path.normpath(directory / value))
        names_file = any(os.path.exists(p) and not os.path.isdir(p) for p in paths)  # noqa: PTH110, PTH112
        return f"{os.devnull}/absent" if names_file else value
    if isinstance(value, dict) and depth:
        return {key: _confined(each, directory, depth - 1) for key, each in value.items()}
    if isinstance(value, list) and depth:
        return [_confined(each, directory, depth - 1) for each in value]
    return value
