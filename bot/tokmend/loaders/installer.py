"""One lasting environment for each release of a loader, made by uv from wheels.

An environment is built under another name, tried out and then renamed, so an interrupted attempt
leaves none. One that is damaged later is built again. A release with a file in `locks` gets exactly
those wheels.
"""

import fcntl
import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from tokmend.core.arguments import on_command_line
from tokmend.core.errors import TokmendError
from tokmend.core.loaders import Version, parse_version
from tokmend.core.paths import cache_dir
from tokmend.core.text import shorten
from tokmend.loaders import integrity
from tokmend.loaders.backend import Spec
from tokmend.processes.serving import end_with_parent

PYTHON = "bin/python"

_log = logging.getLogger(__name__)

# What uv needs to reach the user's package index. The Hub token is not among it.
_PASSED_ON = re.compile(
    r"UV_\w+|XDG_\w+|SSL_\w+|(HTTPS?|ALL|NO)_PROXY|HOME|PATH|NETRC|TMPDIR|(DY)?LD_LIBRARY_PATH",
    re.I,
)
# Every supported release has wheels for this Python; old ones have none for later Pythons.
_WIDEST_PYTHON = "3.11"
_PARTIAL = ".partial"
_INDEX_SECONDS = 10
_PIN = re.compile(r"^([\w.-]+)==(\S+)", re.M)
_PIN_FOR_EVERY_PLATFORM = re.compile(r"^([\w.-]+)==[^;\n]+$", re.M)
_NO_WHEEL = re.compile(r"no (usable )?wheels|ABI tag")
_CREDENTIALS = re.compile(r"(?<=://)[^/\s]*@")


def home() -> Path:
    return cache_dir().absolute() / "runtimes"


def directories() -> list[Path]:
    """List the finished environments in the cache."""
    return sorted(folder for folder in home().glob("*/") if folder.suffix != _PARTIAL)


def directory_of(spec: Spec) -> Path:
    return home() / _name(spec)


def find(spec: Spec) -> Path | None:
    """Return the release's environment, if it is ready. An image may have it built in."""
    homes = home(), Path(sys.prefix, "share/tokmend/runtimes")
    return next(
        (place / _name(spec) for place in homes if _is_ready(spec, place / _name(spec))), None
    )


def environment(
    spec: Spec, wanted: list[str], tokenizers: Version | None, try_out: Callable[[Path], None]
) -> Path:
    """Return the release's environment, and install it first if need be.

    `tokenizers` pins the release under the library, to match another machine's.
    """
    directory, locked = find(spec) or directory_of(spec), _pins(spec)
    usual = installed(directory, "tokenizers") or locked.get("tokenizers")
    if tokenizers and tokenizers not in (spec.version, usual):
        pin = ".".join(map(str, tokenizers))
        directory = home() / f"{_name(spec)}-on-{pin}"
        wanted = [*wanted, f"tokenizers=={pin}"]
    elif locked:
        wanted = ["--require-hashes", "--no-deps", "--requirement", str(lock_file(spec))]
    elif spec.wheel:
        from_index = f"{spec.backend.library}=={spec.release}"
        wanted = [spec.wheel.as_uri() if word == from_index else word for word in wanted]

    def install(partial: Path, lock: int) -> None:
        _install(partial, wanted, lock)
        if integrity.damaged_file(partial):
            # uv links files to its cache, so an edit to an environment reaches the cache too.
            _install(partial, [*wanted, "--no-cache"], lock)
        integrity.write_inventory(partial)
        if not _is_ready(spec, partial):
            raise TokmendError("uv's settings made it install another version")
        try_out(partial / PYTHON)

    return build_once(spec, directory, lambda built: _is_ready(spec, built), install)


def build_once(
    spec: Spec,
    directory: Path,
    is_ready: Callable[[Path], bool],
    install: Callable[[Path, int], None],
) -> Path:
    """Install into the directory unless it is ready. `install` gets the descriptor of its lock."""
    try:
        if not is_ready(directory):
            with _alone(directory) as lock:
                if not is_ready(directory):
                    _build(spec, directory, install, lock)
    except (OSError, TokmendError) as error:
        raise TokmendError(f"cannot install runtime {spec.typed}: {error}") from None
    return directory


def remove(directory: Path) -> None:
    try:
        with _alone(directory):
            shutil.rmtree(_partial(directory), ignore_errors=True)
            shutil.rmtree(directory.rename(_partial(directory)))
    except OSError as error:
        raise TokmendError(f"cannot remove {directory}: {error.strerror}") from None


def require_index(spec: Spec) -> None:
    """Raise at once if an install would fail for lack of a cache or of the package index.

    Left to itself, uv waits and retries for minutes.
    """
    _resolve(lock_file(spec).read_text().split()[0])


