"""Backends whose library lives in an environment of its own, and is asked through a probe."""

import inspect
import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from cachetools import LRUCache

from tokmend.core.folders import blob_id
from tokmend.core.limits import MB
from tokmend.core.loaders import Runtime
from tokmend.loaders import installer
from tokmend.loaders.answers import Encoded, Identity, LoaderError, NotApplicableError, Part
from tokmend.loaders.backend import Backend, Spec
from tokmend.loaders.backends import backend_of
from tokmend.loaders.probe import Driver, Json
from tokmend.loaders.probe_client import Files, Probe, Server
from tokmend.processes.forking import ForkServers
from tokmend.tokenizer.bundle import Bundle, view

T = TypeVar("T")

FOLDER = "folder"

_BATCH = 2000

# By what the loader saw and was asked, so that fine-tunes and repeated trials share them.
_answers = LRUCache[str, bytes](16 * MB, getsizeof=lambda answer: len(answer) + 200)


class ProbedBackend(Backend):
    driver: type[Driver]
    # How much more CPU time it needs than the built-in loader.
    cpu_factor = 1

    def requirements(self, spec: Spec) -> list[str]:
        """The arguments of `uv pip install`. Dependencies often serve downloads alone."""
        return [f"{self.library}=={spec.release}", "--no-deps"]

    def content(self, bundle: Bundle, name: str, directory: Path) -> bytes:
        """A file as the loader is to find it."""
        return bundle.content(name)

    def folder(self, bundle: Bundle) -> str:
        """The relative path under which it finds the files."""
        return FOLDER

    def options(self, folder: str, names: list[str]) -> Json:
        """The arguments of the driver."""
        return {"path": f"{folder}/{names[0]}"}

    def essence(self, bundle: Bundle, runtime: Runtime, name: str) -> str:
        """Equal for contents of a file that the loader cannot tell apart."""
        return bundle.content_id(name)

    def prepare(self, spec: Spec, like: Runtime | None = None) -> Runtime:
        def try_out(python: Path) -> None:
            server = self._server(str(python))
            with closing(ForkServers()) as own, closing(Probe(server, 1, own)) as probe:
                probe.ask("ping", {})

        wanted = self.requirements(spec)
        directory = installer.environment(spec, wanted, like.tokenizers if like else None, try_out)
        return Runtime(
            spec=spec.typed,
            library=self.library,
            version=spec.version,
            slow=self.slow,
            tokenizers=None if self.is_port else installer.installed(directory, "tokenizers"),
            python=str(directory / installer.PYTHON),
        )

    def warm_up(self, runtime: Runtime, servers: ForkServers) -> None:
        with suppress(OSError):
            servers.start(*self._server(runtime.python).launch)

    def preload(self, bundle: Bundle, runtime: Runtime) -> None:
        with suppress(NotApplicableError):
            # An edit often repeats what was tried. Only then is it worth waiting to find out.
            if not bundle.changed or _key(self.seen(bundle, runtime), "load", {}) not in _answers:
                self.probe(runtime).preload(self._files(bundle))

    @contextmanager
    def open(
        self, bundle: Bundle, runtime: Runtime, *, any_class: bool = False
    ) -> Iterator["Probed"]:
        # Only the runtimes of a check can be looked up again by their spec.
        is_listed = runtime in bundle.options.runtimes
        seen = seen_by(bundle, runtime.spec) if is_listed else self.seen(bundle, runtime)
        yield Probed(self.probe(runtime), self._files(bundle), seen)

    def seen(self, bundle: Bundle, runtime: Runtime) -> str:
        """Equal for folders that the loader cannot tell apart. Raises NotApplicableError."""
        files = [(name, self.essence(bundle, runtime, name)) for name in self.files(bundle)]
        return blob_id(ascii((self.name, runtime.python, self.folder(bundle), files)).encode())

    def probe(self, runtime: Runtime) -> Probe:
        return _warm_probe(self, self._server(runtime.python))

    def _files(self, bundle: Bundle) -> Files:
        names, folder = self.files(bundle), self.folder(bundle)

        def write(directory: Path) -> int:
            size = 0
            with bundle.unrecorded():
                for name in names:
                    path = directory / folder / name
                    path.parent.mkdir(parents=True, exist_ok=True)
                    size += path.write_bytes(self.content(bundle, name, directory))
            return size

        with bundle.unrecorded():
            key = folder, *((name, bundle.content_id(name)) for name in names)
        return Files(key, write, self.options(folder, names))

    def _server(self, python: str) -> Server:
        return Server(self.library, python, self._source)

    @cached_property
    def _source(self) -> str:
        return inspect.getsource(self.driver)


@view
def seen_by(bundle: Bundle, spec: str) -> str:
    runtime = next(each for each in bundle.options.runtimes if each.spec == spec)
    backend = backend_of(runtime)
    assert isinstance(backend, ProbedBackend)
    try:
        return backend.seen(bundle, runtime)
    except NotApplicableError:
        return ""


@cache
def _warm_probe(backend: ProbedBackend, server: Server) -> Probe:
    return Probe(server, backend.cpu_factor)


class Probed:
    """A tokenizer in a probe. A failure that its files cause raises LoaderError."""

    def __init__(self, probe: Probe, files: Files, seen: str) -> None:
        self._probe, self._files, self._seen = probe, files, seen
        self.identity = self.ask("load", Identity)

    def encode(self, texts: Sequence[str], *parts: Part) -> list[Encoded]:
        batches = (texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH))
        answers = (self.ask("encode", list[Encoded], texts=each, parts=parts) for each in batches)
        return [encoded for answer in answers for encoded in answer]

    def traits(self) -> dict[str, str]:
        # A chat template that never ends is no failure to load.
        with suppress(LoaderError):
            return self.ask("traits", dict[str, str])
        return {}

    def ask(self, operation: str, answer: type[T], **arguments: Any) -> T:
        key = _key(self._seen, operation, arguments)
        if (frame := _answers.get(key)) is None:
            frame = self._probe.ask_about(self._files, operation, arguments)
            with suppress(ValueError):  # It is larger than the whole cache.
                _answers[key] = frame
        return unwrap(frame, answer)


def _key(seen: str, operation: str, arguments: Json) -> str:
    return blob_id(json.dumps([seen, operation, arguments]).encode())


class _Answer(msgspec.Struct):
    result: msgspec.Raw = msgspec.Raw(b"null")
    failure: Json | None = None


def unwrap(frame: bytes, answer: type[T]) -> T:
    """The result in a probe's answer. Raises LoaderError."""
    reply = msgspec.json.decode(frame, type=_Answer)
    if reply.failure:
        raise LoaderError(**reply.failure)
    return msgspec.json.decode(reply.result, type=answer)
