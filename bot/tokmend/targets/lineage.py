"""What a repo's own files say about the model that it was derived from."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct

from tokmend.core.folders import ADAPTER_CONFIG, Folder
from tokmend.core.limits import MB

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---", re.S)
_MOST_OF_CARD = 64 * 1024


class Parent(Struct, frozen=True):
    """A base as it is named: a repo's id, or a path."""

    name: str
    relation: str
    revision: str | None = None


def adapted_model(folder: Folder) -> Parent | None:
    """Return the base in adapter_config.json. Its name is empty if the file gives none."""
    if not (file := folder.files.get(ADAPTER_CONFIG)):
        return None
    config: Any = None
    with suppress(OSError, ValueError, RecursionError):
        config = json.loads(Path(file.path).read_bytes()) if file.size <= MB else None
    name, revision = (_text(config, key) for key in ("base_model_name_or_path", "revision"))
    return Parent(name, "adapter", revision or None)


def from_card(card: Path) -> Parent | None:
    """Return the one `base_model` in the front matter of a model card on this machine."""
    try:
        with card.open(encoding="utf-8-sig", errors="replace") as stream:
            front = _FRONT_MATTER.match(stream.read(_MOST_OF_CARD))
    except OSError:
        return None
    if not front or "base_model" not in front[1]:
        return None
    import yaml

    with suppress(yaml.YAMLError, RecursionError):
        match metadata := yaml.load(front[1], yaml.BaseLoader):
            case {"base_model": str(name) | [str(name)]} if name.isprintable():
                return Parent(name.strip(), _text(metadata, "base_model_relation") or "finetune")
    return None


def _text(table: Any, key: str) -> str:
    value = table.get(key) if isinstance(table, dict) else None
    return value.strip() if isinstance(value, str) and value.isprintable() else ""
