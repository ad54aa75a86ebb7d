"""From what a user typed to runtimes that are ready on this machine."""

import sys
from collections.abc import Iterable
from importlib import metadata

from tokmend.core.loaders import Runtime, parse_version
from tokmend.loaders.backend import Spec
from tokmend.loaders.backends import all_backends
from tokmend.loaders.specs import parse_spec, parse_specs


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
        tokenizers=None if all_backends()[library].is_port else version,
        python=sys.executable,
    )


def prepare_like(runtime: Runtime) -> Runtime:
    """The same releases as another machine prepared."""
    spec = parse_spec(runtime.spec)
    if spec.version != runtime.version:
        spec = Spec(spec.typed, spec.backend, ".".join(map(str, runtime.version)))
    return spec.backend.prepare(spec, like=runtime)
