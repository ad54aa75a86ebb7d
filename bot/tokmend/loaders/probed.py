"""Backends whose library lives in an environment of its own, and is asked through a probe."""

import inspect
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tokmend.core.findings import Status
from tokmend.core.limits import MB, Limits
from tokmend.core.loaders import Runtime
from tokmend.core.snapshots import NotCheckedError
from tokmend.loaders import installer
from tokmend.loaders.answers import Encoded, Identity, LoaderError, Part
from tokmend.loaders.backend import Backend, Spec
from tokmend.loaders.probe import Driver, Json
from tokmend.processes.child import ChildProcess, ProcessLostError
from tokmend.tokenizer.bundle import Bundle

T = TypeVar("T")

FOLDER = "folder"

# Makes tokmend importable, and nothing else that is installed beside it.
_BOOT = (
    "import sys, types; sys.modules['tokmend'] = package = types.ModuleType('tokmend'); "
    "package.__path__ = sys.argv[1:2]; import tokmend.loaders.probe as probe; probe.main()"
)
_ENVIRONMENT = {
    # Otherwise huggingface_hub finds the user's stored token and cached repos.
    "HF_HOME": os.devnull,
    "HF_TOKEN_PATH": os.devnull,
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TRANSFORMERS_OFFLINE": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "PYTHONUTF8": "1",
}
# A process keeps much of the memory that a large file took, so it is replaced afterwards.
_LARGE_INPUT = 48 * MB
_BATCH = 2000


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

    def options(self, names: list[str]) -> Json:
        """The arguments of the driver."""
        return {"path": f"{FOLDER}/{names[0]}"}

    def prepare(self, spec: Spec, like: Runtime | None = None) -> Runtime:
        def try_out(python: Path) -> None:
            with closing(_Probe(str(python), self)) as probe:
                probe.warm_up()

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

    @contextmanager
    def open(
        self, bundle: Bundle, runtime: Runtime, *, any_class: bool = False
    ) -> Iterator["Probed"]:
        with self.laid_out(bundle, runtime, self.files(bundle)) as loader:
            loader.load()
            yield loader

    @contextmanager
    def laid_out(self, bundle: Bundle, runtime: Runtime, names: list[str]) -> Iterator["Probed"]:
        """Write copies, since the files may be cache blobs or edits in memory."""
        try:
            with tempfile.TemporaryDirectory(prefix="tokmend-") as directory:
                size = 0
                for name in names:
                    path = Path(directory, FOLDER, name)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    size += path.write_bytes(self.content(bundle, name, Path(directory)))
                where = {"directory": directory, "options": self.options(names)}
                with closing(Probed(_warm_probe(runtime.python, self), where, size)) as loader:
                    yield loader
        except OSError as error:
            reason = f"cannot lay the files out for {runtime.spec}: {error.strerror}"
            raise NotCheckedError(Status.ERROR, reason) from None


class Probed:
    """Files that are laid out for a probe. A failure that they cause raises LoaderError."""

    def __init__(self, probe: "_Probe", where: Json, size: int) -> None:
        self._probe, self._where, self._size = probe, where, size
        self.identity = Identity()

    def load(self) -> None:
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
        return self._probe.ask(operation, self._where | arguments, answer, self._size)

    def close(self) -> None:
        if self._size > _LARGE_INPUT:
            self._probe.stop()
        elif self.identity.name:
            with suppress(LoaderError):
                self.ask("unload", type(None))


class _Answer(msgspec.Struct):
    result: msgspec.Raw = msgspec.Raw(b"null")
    failure: Json | None = None


class _Probe(ChildProcess):
    def __init__(self, python: str, backend: ProbedBackend) -> None:
        super().__init__(
            [python, "-P", "-s", "-c", _BOOT, str(Path(__file__).parents[1])], _ENVIRONMENT
        )
        self._python, self._backend = python, backend
        self._started: object = None

    def warm_up(self) -> None:
        """Import the library, unless it is warm. A failure here is never the files' fault."""
        driver = self._backend.driver
        try:
            if (process := self.start()) is not self._started:
                source = {"source": inspect.getsource(driver), "name": driver.__name__}
                self._call("start", source, type(None), size=0)
                self._started = process
        except (OSError, LoaderError, ProcessLostError) as error:
            self.stop()
            reason = f"{self._backend.library} does not start under {self._python}: {error}"
            raise NotCheckedError(Status.ERROR, reason) from None

    def ask(self, operation: str, arguments: Json, answer: type[T], size: int) -> T:
        """`size` is that of the tokenizer's files; the limits grow with it."""
        self.warm_up()
        try:
            return self._call(operation, arguments, answer, size)
        except ProcessLostError as loss:
            if loss.own_fault:
                raise LoaderError(str(loss)) from None
            reason = f"the probe of {self._backend.library} {loss}"
            raise NotCheckedError(Status.ERROR, reason) from None

    def _call(self, operation: str, arguments: Json, answer: type[T], size: int) -> T:
        limits = Limits.for_input(size + 100 * sum(map(len, arguments.get("texts", ()))))
        allowance = limits.cpu_seconds * self._backend.cpu_factor, limits.memory_bytes
        request = json.dumps([operation, arguments, *allowance]).encode()
        reply = msgspec.json.decode(self.request(request, limits.wall_seconds), type=_Answer)
        if reply.failure:
            raise LoaderError(**reply.failure)
        return msgspec.json.decode(reply.result, type=answer)


_warm_probe = cache(_Probe)
