"""One lasting environment for each release of a loader, made by uv from wheels.

An environment is built under another name, tried out and then renamed. So one that exists is
whole, however an earlier attempt ended.
"""

import fcntl
import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tokmend.core.errors import TokmendError
from tokmend.core.loaders import Version, parse_version
from tokmend.core.paths import cache_dir
from tokmend.loaders.backend import Spec

PYTHON = "bin/python"

_log = logging.getLogger(__name__)

# What uv needs to reach the user's package index. The Hub token is not among it.
_PASSED_ON = re.compile(
    r"UV_\w+|XDG_\w+|SSL_\w+|(HTTPS?|ALL|NO)_PROXY|HOME|PATH|NETRC|TMPDIR|(DY)?LD_LIBRARY_PATH",
    re.I,
)
# Every supported release has wheels for this Python; old ones have none for later Pythons.
_WIDEST_PYTHON = "3.11"
_NO_WHEEL = re.compile(r"no (usable )?wheels|ABI tag")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


def environment(
    spec: Spec, wanted: list[str], tokenizers: Version | None, try_out: Callable[[Path], None]
) -> Path:
    """`tokenizers` pins the release under the library, to match another machine's."""
    directory = cache_dir().absolute() / "runtimes" / f"{spec.backend.library}-{spec.release}"
    if tokenizers and tokenizers not in (spec.version, installed(directory, "tokenizers")):
        pin = ".".join(map(str, tokenizers))
        directory = directory.with_name(f"{directory.name}-on-{pin}")
        wanted = [*wanted, f"tokenizers=={pin}"]
    try:
        if not _is_ready(spec, directory):
            directory.parent.mkdir(parents=True, exist_ok=True)
            with directory.with_name(f"{directory.name}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not _is_ready(spec, directory):
                    _build(spec, directory, wanted, try_out, lock.fileno())
    except (OSError, TokmendError) as error:
        raise TokmendError(f"cannot install runtime {spec.typed}: {error}") from None
    return directory


def installed(directory: Path, package: str) -> Version | None:
    records = directory.glob(f"lib/*/site-packages/{package}-*.dist-info")
    return next((parse_version(each.name.removeprefix(f"{package}-")) for each in records), None)


def _is_ready(spec: Spec, directory: Path) -> bool:
    # The link to Python breaks when the Python that made the environment is removed.
    has_python = (directory / PYTHON).is_file()
    return has_python and installed(directory, spec.backend.library) == spec.version


def _build(
    spec: Spec, directory: Path, wanted: list[str], try_out: Callable[[Path], None], lock: int
) -> None:
    _log.info("Installing %s %s; later runs reuse it.", spec.backend.library, spec.release)
    partial = directory.with_name(f"{directory.name}.partial")
    try:
        for leftover in (partial, directory):
            shutil.rmtree(leftover, ignore_errors=True)
        _install(partial, wanted, lock)
        if not _is_ready(spec, partial):
            raise TokmendError("uv's settings made it install another version")
        try_out(partial / PYTHON)
        partial.rename(directory)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _install(directory: Path, wanted: list[str], lock: int) -> None:
    """uv holds the `lock` descriptor too, so that it stays locked if uv outlives this process."""

    def create(python: str) -> None:
        here, target = directory.parent, str(directory)
        _uv(["venv", "--clear", "--no-project", "--python", python, target], here, lock)
        _uv(["pip", "install", "--only-binary", ":all:", "--python", target, *wanted], here, lock)

    try:
        create(sys.executable)
    except TokmendError as error:
        if sys.version.startswith(f"{_WIDEST_PYTHON}.") or not _NO_WHEEL.search(str(error)):
            raise
        create(_WIDEST_PYTHON)


def uv_environment() -> dict[str, str]:
    passed = {key: value for key, value in os.environ.items() if _PASSED_ON.fullmatch(key)}
    # The setting has two names, for older and newer releases of uv.
    defaults = {"UV_NATIVE_TLS": "1", "UV_SYSTEM_CERTS": "1"}
    if (index := os.environ.get("PIP_INDEX_URL")) and "UV_INDEX_URL" not in passed:
        defaults["UV_DEFAULT_INDEX"] = index
    return defaults | passed


def _uv(arguments: list[str], directory: Path, lock: int) -> None:
    from uv import find_uv_bin

    # uv reads settings from its working directory, which must not be a repo under check.
    result = subprocess.run(
        [find_uv_bin(), "--quiet", "--color", "never", *arguments],
        cwd=directory,
        env=uv_environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        pass_fds=[lock],
        check=False,
    )
    if result.returncode:
        lines = result.stderr.decode(errors="replace").splitlines()
        words = " ".join(line for line in lines if not line.startswith("warning:")).split()
        said = _CREDENTIALS.sub("", " ".join(words).removeprefix("error: "))[:600]
        raise TokmendError(said or f"uv exited with code {result.returncode}")
