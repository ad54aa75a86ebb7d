"""Runtimes that are installed only when a folder turns out to need them.

A worker has no network, so it cannot install. It interrupts its job with `RuntimeNeeded`, and its
pool installs the runtime and starts the job again.
"""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.folders import TOKENIZER, Folder
from tokmend.core.loaders import TRANSFORMERS, Runtime
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError
from tokmend.loaders import installer
from tokmend.loaders.answers import NotApplicableError
from tokmend.loaders.backends import all_backends, backend_of
from tokmend.loaders.specs import parse_spec
from tokmend.processes.guard import Interruption
from tokmend.tokenizer.bundle import Bundle, view
from tokmend.tokenizer.formats import main_format

Request = TypeVar("Request")

# By spec: the runtime, or why it could not be installed.
Installed = Mapping[str, Runtime | str]

_PROCESS = uuid.uuid4().hex
# None outside a worker, where nothing stands in the way of installing.
_provided: Installed | None = None


class RuntimeNeeded(Interruption):
    """The job cannot go on until the spec that is its message has been installed."""


@contextmanager
def provided(installed: Installed) -> Iterator[None]:
    """Give a worker's job the runtimes that its pool has installed so far."""
    global _provided
    _provided = installed
    try:
        yield
    finally:
        _provided = None


def install(typed: str) -> Runtime | str:
    """Find or install a runtime. Returns the reason if that fails."""
    spec = parse_spec(typed)
    try:
        if installer.lock_file(spec).exists() and not installer.find(spec):
            installer.require_index(spec)
        return spec.backend.prepare(spec)
    except TokmendError as error:
        return str(error)


def runtime_on_demand(bundle: Bundle, typed: str) -> Runtime:
    """Return a runtime, installed now if need be. Raises NotApplicableError if it cannot be."""
    if _provided is not None and typed not in _provided:
        raise RuntimeNeeded(typed)
    found = install(typed) if _provided is None else _provided[typed]
    if isinstance(found, str):
        _this_process(bundle, "")
        raise NotApplicableError(f"{typed} could not be installed: {found}", matters=True)
    return found


@view
def _this_process(bundle: Bundle, unused: str) -> str:
    """No later run reuses a result that has read this, so the install is tried again."""
    return _PROCESS


def with_needed_runtimes(folder: Folder, request: Request) -> Request:
    """Add the loaders that this folder needs to a job's request, if that runs transformers."""
    options = getattr(request, "options", None)
    if not (isinstance(request, Struct) and isinstance(options, LintOptions)):
        return request
    return replace(request, options=options_for(Bundle(folder), options))


def options_for(bundle: Bundle, options: LintOptions) -> LintOptions:
    if not any(map(TRANSFORMERS.covers, options.runtimes)):
        return options
    runtimes, absent = list(options.runtimes), list(options.absent_runtimes)
    for backend in all_backends().values():
        if not backend.is_needed_by(bundle):
            continue
        named = next((runtime for runtime in runtimes if backend_of(runtime) is backend), None)
        try:
            own = named or runtime_on_demand(bundle, backend.name)
        except NotApplicableError as error:
            if main_format(bundle).library == backend.library:
                # No other loader can stand in for it, so the folder must not pass.
                raise NotCheckedError(Status.ERROR, str(error)) from None
            absent.append(backend.name)
            options = replace(options, absent_reason=str(error))
            continue
        # With the library at hand, transformers may pass over a tokenizer.json that needs checking.
        if not bundle.has(TOKENIZER):
            runtimes = [backend.extend(other, own) for other in runtimes]
        runtimes = list(dict.fromkeys([*runtimes, own]))
    return replace(options, runtimes=tuple(runtimes), absent_runtimes=tuple(absent))


def missing_library(bundle: Bundle) -> str | None:
    """Say why a library that one of the folder's files needs did not run, if it did not."""
    options = bundle.options
    backends = all_backends().values()
    absent = (backend for backend in backends if backend.name in options.absent_runtimes)
    return (
        options.absent_reason if any(backend.is_needed_by(bundle) for backend in absent) else None
    )
