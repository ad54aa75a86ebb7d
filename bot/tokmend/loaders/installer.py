"""Create one environment with uv, from wheels."""

import os
import re
import resource
import subprocess
import sys
from pathlib import Path

from tokmend.core.errors import TokmendError
from tokmend.core.loaders import Version
from tokmend.loaders.specs import Spec

# What uv needs to reach the user's package index. The Hub token is not among it.
_PASSED_ON = re.compile(
    r"UV_\w+|XDG_\w+|SSL_\w+|(HTTPS?|ALL|NO)_PROXY|HOME|PATH|NETRC|TMPDIR|(DY)?LD_LIBRARY_PATH",
    re.I,
)
# transformers imports these only for the tokenizers that need them.
_WITH_TRANSFORMERS = ("sentencepiece", "protobuf", "jinja2")
# Every supported release has wheels for this Python; old ones have none for later Pythons.
_WIDEST_PYTHON = "3.11"
_NO_WHEEL = re.compile(r"no (usable )?wheels|ABI tag")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


class InstallError(TokmendError):
    """uv failed; the message is its own."""


def install(spec: Spec, directory: Path, tokenizers: Version | None, lock: int) -> None:
    """uv holds the `lock` descriptor too, so that it stays locked if uv outlives this process."""
    wanted = [f"{spec.library}=={spec.release}"]
    if spec.library != "transformers":
        # Their dependencies only serve downloads.
        wanted.append("--no-deps")
    else:
        wanted += _WITH_TRANSFORMERS
        wanted += [f"tokenizers=={'.'.join(map(str, tokenizers))}"] if tokenizers else []

    def create(python: str) -> None:
        here, target = directory.parent, str(directory)
        _uv(["venv", "--clear", "--no-project", "--python", python, target], here, lock)
        _uv(["pip", "install", "--only-binary", ":all:", "--python", target, *wanted], here, lock)

    try:
        create(sys.executable)
    except InstallError as error:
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
        preexec_fn=_lift_limits if _is_limited() else None,
        check=False,
    )
    if result.returncode:
        lines = result.stderr.decode(errors="replace").splitlines()
        words = " ".join(line for line in lines if not line.startswith("warning:")).split()
        said = _CREDENTIALS.sub("", " ".join(words).removeprefix("error: "))[:600]
        raise InstallError(said or f"uv exited with code {result.returncode}")


def _is_limited() -> bool:
    """On a cluster host, a limited worker installs what it finds missing."""
    soft, hard = resource.getrlimit(resource.RLIMIT_CPU)
    return soft != hard


def _lift_limits() -> None:
    for kind in (resource.RLIMIT_CPU, resource.RLIMIT_AS):
        hard = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (hard, hard))
