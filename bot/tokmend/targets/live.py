"""Take a tokenizer object in memory as a target, by saving it to a folder of its own."""

import json
import re
import shutil
import tempfile
import weakref
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Protocol

from tokmend.core.arguments import StrPath
from tokmend.core.errors import TokmendError
from tokmend.core.folders import TOKENIZER

_PREFIX = "tokmend-live-"


class _Pretrained(Protocol):
    """A tokenizer or a processor of transformers."""

    def save_pretrained(self, save_directory: str, /) -> Any: ...


class _Serializable(Protocol):
    """A `tokenizers.Tokenizer`."""

    def to_str(self) -> str: ...


# What a function takes: a folder, a file, a Hub repo, or a live object.
Target = StrPath | _Pretrained | _Serializable


class Saved(PathLike[str]):
    """The files that an object saves. They are deleted when nothing refers to this any more."""

    def __init__(self, tokenizer: Any, model: Any = None) -> None:
        self._loaded_from = _loaded_from(tokenizer) or _loaded_from(model)
        self.name = f"<{' '.join(filter(None, (type(tokenizer).__name__, self._loaded_from)))}>"
        scratch = tempfile.mkdtemp(prefix=_PREFIX)
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        self.folder = self._path = Path(scratch, re.sub(r"\W+", "-", self.name).strip("-")[-100:])
        self.folder.mkdir()
        if hasattr(tokenizer, "save_pretrained"):
            tokenizer.save_pretrained(str(self.folder))
        else:
            (self.folder / TOKENIZER).write_bytes(tokenizer.to_str().encode())
            # Alone it stands for that one file, so that `diff` ignores the other side's configs.
            self._path = self.folder if model is not None else self.folder / TOKENIZER
        for part in (getattr(model, "config", model), getattr(model, "generation_config", None)):
            if part is not None:
                part.save_pretrained(str(self.folder))

    def __fspath__(self) -> str:
        return str(self._path)

    def name_base(self) -> None:
        """Write a model card that names, as the base, what the object was loaded from."""
        if self._loaded_from:
            card = f"---\nbase_model: {json.dumps(self._loaded_from, ensure_ascii=False)}\n---\n"
            (self.folder / "README.md").write_text(card, encoding="utf-8")


def is_live(given: object) -> bool:
    return not isinstance(given, type) and any(
        callable(getattr(given, method, None)) for method in ("save_pretrained", "to_str")
    )


def as_target(given: Target, model: Any = None) -> StrPath:
    """Return a path or a repo's name as it is, and save an object. Keep the result while in use."""
    if isinstance(given, str | PathLike):
        if model is not None:
            raise TokmendError("a folder holds its own model config, so it takes no model")
        return given
    # A model has `save_pretrained` too, and would write gigabytes.
    if not is_live(given) or hasattr(given, "state_dict"):
        raise TokmendError(
            f"a {type(given).__name__} is no target; give a tokenizer, a path or owner/name"
        )
    return Saved(given, model)


def name_of(target: StrPath) -> str:
    """Return what a result calls the target."""
    return target.name if isinstance(target, Saved) else fspath(target)


def lasting_name(folder: Path) -> str:
    """Return a folder's path or, for a saved object, a name that is the same from call to call."""
    return folder.name if folder.parent.name.startswith(_PREFIX) else str(folder)


def _loaded_from(thing: Any) -> str:
    # A processor holds its tokenizer, and a model its config.
    inner = getattr(thing, "tokenizer", None) or getattr(thing, "config", None) or thing
    return str(getattr(inner, "name_or_path", None) or "")
