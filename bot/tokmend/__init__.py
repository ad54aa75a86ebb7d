"""Find and repair defects in the tokenizers of Hugging Face Hub repos.

The names in `__all__` are the public API; docs/python.md describes them. Each is imported on
first use, so that the command starts quickly.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tokmend.api.checking import check as check
    from tokmend.api.comparing import diff as diff
    from tokmend.api.encoding import encode as encode
    from tokmend.api.fixing import FixResult as FixResult
    from tokmend.api.fixing import fix as fix
    from tokmend.api.guarding import CheckFailedError as CheckFailedError
    from tokmend.api.guarding import guard as guard
    from tokmend.api.renaming import rename as rename
    from tokmend.core.errors import RefusedError as RefusedError
    from tokmend.core.errors import TokmendError as TokmendError
    from tokmend.core.findings import Finding as Finding
    from tokmend.core.findings import TargetResult as TargetResult

__version__ = "0.1.0"

_HOMES = {
    "check": "api.checking",
    "fix": "api.fixing",
    "guard": "api.guarding",
    "rename": "api.renaming",
    "encode": "api.encoding",
    "diff": "api.comparing",
    "TargetResult": "core.findings",
    "Finding": "core.findings",
    "FixResult": "api.fixing",
    "TokmendError": "core.errors",
    "RefusedError": "core.errors",
    "CheckFailedError": "api.guarding",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