def latest_release(package: str) -> str:
    """Ask the package index for the newest release that has a wheel. Raises TokmendError."""
    pins = dict(_PIN.findall(_resolve(package, "--only-binary", ":all:", "--refresh")))
    if package not in pins:
        raise TokmendError(f"the package index names no release of {package}")
    return str(pins[package])


def _resolve(requirement: str, *flags: str) -> str:
    try:
        with _alone(home() / "index") as lock:
            arguments = ["pip", "compile", "--no-deps", "--python", sys.executable, *flags, "-"]
            return _uv(arguments, home(), lock, requirement, hurry=True)
    except OSError as error:
        raise TokmendError(f"cannot write to {home()}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise TokmendError(f"the package index gives no answer in {_INDEX_SECONDS} s") from None
    except TokmendError as error:
        raise TokmendError(f"cannot use the package index ({shorten(str(error), 200)})") from None


def announce(message: str) -> None:
    """Tell of a slow step. In Python it is a warning, which shows without any logging set-up."""
    _log.log(logging.INFO if on_command_line.get() else logging.WARNING, message)


def installed(directory: Path, package: str) -> Version | None:
    return integrity.packages_in(directory).get(package)


def _name(spec: Spec) -> str:
    return f"{spec.backend.library}-{spec.release}"


def _partial(directory: Path) -> Path:
    return directory.with_name(directory.name + _PARTIAL)


def lock_file(spec: Spec) -> Path:
    return Path(__file__).with_name("locks") / f"{_name(spec)}.txt"


@cache
def _lock_text(spec: Spec) -> str:
    return lock_file(spec).read_text() if lock_file(spec).exists() else ""


@cache
def _pins(spec: Spec) -> dict[str, Version | None]:
    return {name: parse_version(version) for name, version in _PIN.findall(_lock_text(spec))}


def _is_ready(spec: Spec, directory: Path) -> bool:
    # The link to Python breaks when the Python that made the environment is removed.
    if not os.path.isfile(directory / PYTHON):  # noqa: PTH113
        return False
    packages = integrity.packages_in(directory)
    if spec.is_default and not packages.items() <= _pins(spec).items():
        return False
    if packages.get(spec.backend.library) != spec.version:
        return False
    return not integrity.lost_package(directory, _PIN_FOR_EVERY_PLATFORM.findall(_lock_text(spec)))


@contextmanager
def _alone(directory: Path) -> Iterator[int]:
    directory.parent.mkdir(parents=True, exist_ok=True)
    with directory.with_name(f"{directory.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock.fileno()


def _build(spec: Spec, directory: Path, install: Callable[[Path, int], None], lock: int) -> None:
    if not spec.is_default:
        announce(f"Installing {spec.backend.library} {spec.release}; later runs reuse it.")
    partial = _partial(directory)
    try:
        shutil.rmtree(partial, ignore_errors=True)
        install(partial, lock)
        shutil.rmtree(directory, ignore_errors=True)
        partial.rename(directory)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _install(directory: Path, wanted: list[str], lock: int) -> None:
    """uv holds the `lock` descriptor too, so that it stays locked until uv has ended."""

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
    if not _can_write(cache_dir().with_name("uv")) and "UV_CACHE_DIR" not in passed:
        # A confined service may write to tokmend's cache folder and not to uv's beside it.
        defaults["UV_NO_CACHE"] = "1"
    return defaults | passed


def _can_write(folder: Path) -> bool:
    nearest = next(filter(os.path.lexists, (folder, *folder.absolute().parents)))
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK)  # noqa: PTH112


def _uv(
    arguments: list[str], directory: Path, lock: int, stdin: str = "", *, hurry: bool = False
) -> str:
    from uv import find_uv_bin

    # Quiet, `pip compile` would not print its answer.
    quiet = [] if stdin else ["--quiet"]
    # uv reads settings from its working directory, which must not be a repo under check.
    result = subprocess.run(
        [find_uv_bin(), *quiet, "--color", "never", *arguments],
        cwd=directory,
        env=({"UV_HTTP_RETRIES": "1"} if hurry else {}) | uv_environment(),
        input=stdin.encode(),
        timeout=_INDEX_SECONDS if hurry else None,
        capture_output=True,
        pass_fds=[lock],
        preexec_fn=end_with_parent,
        check=False,
    )
    if result.returncode:
        lines = result.stderr.decode(errors="replace").splitlines()
        said = tidy(" ".join(line for line in lines if not line.startswith("warning:")))
        raise TokmendError(said or f"uv exited with code {result.returncode}")
    return result.stdout.decode(errors="replace")


def tidy(error: str) -> str:
    """Put an installer's error on one line, without the passwords of URLs."""
    return _CREDENTIALS.sub("", " ".join(error.split()).removeprefix("error: "))[:600]
