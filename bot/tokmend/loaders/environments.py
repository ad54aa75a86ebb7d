"""One lasting environment for each release of a loader.

An environment is built under another name, started once and then renamed. So one that exists is
whole, however an earlier attempt ended.
"""

import fcntl
import logging
import shutil
import sys
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from importlib import metadata
from pathlib import Path

from tokmend.core.errors import TokmendError
from tokmend.core.loaders import Library, Runtime, Version, parse_version
from tokmend.core.paths import cache_dir
from tokmend.loaders.installer import install
from tokmend.loaders.probe_process import ProbeProcess
from tokmend.loaders.specs import Spec, parse_spec, parse_specs

_PYTHON = "bin/python"


def prepare_runtimes(specs: Iterable[str]) -> tuple[Runtime, ...]:
    """Install what is not yet installed. Raises TokmendError if any spec cannot be had."""
    return tuple(map(_prepare, parse_specs(specs)))


def built_in(library: Library) -> Runtime:
    """tokmend's own tokenizers or sentencepiece, as a runtime that needs no install."""
    version = parse_version(metadata.version(library)) or ()
    return Runtime(
        spec=f"built-in {library}",
        library=library,
        version=version,
        tokenizers=version if library == "tokenizers" else None,
        python=sys.executable,
    )


def interpreter(runtime: Runtime) -> str:
    """The runtime's Python on this machine, which may not be the one that prepared it."""
    if Path(runtime.python).is_file():
        return runtime.python
    spec = parse_spec(runtime.spec)
    if spec.version != runtime.version:
        spec = replace(spec, release=".".join(map(str, runtime.version)))
    return str(_environment(spec, runtime.tokenizers) / _PYTHON)


def _prepare(spec: Spec) -> Runtime:
    directory = _environment(spec)
    return Runtime(
        spec=spec.typed,
        library=spec.library,
        version=spec.version,
        slow=spec.slow,
        tokenizers=None if spec.slow else _installed(directory, "tokenizers"),
        python=str(directory / _PYTHON),
    )


def _environment(spec: Spec, tokenizers: Version | None = None) -> Path:
    """`tokenizers` pins the release under a transformers, to match another machine's."""
    name = f"{spec.library}-{spec.release}"
    if tokenizers and spec.library == "transformers":
        name += f"-on-{'.'.join(map(str, tokenizers))}"
    directory = cache_dir().absolute() / "runtimes" / name
    try:
        if not _is_ready(spec, directory):
            directory.parent.mkdir(parents=True, exist_ok=True)
            with directory.with_name(f"{name}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not _is_ready(spec, directory):
                    _build(spec, directory, tokenizers, lock.fileno())
    except (OSError, TokmendError) as error:
        raise TokmendError(f"cannot install runtime {spec.typed}: {error}") from None
    return directory


def _is_ready(spec: Spec, directory: Path) -> bool:
    # The link to Python breaks when the Python that made the environment is removed.
    return (directory / _PYTHON).is_file() and _installed(directory, spec.library) == spec.version


def _build(spec: Spec, directory: Path, tokenizers: Version | None, lock: int) -> None:
    logging.getLogger(__name__).info(
        "Installing %s %s; later runs reuse it.", spec.library, spec.release
    )
    partial = directory.with_name(f"{directory.name}.partial")
    try:
        for leftover in (partial, directory):
            shutil.rmtree(leftover, ignore_errors=True)
        install(spec, partial, tokenizers, lock)
        if not _is_ready(spec, partial):
            raise TokmendError("uv's settings made it install another version")
        with closing(ProbeProcess(str(partial / _PYTHON), spec.library)) as probe:
            probe.start()
        partial.rename(directory)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _installed(directory: Path, package: str) -> Version | None:
    records = directory.glob(f"lib/*/site-packages/{package}-*.dist-info")
    return next((parse_version(each.name.removeprefix(f"{package}-")) for each in records), None)
