"""Run llama.cpp's server on a GGUF's tokenizer, offline and within the usual limits."""

import json
import re
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from tokmend.core.findings import Status
from tokmend.core.limits import Limits
from tokmend.core.snapshots import NotCheckedError
from tokmend.core.text import shorten
from tokmend.loaders.answers import LoaderError
from tokmend.processes.child import child_environment, own_fault
from tokmend.processes.serving import allow_cpu, allow_memory, end_with_parent
from tokmend.tokenizer.byte_tokens import BYTE_PIECES
from tokmend.tokenizer.formats.gguf.extract import EMBEDDING_ROWS, EMBEDDINGS
from tokmend.tokenizer.formats.gguf.header import Type, Value, write_header
from tokmend.tokenizer.formats.gguf.vocab import MODEL, TOKENS, Vocab

_FILE, _SOCKET, _LOG = "model.gguf", "server.sock", "log"
_ARGUMENTS = (
    *("-m", _FILE, "--host", _SOCKET, "--jinja", "--no-prefill-assistant", "--no-warmup"),
    *("-c", "256", "-np", "1", "-t", "1", "-ngl", "0"),
)
# A build that lacks one of these options ignores its variable, where it would refuse the flag.
_ENVIRONMENT = {
    "LLAMA_OFFLINE": "1",
    "LLAMA_ARG_OFFLINE": "1",
    "LLAMA_ARG_FIT": "off",
    "LLAMA_ARG_THREADS_HTTP": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "MALLOC_ARENA_MAX": "1",
}
_REFUSAL = re.compile(
    r"error loading model(?: vocabulary)?: (?!error loading)(.+)|(GGML_ASSERT.+)"
    r"|(chat template parsing error.*)|what\(\): +(.+)"
)
# The least that the server takes.
BYTES_ONLY = Vocab({MODEL: Value.of("llama"), TOKENS: Value.of(list(BYTE_PIECES))})
_WIDTH = 32
_LAYER = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")


def write_stand_in(path: Path, vocab: Vocab) -> None:
    """Write the tokenizer with a one-layer model of zeros: the server needs some weights."""
    rows = vocab.get(EMBEDDING_ROWS, len(vocab.tokens))
    sizes = {"context_length": 4096, "embedding_length": _WIDTH, "feed_forward_length": _WIDTH}
    sizes |= {"block_count": 1, "attention.head_count": 1}
    values = {
        "general.architecture": Value.of("llama"),
        **{f"llama.{key}": Value.of(size) for key, size in sizes.items()},
        "llama.attention.layer_norm_rms_epsilon": Value(Type.F32, struct.pack("<f", 1e-5)),
        **vocab.values,
    }
    shapes = {
        # Any other number of rows is refused alike, so a huge one need not be written.
        EMBEDDINGS: (_WIDTH, min(rows, 2 * len(vocab.tokens) + 1000)),
        **{f"{n}_norm.weight": (_WIDTH,) for n in ("output", "blk.0.attn", "blk.0.ffn")},
        **{f"blk.0.{name}.weight": (_WIDTH, _WIDTH) for name in _LAYER},
    }
    content, offset = write_header(values, tensors=len(shapes)), 0
    table = b""
    for name, shape in shapes.items():
        table += Value.of(name).raw + struct.pack(
            f"<I{len(shape)}QIQ", len(shape), *shape, 0, offset
        )
        offset += 4 * _WIDTH * (shape[1] if shape[1:] else 1)
    with path.open("wb") as stream:
        size = stream.write(content + table)
        stream.truncate(size + -size % 32 + offset)


class Server:
    def __init__(self, process: subprocess.Popen[bytes], directory: Path, limits: Limits) -> None:
        self._process, self._directory, self._limits = process, directory, limits

    @property
    def has_given_up(self) -> bool:
        return self._process.returncode == 1

    def ask(self, path: str, request: dict[str, Any] | None = None) -> Any:
        """Raises ValueError if the server turns the request down, and LoaderError if it dies."""
        try:
            return self._exchange(path, request)
        except (OSError, HTTPException):
            raise self._end() from None

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + self._limits.wall_seconds
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(ConnectionError, FileNotFoundError, HTTPException, ValueError):
                self._exchange("/health", None)
                return
            time.sleep(0.02)
        raise self._end()

    def _exchange(self, path: str, request: dict[str, Any] | None) -> Any:
        with closing(HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(self._limits.wall_seconds)
            connection.sock.connect(str(self._directory / _SOCKET))
            body = request and json.dumps(request).encode()
            connection.request("POST" if body else "GET", path, body or None)
            response = connection.getresponse()
            answer = json.loads(response.read().decode(errors="replace"))
        if response.status != 200:
            raise ValueError(" ".join(str(answer["error"]["message"]).split()))
        return answer

    def _end(self) -> Exception:
        """Why the server is gone: for a reason in the file, or for one of its own."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=5)
        log = (self._directory / _LOG).read_bytes()[-20_000:].decode(errors="replace")
        if refusal := _REFUSAL.search(log):
            return LoaderError(shorten(next(filter(None, refusal.groups())).strip(), 300))
        if fault := own_fault(self._process.returncode or 0):
            return LoaderError(fault)
        last_line = shorten(log.strip().rpartition("\n")[2], 200)
        return NotCheckedError(Status.ERROR, f"llama-server gives no answer: {last_line}")


@contextmanager
def running_server(program: str, vocab: Vocab, size: int) -> Iterator[Server]:
    """It listens on a socket in a private folder. `size` is that of the tokenizer's file."""
    limits = Limits.for_input(size)
    with _started(program, vocab, limits) as server:
        try:
            server.wait_until_ready()
        except NotCheckedError:
            if not server.has_given_up:
                raise
            # It can exit before its log is written, so only a sound file tells who is at fault.
            with _started(program, BYTES_ONLY, limits) as control:
                control.wait_until_ready()
            raise LoaderError("refuses the file") from None
        yield server


@contextmanager
def _started(program: str, vocab: Vocab, limits: Limits) -> Iterator[Server]:
    def limit() -> None:
        end_with_parent()
        allow_cpu(4 * limits.cpu_seconds)
        allow_memory(limits.memory_bytes)

    try:
        with tempfile.TemporaryDirectory(prefix="tokmend-") as name:
            directory = Path(name)
            write_stand_in(directory / _FILE, vocab)
            with (directory / _LOG).open("wb") as log:
                process = subprocess.Popen(
                    [program, *_ARGUMENTS],
                    cwd=directory,
                    env=child_environment(_ENVIRONMENT | {"HOME": name, "LLAMA_CACHE": name}),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    preexec_fn=limit,
                    start_new_session=True,
                )
            try:
                yield Server(process, directory, limits)
            finally:
                process.kill()
                process.wait()
    except OSError as error:
        raise NotCheckedError(Status.ERROR, f"cannot run {program}: {error}") from None
