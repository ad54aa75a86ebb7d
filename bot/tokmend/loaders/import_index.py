"""Spare transformers more than half of its start-up. It runs in the probe, before the import.

On import, transformers reads the source of all its models to index their names. An environment
never changes, so the index is kept in it.
"""

import marshal
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

_MODULE, _INDEXER = "transformers.utils.import_utils", "define_import_structure"


class KeptIndex:
    """An import hook that wraps the indexer as soon as its module has run."""

    def __init__(self) -> None:
        self._path = Path(sys.prefix, "import-index")
        self._known: dict[str, bytes] = {}
        self._is_new = False
        with suppress(OSError, ValueError, EOFError, TypeError):
            self._known = dict(marshal.loads(self._path.read_bytes()))

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)

    def __exit__(self, *exception: object) -> None:
        sys.meta_path.remove(self)
        if self._is_new:
            with suppress(OSError):
                temporary = self._path.with_suffix(f".{os.getpid()}")
                temporary.write_bytes(marshal.dumps(self._known))
                temporary.replace(self._path)

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != _MODULE or not (spec := PathFinder.find_spec(name, path)):
            return None
        loader: Any = spec.loader
        run = loader.exec_module

        def run_and_wrap(module: Any) -> None:
            run(module)
            if indexer := getattr(module, _INDEXER, None):
                setattr(module, _INDEXER, self._kept(indexer))

        loader.exec_module = run_and_wrap
        return spec

    def _kept(self, indexer: Callable[..., Any]) -> Callable[..., Any]:
        def index(path: object, *arguments: Any, **options: Any) -> Any:
            key = repr((str(path).removeprefix(sys.prefix), arguments, options))
            if key not in self._known:
                self._known[key] = marshal.dumps(indexer(path, *arguments, **options))
                self._is_new = True
            return marshal.loads(self._known[key])

        return index
