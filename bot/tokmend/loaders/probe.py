"""The probe: runs one real loader in its own environment, and answers questions about it as JSON.

That environment has none of tokmend's dependencies, so this module and its imports use the
standard library alone.
"""

import gc
import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tokmend.processes.forking import serve_forks
from tokmend.processes.serving import allow_cpu, allow_memory, serve

Json = dict[str, Any]
Traits = dict[str, Callable[[], Any]]

# The variable that holds the source of the driver.
DRIVER = "TOKMEND_DRIVER"
# The variable that lists further folders of packages.
ADDONS = "TOKMEND_ADDONS"
PAIR_TEXTS = ("a b", "c")
BATCH_TEXTS = ("a", "The quick brown fox", "a b " * 400)
_CHAT = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi there"}]
# The variables of the chats that are among a loader's traits.
TRAIT_CHATS: dict[str, Json] = {
    "a chat": {"messages": _CHAT, "add_generation_prompt": False},
    "a prompt": {"messages": _CHAT[:1], "add_generation_prompt": True},
}
LONGER_CHAT = [*_CHAT, {"role": "user", "content": "Thanks"}]
MODEL_INPUTS = "model inputs"
PAIR, BARE_PAIR = "a pair of texts", "a bare pair of texts"

_FORBIDDEN = {"socket.connect", "socket.getaddrinfo", "socket.sendto", "pickle.find_class"}


class ForbiddenError(Exception):
    """A loader reached for the network, or for a pickle."""


class ServerError(Exception):
    """A call that a server makes has failed."""


class Driver:
    """Makes the calls to one library. A backend subclasses it, and `__init__` loads the files.

    The subclass's source is sent to the probe. So it imports what it needs inside its methods,
    and may otherwise use only the names of this module.
    """

    native: Any
    encode: Callable[[str, bool], Any]
    decode: Callable[[list[int], bool], Any]
    token: Callable[[int], Any]
    spans: Callable[[str], Any]
    traits: Callable[[], Traits]

    @staticmethod
    def start() -> None:
        """Import the library."""

    @staticmethod
    def explain(error: BaseException) -> Json:
        """Return what the backend wants to know of a failure, besides its message."""
        return {}

    def server_calls(self) -> Traits:
        """Return the calls that servers make on this loader before they take requests."""
        return {}

    def export(self) -> str:
        """Return the tokenizer.json of what it has built, if it has one."""
        return ""

    def usage(self, **settings: Any) -> Json | None:
        """Return the fields of `Usage`, if the library has such things."""
        return None

    def identity(self) -> Json:
        """Return the fields of `Identity`, other than the name."""
        return {}


def without_dropout(native: Any) -> bool:
    """Switch dropout off. Returns whether it was on."""
    if was_on := bool(getattr(native.model, "dropout", None)):
        native.model.dropout = None
    return was_on


class _Probe:
    """Each public method answers the requests that name it."""

    def __init__(self, driver: Any) -> None:
        self._driver = driver
        self._loaded: dict[str, Driver] = {}

    def ping(self) -> None:
        pass

    def preload(self, directory: str, options: Json) -> None:
        self._loader(directory, options)

    def load(self, directory: str, options: Json) -> Json:
        loader = self._loader(directory, options)
        return {"name": type(loader.native).__name__} | loader.identity()

    def call(self, function: str, arguments: list[Any]) -> Any:
        """Run a static method of the driver."""
        return getattr(self._driver, function)(*arguments)

    def serve(self, directory: str, options: Json) -> None:
        for name, call in self._loader(directory, options).server_calls().items():
            try:
                call()
            except Exception as error:
                raise ServerError(f"{name}, which raises {_describe(error)}") from None

    def export(self, directory: str, options: Json) -> str:
        return self._loader(directory, options).export()

    def usage(self, directory: str, options: Json, settings: Json) -> Json | None:
        return self._loader(directory, options).usage(**settings)

    def encode(self, directory: str, options: Json, texts: list[str], parts: list[str]) -> Any:
        loader = self._loader(directory, options)
        return [_encode(loader, text, parts) for text in texts]

    def traits(self, directory: str, options: Json) -> dict[str, str]:
        found = {}
        for name, read in self._loader(directory, options).traits().items():
            with suppress(BaseException):
                found[name] = str(read())
        return found

    def _loader(self, directory: str, options: Json) -> Driver:
        # Paths are relative, as a loader may take hints from a path or quote it in errors.
        os.chdir(directory)
        if directory not in self._loaded:
            # The worker removes the directory of what it no longer needs.
            if gone := [path for path in self._loaded if not Path(path).exists()]:
                for path in gone:
                    del self._loaded[path]
                gc.collect()
            self._loaded[directory] = self._driver(**options)
        return self._loaded[directory]

    def __call__(self, frame: bytes) -> bytes | None:
        operation, arguments, cpu_seconds, memory_bytes = json.loads(frame)
        allow_cpu(cpu_seconds)
        allow_memory(memory_bytes)
        try:
            answer = {"result": getattr(self, operation)(**arguments)}
        except BaseException as error:
            failure = {"reason": _describe(error), "kind": type(error).__name__}
            answer = {"failure": failure | {"details": self._driver.explain(error)}}
        if operation == "preload":
            return None
        return json.dumps(answer, ensure_ascii=False).encode(errors="replace")


def _forbid(event: str, arguments: object) -> None:
    if event in _FORBIDDEN:
        raise ForbiddenError(f"a probe may not use {event}")


def _encode(loader: Driver, text: str, parts: list[str]) -> Json:
    result: Json = {}
    try:
        ids, bare = (list(map(int, loader.encode(text, special))) for special in (True, False))
        result = {"ids": ids, "bare": bare}
        if "tokens" in parts:
            result["tokens"] = [loader.token(token_id) or "" for token_id in ids]
        if "spans" in parts:
            result["spans"] = loader.spans(text)
        if "decoded" in parts:
            result["decoded"] = [loader.decode(ids, skip) for skip in (False, True)]
        if "round_trip" in parts:
            result["round_trip"] = loader.decode(bare, False)
    except BaseException as error:  # A Rust panic is not an Exception.
        result["error"] = _describe(error)
    return result


def _describe(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "needs more memory than the limit"
    kind, said = type(error).__name__, " ".join(str(error).split())[:400]
    return said if kind == "Exception" else f"{kind}: {said}"


def main() -> None:
    """Import the library, and fork a probe for each worker that asks."""
    # Collections would visit each object of a large vocabulary many times while it loads.
    gc.disable()
    os.chdir("/")
    # They come last, so that the library's own dependencies win.
    sys.path += json.loads(os.environ.pop(ADDONS, "[]"))
    names = dict(globals())
    exec(os.environ.pop(DRIVER), names)
    (driver,) = Driver.__subclasses__()
    driver.start()
    sys.addaudithook(_forbid)
    gc.freeze()
    serve_forks(lambda: serve(_Probe(driver)))
