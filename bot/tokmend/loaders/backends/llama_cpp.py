"""llama.cpp from the user's PATH, on a GGUF's tokenizer alone."""

import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import groupby
from typing import Any

from tokmend.core.errors import TokmendError
from tokmend.core.loaders import Runtime
from tokmend.loaders.answers import (
    Encoded,
    Identity,
    Ids,
    Loader,
    LoaderError,
    NotApplicableError,
    Part,
    Rendered,
    RenderRequest,
)
from tokmend.loaders.backend import Backend, Spec
from tokmend.loaders.llama_server import BYTES_ONLY, Server, running_server
from tokmend.processes.child import child_environment
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.formats.gguf.adapter import Gguf, parsed_vocab
from tokmend.tokenizer.formats.gguf.vocab import CHAT_TEMPLATE, Vocab

PROGRAM = "llama-server"
STOP_TOKENS = "stop tokens"

_CHAT = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi there"}]


class _Loader(Loader):
    def __init__(self, server: Server, vocab: Vocab) -> None:
        self._ask, self._vocab = server.ask, vocab
        self.identity = Identity(name=vocab.model, unknown_id=vocab.role_id("unk"))

    def encode(self, texts: Sequence[str], *parts: Part) -> list[Encoded]:
        return [self._encode(text, parts) for text in texts]

    def _encode(self, text: str, parts: Sequence[Part]) -> Encoded:
        try:
            ids, bare = self._ids(text, special=True), self._ids(text, special=False)
            return Encoded(
                ids,
                bare=bare,
                tokens=tuple(self._vocab.tokens[token_id] for token_id in ids if "tokens" in parts),
                decoded=(self._text(ids),) if "decoded" in parts else (),
                round_trip=self._text(bare) if "round_trip" in parts else None,
            )
        except ValueError as error:
            return Encoded(error=str(error))

    def _ids(self, text: str, *, special: bool) -> Ids:
        return tuple(self._ask("/tokenize", {"content": text, "add_special": special})["tokens"])

    def _text(self, ids: Ids) -> str:
        return str(self._ask("/detokenize", {"tokens": ids})["content"])

    def traits(self) -> dict[str, str]:
        readers: dict[str, Callable[[], Any]] = {
            "vocab_size": lambda: self._ask("/v1/models")["data"][0]["meta"]["n_vocab"],
            "bos_token": lambda: self._ask("/props")["bos_token"],
            "eos_token": lambda: self._ask("/props")["eos_token"],
            STOP_TOKENS: self._stop_ids,
            "a chat": lambda: self._prompt([*_CHAT, _CHAT[0]]),
            "a prompt": lambda: self._prompt(_CHAT[:1]),
        }
        found = {}
        for name, read in readers.items():
            with suppress(ValueError, LookupError, LoaderError):
                found[name] = str(read())
        return found

    def _prompt(self, messages: list[dict[str, str]]) -> Any:
        return self._ask("/apply-template", {"messages": messages})["prompt"]

    def _stop_ids(self) -> list[int]:
        """To ignore the end of generation, the server bans each token that would end it."""
        request = {"prompt": [0], "n_predict": 1, "ignore_eos": True}
        banned = self._ask("/completion", request)["generation_settings"]["logit_bias"]
        return sorted(bias["token"] for bias in banned)


class LlamaCpp(Backend):
    name = library = "llama.cpp"
    example, default_release = "9222", ""

    def prepare(self, spec: Spec, like: Runtime | None = None) -> Runtime:
        if not (program := shutil.which(PROGRAM)):
            raise TokmendError(
                f"runtime '{spec.typed}' needs {PROGRAM} on the PATH. Install llama.cpp, as with "
                "`conda install -c conda-forge llama.cpp` or `brew install llama.cpp`."
            )
        build = _build_of(program)
        # Some packagers build outside git, and their programs all say that they are build 1.
        if spec.version and build > 1 and spec.version[0] != build:
            raise TokmendError(f"runtime '{spec.typed}' is not {program}, which is build {build}")
        version = spec.version or (build, 0, 0)
        return Runtime(spec=spec.typed, library=self.library, version=version, python=program)

    def files(self, bundle: Bundle, runtime: Runtime) -> list[str]:
        if not isinstance(main := main_format(bundle), Gguf):
            raise NotApplicableError("it loads only GGUF files")
        return [main.file]

    def render(self, runtime: Runtime, chats: Sequence[RenderRequest]) -> list[Rendered]:
        """The server takes its template when it starts."""
        rendered: list[Rendered] = []
        for text, run in groupby(chats, key=lambda chat: chat[0]):
            vocab = BYTES_ONLY.changed({CHAT_TEMPLATE: text})
            with running_server(runtime.python, vocab, len(text)) as server:
                rendered += (_render(server, variables) for _, variables in run)
        return rendered

    def renders_alike(self, rendered: Rendered, by_transformers: str) -> bool:
        """The server adds variables and rewrites messages, so only its failures count."""
        return not rendered.error

    @contextmanager
    def open(self, bundle: Bundle, runtime: Runtime) -> Iterator[Loader]:
        size = sum(len(bundle.content(name)) for name in self.files(bundle, runtime))
        if isinstance(vocab := parsed_vocab(bundle), str):
            raise NotApplicableError("the GGUF is damaged")
        with running_server(runtime.python, vocab, size) as server:
            yield _Loader(server, vocab)


def _render(server: Server, variables: dict[str, Any]) -> Rendered:
    parts = (part for m in variables["messages"] for part in m["content"] or ())
    if any(isinstance(part, dict) and part["type"] != "text" for part in parts):
        # Without a projector the server takes no media, whatever the template.
        return Rendered(text="")
    keys = ("messages", "tools", "add_generation_prompt")
    request = {key: variables[key] for key in keys if variables[key] is not None}
    try:
        return Rendered(text=server.ask("/apply-template", request)["prompt"])
    except ValueError as error:
        return Rendered(error=str(error)[-400:])


def _build_of(program: str) -> int:
    try:
        said = subprocess.run(
            [program, "--version"],
            env=child_environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=120,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise TokmendError(f"{program} does not start: {error}") from None
    build = re.search(rb"(?:version: |build )(\d+)(?![\d.])", said.stdout + said.stderr)
    return int(build[1]) if build else 0


BACKENDS = [LlamaCpp()]
