"""One module for each library. It lists its backends in `BACKENDS`."""

import importlib
import pkgutil
from functools import cache

from tokmend.core.loaders import Runtime
from tokmend.loaders.backend import Backend


@cache
def all_backends() -> dict[str, Backend]:
    names = (module.name for module in pkgutil.iter_modules(__path__, f"{__name__}."))
    return {each.name: each for name in names for each in importlib.import_module(name).BACKENDS}


def backend_of(runtime: Runtime) -> Backend:
    wanted = runtime.library, runtime.slow
    return next(each for each in all_backends().values() if (each.library, each.slow) == wanted)
