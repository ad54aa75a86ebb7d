"""From what a user typed to runtimes that are ready on this machine."""

import logging
import os
import re
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from cachetools import TTLCache
from msgspec import Struct, structs

from tokmend.core.arguments import option
from tokmend.core.errors import TokmendError
from tokmend.core.limits import MB
from tokmend.core.loaders import Runtime, parse_version
from tokmend.core.text import listed
from tokmend.loaders import installer, integrity
from tokmend.loaders.backend import Spec
from tokmend.loaders.specs import DEFAULT, DEFAULT_MEGABYTES, NAMED_SETS, parse_spec, parse_specs

_log = logging.getLogger(__name__)

# Why an install has just failed, by its settings, so that it is tried and reported once.
_failures = TTLCache[Hashable, str](16, ttl=600)


class RuntimeInfo(Struct, frozen=True):
    spec: str
    # It runs unless `runtimes` says otherwise.
    default: bool
    installed: bool
    megabytes: int | None = None
    path: str | None = None


class ChosenRuntimes(NamedTuple):
    ready: tuple[Runtime, ...]
    # The specs of the default runtimes that could not be installed, and why.
    absent: tuple[str, ...] = ()
    reason: str = ""


def choose_runtimes(
    typed: Sequence[str] | None, worth_installing: Callable[[], bool]
) -> ChosenRuntimes:
    """Prepare the runtimes that were typed, or for None the default ones.

    A spec that was asked for and cannot be had raises TokmendError.
    """
    integrity.require_own_libraries()
    if typed is None and (preset := os.environ.get("TOKMEND_RUNTIMES", "").strip()):
        typed = [preset]
    if typed is not None:
        return ChosenRuntimes(prepare_runtimes(typed))
    specs = [replace(spec, is_default=True) for spec in parse_specs([DEFAULT])]
    absent, reason = [spec for spec in specs if not installer.find(spec)], ""
    if absent and worth_installing():
        reason = _try_to_install(absent)
        absent = [spec for spec in absent if not installer.find(spec)]
    ready = tuple(spec.backend.prepare(spec) for spec in specs if spec not in absent)
    return ChosenRuntimes(ready, tuple(spec.typed for spec in absent), reason if absent else "")


def _try_to_install(specs: list[Spec]) -> str:
    """Return why it failed, or an empty text."""
    settings = installer.home(), frozenset(installer.uv_environment().items())
    if settings in _failures:
        return _failures[settings]
    size = sum(DEFAULT_MEGABYTES[spec.typed] for spec in specs)
    try:
        installer.require_index(specs[0])
        installer.announce(
            f"Installing {listed([spec.typed for spec in specs])} (about {size} MB, once); "
            f"{option('runtimes', 'none')} skips this."
        )
        for spec in specs:
            spec.backend.prepare(spec)
    except TokmendError as error:
        _failures[settings] = str(error)
        warn_of_absent([spec.typed for spec in specs if not installer.find(spec)], str(error))
        return str(error)
    return ""


def warn_of_absent(specs: Sequence[str], reason: str) -> None:
    name = specs[0] if len(specs) == 1 else specs[0].partition("=")[0]
    advice = f"{option('runtimes', 'none')} asks for the static rules alone"
    _log.warning("%s was not run: %s; %s.", name, reason, advice)


def prepare_runtimes(specs: Iterable[str]) -> tuple[Runtime, ...]:
    """Install what is not yet installed. Raises TokmendError if any spec cannot be had."""
    return tuple(spec.backend.prepare(spec) for spec in parse_specs(specs))


def built_in(library: str) -> Runtime:
    """tokmend's own tokenizers or sentencepiece, as a runtime that needs no install."""
    version = parse_version(metadata.version(library)) or ()
    return Runtime(
        spec=f"built-in {library}",
        library=library,
        version=version,
        tokenizers=version if library == "tokenizers" else None,
        python=sys.executable,
    )


def prepare_like(runtime: Runtime, *, is_default: bool = False) -> Runtime:
    """Prepare the same releases as another machine did."""
    spec = replace(parse_spec(runtime.spec), is_default=is_default)
    if spec.version != runtime.version:
        spec = replace(spec, release=".".join(map(str, runtime.version)))
    if is_default and not installer.find(spec):
        installer.require_index(spec)
    return spec.backend.prepare(spec, like=runtime)


def describe_all() -> list[RuntimeInfo]:
    defaults = [replace(spec, is_default=True) for spec in parse_specs([DEFAULT])]
    found = {spec.typed: installer.find(spec) for spec in defaults}
    others = [
        _describe(_spec_of(path), path)
        for path in installer.directories()
        if path not in found.values() and not integrity.lost_package(path)
    ]
    return [*(_describe(spec, path, default=True) for spec, path in found.items()), *others]


def install(typed: Iterable[str]) -> list[RuntimeInfo]:
    specs = parse_specs(typed)
    defaults = {(spec.backend, spec.release) for spec in parse_specs([DEFAULT])}
    described = []
    for spec in specs:
        is_default = (spec.backend, spec.release) in defaults
        spec = replace(spec, is_default=is_default)
        if (found := installer.find(spec)) and (damage := integrity.damaged_file(found)):
            integrity.note_damage(found, damage)
        if is_default and not installer.find(spec):
            installer.announce(f"Installing {spec.typed}; later runs reuse it.")
        runtime = spec.backend.prepare(spec)
        path = installer.find(spec) or Path(runtime.python)
        described.append(_describe(spec.typed, path, default=is_default))
    return described


def remove(typed: Iterable[str] | None) -> list[RuntimeInfo]:
    """Remove the environments of these specs, or for None every one."""
    wanted = {f"{spec.backend.library}=={spec.release}" for spec in parse_specs(typed or ())}
    removed = []
    for directory in installer.directories():
        spec = _spec_of(directory)
        if typed is None or spec in wanted:
            described = _describe(spec, directory, default=spec in NAMED_SETS[DEFAULT])
            installer.remove(directory)
            removed.append(structs.replace(described, installed=False))
    return removed


def _spec_of(directory: Path) -> str:
    return re.sub(r"-(\d[^-]*).*", r"==\1", directory.name, count=1)


def _describe(spec: str, path: Path | None, *, default: bool = False) -> RuntimeInfo:
    if path is None:
        return RuntimeInfo(spec, default, installed=False)
    size = sum(file.lstat().st_size for file in (path, *path.rglob("*")))
    return RuntimeInfo(spec, default, True, round(size / MB), str(path))
