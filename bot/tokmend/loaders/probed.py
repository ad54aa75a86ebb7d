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
from msgspec.structs import replace

from tokmend.core.folders import blob_id
from tokmend.core.limits import MB
from tokmend.core.loaders import Runtime, Version
from tokmend.loaders import installer
from tokmend.loaders.answers import (
    Encoded,
    Identity,
    Loader,
    LoaderError,
    NotApplicableError,
    Part,
    Usage,
)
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
# Where the latest copies of a content were laid out.
_copies = LRUCache[str, tuple[Path, ...]](64)


class ProbedBackend(Backend):
    driver: type[Driver]
    # How much more CPU time it needs than the built-in loader.
    cpu_factor = 1

    def requirements(self, spec: Spec) -> list[str]:
        """Return the arguments of `uv pip install`. Dependencies often serve downloads alone."""
        return [f"{self.library}=={spec.release}", "--no-deps"]

    def content(self, bundle: Bundle, name: str, directory: Path) -> bytes:
        """Return a file as the loader is to find it."""
        return bundle.content(name)

    def folder(self, bundle: Bundle) -> str:
        """Return the relative path under which the loader finds the files."""
        return FOLDER

    def options(self, bundle: Bundle, runtime: Runtime, names: list[str]) -> Json:
        """Return the arguments of the driver."""
        return {"path": f"{self.folder(bundle)}/{names[0]}"}

    def file_digest(self, bundle: Bundle, runtime: Runtime, name: str) -> str:
        """Return a digest that is equal for contents that the loader cannot tell apart."""
        return bundle.content_id(name)

    def tokenizers_release(self, environment: Path) -> Version | None:
        """Return the release of tokenizers that does the library's work, if any does."""
        return installer.installed(environment, "tokenizers")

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
            tokenizers=self.tokenizers_release(directory),
            python=str(directory / installer.PYTHON),
        )

    def warm_up(self, runtime: Runtime, servers: ForkServers) -> None:
        with suppress(OSError):
            servers.start(*self._server(runtime.python, runtime.addons).launch)

    def preload(self, bundle: Bundle, runtime: Runtime) -> None:
        with suppress(NotApplicableError):
            # An edit often repeats what was tried. Only then is it worth waiting to find out.
            if not bundle.changed or _key(self._seen(bundle, runtime), "load", {}) not in _answers:
                self.probe(runtime).preload(self._files(bundle, runtime))

    @contextmanager
    def open(self, bundle: Bundle, runtime: Runtime) -> Iterator[Loader]:
        yield self.load(bundle, runtime)

    def load(self, bundle: Bundle, runtime: Runtime) -> "Probed":
        files = self._files(bundle, runtime)
        return Probed(self.probe(runtime), files, self._seen(bundle, runtime))

    def _seen(self, bundle: Bundle, runtime: Runtime) -> str:
        """Return a digest that is equal whenever the loader would give the same answers."""
        names = self.files(bundle, runtime)
        # A view lets fine-tunes share results, but can name only the runtimes of the run.
        for listed in bundle.options.runtimes:
            is_same = (listed.library, listed.python) == (runtime.library, runtime.python)
            if is_same and self.files(bundle, listed) == names:
                files = _viewed_files(bundle, listed.spec)
                break
        else:
            files = self.files_digest(bundle, runtime)
        options = self.options(bundle, runtime, names)
        return blob_id(ascii((runtime.python, runtime.addons, options, files)).encode())

    def files_digest(self, bundle: Bundle, runtime: Runtime) -> str:
        names = self.files(bundle, runtime)
        digests = [(name, self.file_digest(bundle, runtime, name)) for name in names]
        return blob_id(ascii((self.library, runtime.python, self.folder(bundle), digests)).encode())

    def probe(self, runtime: Runtime) -> Probe:
        return _warm_probe(self._server(runtime.python, runtime.addons), self.cpu_factor)

    def _files(self, bundle: Bundle, runtime: Runtime) -> Files:
        names, folder = self.files(bundle, runtime), self.folder(bundle)
        options = self.options(bundle, runtime, names)

        def write(directory: Path) -> int:
            size = 0
            with bundle.unrecorded():
                for name in names:
                    path = directory / folder / name
                    path.parent.mkdir(parents=True, exist_ok=True)
                    content = self.content(bundle, name, directory)
                    is_unchanged = content is bundle.content(name)
                    _copy(content, bundle.content_id(name) if is_unchanged else None, path)
                    size += len(content)
            return size

        with bundle.unrecorded():
            key = repr(options), *((name, bundle.content_id(name)) for name in names)
        return Files(key, write, options)

    def _server(self, python: str, addons: tuple[str, ...] = ()) -> Server:
        return Server(self.library, python, self._source, addons)

    @cached_property
    def _source(self) -> str:
        return inspect.getsource(self.driver)


@view
def _viewed_files(bundle: Bundle, spec: str) -> str:
    runtime = next(listed for listed in bundle.options.runtimes if listed.spec == spec)
    backend = backend_of(runtime)
    assert isinstance(backend, ProbedBackend)
    try:
        return backend.files_digest(bundle, runtime)
    except NotApplicableError:
        return ""


def _copy(content: bytes, content_id: str | None, path: Path) -> None:
    """Write a file for a probe, or link to a copy that another probe still has."""
    for earlier in _copies.get(content_id, ()) if content_id else ():
        with suppress(OSError):
            path.hardlink_to(earlier)
            break
    else:
        path.write_bytes(content)
    if content_id:
        _copies[content_id] = (path, *_copies.get(content_id, ())[:3])


def with_packages_of(runtime: Runtime, addon: Runtime) -> Runtime:
    """Return a runtime that can also import what is installed in another one's environment."""
    packages = Path(addon.python).parents[1].glob("lib/*/site-packages")
    return replace(runtime, addons=(*runtime.addons, *map(str, packages)))


@cache
def _warm_probe(server: Server, cpu_factor: int) -> Probe:
    return Probe(server, cpu_factor)


class Probed(Loader):
    """A tokenizer in a probe. A failure that its files cause raises LoaderError."""

    def __init__(self, probe: Probe, files: Files, seen: str) -> None:
        self._probe, self._files, self._seen = probe, files, seen
        self.identity = self.ask("load", Identity)

    def encode(self, texts: Sequence[str], *parts: Part) -> list[Encoded]:
        batches = (texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH))
        answers = (self.ask("encode", list[Encoded], texts=batch, parts=parts) for batch in batches)
        return [encoded for answer in answers for encoded in answer]

    def traits(self) -> dict[str, str]:
        # A chat template that never ends is no failure to load.
        with suppress(LoaderError):
            return self.ask("traits", dict[str, str])
        return {}

    def usage(self, **settings: Any) -> Usage | None:
        with suppress(LoaderError, msgspec.ValidationError):
            return self.ask("usage", Usage, settings=settings)
        return None

    def export(self) -> str:
        return self.ask("export", str)

    def require_servable(self) -> None:
        self.ask("serve", type(None))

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
    """Return the result in a probe's answer. Raises LoaderError."""
    reply = msgspec.json.decode(frame, type=_Answer)
    if reply.failure:
        raise LoaderError(**reply.failure)
    return msgspec.json.decode(reply.result, type=answer)
