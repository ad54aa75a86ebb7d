"""A warm probe: the child process in which one environment's loader runs."""

import json
import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from tokmend.core.findings import Status
from tokmend.core.limits import Limits
from tokmend.core.loaders import Library
from tokmend.core.snapshots import NotCheckedError
from tokmend.processes.child import ChildProcess, ProcessLostError

T = TypeVar("T")

_SCRIPT = Path(__file__).with_name("probe.py")
_ENVIRONMENT = {
    # Otherwise huggingface_hub finds the user's stored token and cached repos.
    "HF_HOME": os.devnull,
    "HF_TOKEN_PATH": os.devnull,
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TRANSFORMERS_OFFLINE": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    "PYTHONUTF8": "1",
}
# transformers does in Python what tokenizers does in Rust, and imports its classes on first use.
_CPU_FACTOR = {"transformers": 4}


class _Failure(msgspec.Struct):
    reason: str
    # The exception's class; empty if the process ended.
    kind: str = ""
    # The tokenizer class, if it came to one, and the files that it looks for, by argument name.
    chosen: str = ""
    wanted: dict[str, str] = {}


class _Answer(msgspec.Struct):
    result: msgspec.Raw = msgspec.Raw(b"null")
    failure: _Failure | None = None


class ProbeError(Exception):
    """The files made the loader raise, or ended its process."""

    def __init__(self, failure: _Failure) -> None:
        super().__init__(failure.reason)
        self.kind, self.chosen, self.wanted = failure.kind, failure.chosen, failure.wanted


class ProbeProcess:
    def __init__(self, python: str, library: Library) -> None:
        self._python, self._library = python, library
        self._child = ChildProcess([python, "-P", "-s", str(_SCRIPT)], _ENVIRONMENT)
        self._started: object = None

    def start(self) -> None:
        """Import the library, unless it is warm. A failure here is never the files' fault."""
        try:
            if (process := self._child.start()) is not self._started:
                self._exchange({"op": "start"}, type(None), size=0)
                self._started = process
        except (OSError, ProbeError, ProcessLostError) as error:
            self._child.stop()
            reason = f"{self._library} does not start under {self._python}: {error}"
            raise NotCheckedError(Status.ERROR, reason) from None

    def ask(self, request: dict[str, Any], answer: type[T], size: int) -> T:
        """`size` is that of the tokenizer's files; the limits grow with it."""
        self.start()
        try:
            return self._exchange(request, answer, size)
        except ProcessLostError as loss:
            if loss.own_fault:
                raise ProbeError(_Failure(str(loss))) from None
            raise NotCheckedError(Status.ERROR, f"the probe of {self._library} {loss}") from None

    def _exchange(self, request: dict[str, Any], answer: type[T], size: int) -> T:
        limits = Limits.for_input(size + 100 * sum(map(len, request.get("texts", ()))))
        allowance = {
            "library": self._library,
            "memory_bytes": limits.memory_bytes,
            "cpu_seconds": limits.cpu_seconds * _CPU_FACTOR.get(self._library, 1),
        }
        frame = self._child.request(json.dumps(request | allowance).encode(), limits.wall_seconds)
        reply = msgspec.json.decode(frame, type=_Answer)
        if reply.failure:
            raise ProbeError(reply.failure)
        return msgspec.json.decode(reply.result, type=answer)

    def stop(self) -> None:
        self._child.stop()

    def close(self) -> None:
        self._child.close()
