"""Open a tokenizer's files in a real loader, and ask it questions."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from glob import escape
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from tokmend.core import folders
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.limits import MB
from tokmend.core.loaders import Library, Runtime
from tokmend.core.snapshots import NotCheckedError
from tokmend.loaders.answers import Encoded, Part
from tokmend.loaders.environments import interpreter
from tokmend.loaders.layout import (
    FOLDER,
    REMOTE_CODE,
    NotApplicableError,
    files_for,
    is_sentencepiece_model,
    lay_out,
)
from tokmend.loaders.probe_process import ProbeError, ProbeProcess
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats.wrong_formats import wrong_format

T = TypeVar("T")

# A process keeps much of the memory that a large file took, so it is replaced afterwards.
_LARGE_INPUT = 48 * MB
_BATCH = 2000
_NO_SLOW_CLASS = "the tokenizer has no slow class"


class _Identity(Struct, frozen=True):
    name: str = ""
    fast: bool = False
    unknown_id: int | None = None


class Probed:
    """Files that are laid out for one runtime. A failure that they cause raises ProbeError."""

    def __init__(self, bundle: Bundle, runtime: Runtime, names: list[str], directory: Path) -> None:
        self.runtime = runtime
        self.identity = _Identity()
        self._probe = _probe_for(runtime)
        self._size = lay_out(bundle, names, directory)
        # With nothing to name a class, people open the file with the generic one.
        unnamed = {folders.TOKENIZER_CONFIG, folders.MODEL_CONFIG}.isdisjoint(names)
        self._where = {
            "directory": str(directory),
            "path": FOLDER if runtime.library == "transformers" else f"{FOLDER}/{names[0]}",
            "slow": runtime.slow,
            "generic": unnamed and folders.TOKENIZER in names,
        }

    def encode(self, texts: Sequence[str], *parts: Part) -> list[Encoded]:
        batches = (texts[start : start + _BATCH] for start in range(0, len(texts), _BATCH))
        answers = (self.ask("encode", list[Encoded], texts=each, parts=parts) for each in batches)
        return [encoded for answer in answers for encoded in answer]

    def traits(self) -> dict[str, str]:
        # A chat template that never ends is no failure to load.
        with suppress(ProbeError):
            return self.ask("traits", dict[str, str])
        return {}

    def ask(self, operation: str, answer: type[T], **arguments: Any) -> T:
        return self._probe.ask({"op": operation, **self._where, **arguments}, answer, self._size)

    def release(self) -> None:
        if self._size > _LARGE_INPUT:
            self._probe.stop()
        elif self.identity.name:
            with suppress(ProbeError):
                self.ask("unload", type(None))


@contextmanager
def open_loader(bundle: Bundle, runtime: Runtime, *, any_class: bool = False) -> Iterator[Probed]:
    """Raises NotApplicableError, ProbeError if loading fails, or NotCheckedError.

    With `any_class`, a slow runtime takes the fast class that transformers gives for lack of one.
    """
    with _laid_out(bundle, runtime, files_for(bundle, runtime)) as loader:
        try:
            loader.identity = loader.ask("load", _Identity)
        except ProbeError as error:
            raise _excuse(bundle, runtime, error) or error from None
        if runtime.slow and loader.identity.fast and not any_class:
            raise NotApplicableError(_NO_SLOW_CLASS)
        yield loader


def accepts_config(bundle: Bundle, runtime: Runtime) -> bool:
    """Whether a transformers takes config.json as a valid config of a model that it knows."""
    with _laid_out(bundle, runtime, [folders.MODEL_CONFIG]) as loader:
        try:
            loader.ask("read_config", type(None))
        except ProbeError:
            return False
    return True


@contextmanager
def _laid_out(bundle: Bundle, runtime: Runtime, names: list[str]) -> Iterator[Probed]:
    try:
        with tempfile.TemporaryDirectory(prefix="tokmend-") as directory:
            loader = Probed(bundle, runtime, names, Path(directory))
            try:
                yield loader
            finally:
                loader.release()
    except OSError as error:
        reason = f"cannot lay the files out for {runtime.spec}: {error.strerror}"
        raise NotCheckedError(Status.ERROR, reason) from None


def _excuse(bundle: Bundle, runtime: Runtime, error: ProbeError) -> NotApplicableError | None:
    """Why a failure to load says nothing against the repo, if it does not."""
    if runtime.library != "transformers":
        return None
    if runtime.slow and error.chosen.endswith("Fast"):
        return NotApplicableError(_NO_SLOW_CLASS)
    if "trust_remote_code" in str(error):
        return NotApplicableError(REMOTE_CODE, matters=True)
    if error.kind in ("ImportError", "ModuleNotFoundError", "ForbiddenError"):
        return NotApplicableError(f"it needs more than a runtime has ({error})", matters=True)
    for key, name in error.wanted.items():
        if (runtime.slow or not bundle.has(folders.TOKENIZER)) and _is_tiktoken(bundle, name):
            return NotApplicableError(f"{name} needs tiktoken", matters=not runtime.slow)
        if key != "normalizer_file" and bundle.has_other(escape(name)):
            return NotApplicableError(f"it needs {name}, which tokmend does not read", matters=True)
        if runtime.slow and key in ("vocab_file", "merges_file") and not bundle.has(name):
            return NotApplicableError(f"there is no {name} for the slow class")
    return None


def _is_tiktoken(bundle: Bundle, name: str) -> bool:
    if not (folders.is_sentencepiece(name) and bundle.has(name) and bundle.content(name)):
        return False
    return not (is_sentencepiece_model(bundle, name) or wrong_format(bundle, name))


def _probe_for(runtime: Runtime) -> ProbeProcess:
    try:
        return _warm_probe(interpreter(runtime), runtime.library)
    except TokmendError as error:
        raise NotCheckedError(Status.ERROR, str(error)) from None


@cache
def _warm_probe(python: str, library: Library) -> ProbeProcess:
    return ProbeProcess(python, library)
