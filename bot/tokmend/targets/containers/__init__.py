"""Find, fetch and save tokenizers that lie inside a model file. Each kind has a module here.

The other container, a folder, is found by `tokenizer/layout.py` and needs no unpacking.
"""

from pathlib import Path

from tokmend.targets.containers.base import Container
from tokmend.targets.containers.gguf import GgufFile

CONTAINERS: tuple[type[Container], ...] = (GgufFile,)


def container_of(path: str, local_path: str = "") -> type[Container] | None:
    """Return the kind of model file that a name stands for, or that a local file starts as."""
    for kind in CONTAINERS:
        if path.lower().endswith(kind.suffix):
            return kind
    # Ollama and the Hub's cache name a model file by its hash.
    if local_path and Path(local_path).is_file():
        with Path(local_path).open("rb") as stream:
            head = stream.read(16)
        return next((kind for kind in CONTAINERS if head.startswith(kind.magic)), None)
    return None
