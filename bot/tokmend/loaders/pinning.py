"""Turn `library==latest` and local wheels into exact specs.

Only a caller's own arguments come here. A settings file or a marker may be a stranger's, and must
not choose code to install.
"""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from tokmend.core.errors import TokmendError
from tokmend.loaders import installer
from tokmend.loaders.backends import all_backends
from tokmend.loaders.probed import ProbedBackend
from tokmend.loaders.specs import parse_spec

_LATEST = re.compile(r"\s*([\w.-]+)\s*==\s*latest\s*", re.I | re.ASCII)
_WHEEL_NAME = re.compile(r"(\w+)-(\d[\w.]*)(\+[\w.]+)?(-[\w.]+){3,4}\.whl", re.ASCII)


def pin_specs(typed: Iterable[str]) -> list[str]:
    """Return the specs with an exact release each. A wheel is installed on the way."""
    pinned = []
    for text in typed:
        # A path may hold a comma.
        is_file = text.endswith(".whl") and Path(text).expanduser().is_file()
        pinned.append(",".join(map(_pinned, [text] if is_file else text.split(","))))
    return pinned


def _pinned(typed: str) -> str:
    if typed.strip().lower().endswith(".whl"):
        return _install_wheel(Path(typed.strip()).expanduser())
    if match := _LATEST.fullmatch(typed):
        backend = _python_backend(match[1], typed)
        return f"{backend.name}=={installer.latest_release(backend.library)}"
    return typed


def _install_wheel(path: Path) -> str:
    """Name the release by the wheel's content, since a branch is rebuilt under one version."""
    try:
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()[:12]
    except OSError as error:
        raise TokmendError(f"cannot read the wheel {path}: {error.strerror}") from None
    if not (match := _WHEEL_NAME.fullmatch(path.name)):
        raise TokmendError(f"{path.name} is not named as a wheel is; keep the name from its build")
    backend = _python_backend(match[1], str(path))
    spec = parse_spec(f"{backend.name}=={match[2]}+{digest}")
    backend.prepare(replace(spec, wheel=path.absolute()))
    return spec.typed


def _python_backend(name: str, typed: str) -> ProbedBackend:
    backends = {
        name: backend
        for name, backend in all_backends().items()
        if isinstance(backend, ProbedBackend)
    }
    if backend := backends.get(name.lower().replace("_", "-")):
        return backend
    raise TokmendError(
        f"runtime '{typed}' is none of the loaders that come as wheels: {', '.join(backends)}"
    )
