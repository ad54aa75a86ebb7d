"""The registry of backends. Each module here is for one library, and lists its `BACKENDS`."""

import importlib
import pkgutil
from functools import cache

from tokmend.core.loaders import Runtime
from tokmend.loaders.backend import Backend
from tokmend.loaders.matching import Matching, loosest


@cache
def all_backends() -> dict[str, Backend]:
    names = (module.name for module in pkgutil.iter_modules(__path__, f"{__name__}."))
    modules = map(importlib.import_module, names)
    return {backend.name: backend for module in modules for backend in module.BACKENDS}


def backend_of(runtime: Runtime) -> Backend:
    return next(backend for backend in all_backends().values() if backend.runs(runtime))


def matching_of(*runtimes: Runtime | None) -> Matching:
    """Return the way to compare the ids of these loaders. None stands for tokenizer.json."""
    return loosest(*(backend_of(runtime).matching for runtime in runtimes if runtime))
