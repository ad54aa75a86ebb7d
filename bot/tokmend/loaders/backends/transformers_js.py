"""transformers.js, through the two small packages that tokenize and render for it, on Node."""

import json
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from tokmend.core.errors import TokmendError
from tokmend.core.findings import Status
from tokmend.core.folders import ONNX_DIR, TOKENIZER, TOKENIZER_CONFIG
from tokmend.core.limits import MB, Limits
from tokmend.core.loaders import TRANSFORMERS_JS, Runtime
from tokmend.core.snapshots import NotCheckedError
from tokmend.loaders import npm
from tokmend.loaders.answers import (
    Encoded,
    Identity,
    Loader,
    LoaderError,
    NotApplicableError,
    Part,
    Rendered,
    RenderRequest,
)
from tokmend.loaders.backend import Backend, Spec
from tokmend.loaders.matching import PortMatching
from tokmend.loaders.probe import TRAIT_CHATS
from tokmend.loaders.probed import unwrap
from tokmend.processes.child import ChildProcess, Process, ProcessLostError, child_environment
from tokmend.processes.serving import allow_cpu, end_with_parent
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.formats import main_format

T = TypeVar("T")

_PACKAGES = ("@huggingface/jinja", "@huggingface/tokenizers")
_SCRIPT = Path(__file__).with_suffix(".mjs")
_PYTHON_WEIGHTS = ("*.safetensors", "*.bin", "*.h5", "*.msgpack")
# It does in JavaScript what tokenizers does in Rust, and one process answers every question.
_CPU_FACTOR = 8


class _Node(ChildProcess, Loader):
    """A Node process for one tokenizer, or for one batch of chats."""

    def __init__(self, runtime: Runtime, size: int) -> None:
        super().__init__()
        self._runtime, self._limits = runtime, Limits.for_input(size)
        self.identity = Identity()

    def launch(self) -> Process:
        def limit() -> None:
            end_with_parent()
            allow_cpu(self._limits.cpu_seconds * _CPU_FACTOR)

        heap = f"--max-old-space-size={self._limits.memory_bytes // MB // 2}"
        return subprocess.Popen(
            ["node", heap, str(_SCRIPT), self._runtime.python],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.errors,
            env=child_environment(),
            cwd="/",
            preexec_fn=limit,
            start_new_session=True,
        )

    def ask(self, answer: type[T], *request: Any) -> T:
        try:
            frame = self.request(json.dumps(request).encode(), self._limits.wall_seconds)
        except (OSError, ProcessLostError) as error:
            if isinstance(error, ProcessLostError) and error.own_fault:
                raise LoaderError(str(error)) from None
            reason = f"{self._runtime.spec} does not run on Node: {error}"
            raise NotCheckedError(Status.ERROR, reason) from None
        return unwrap(frame, answer)

    def encode(self, texts: Sequence[str], *parts: Part) -> list[Encoded]:
        return self.ask(list[Encoded], "encode", texts, parts)

    def traits(self) -> dict[str, str]:
        rendered = self.ask(list[Rendered], "chat", list(TRAIT_CHATS.values()))
        named = zip(TRAIT_CHATS, rendered, strict=True)
        return {name: chat.text for name, chat in named if chat.text is not None}


class TransformersJs(Backend):
    name = library = TRANSFORMERS_JS.library
    example = default_release = "4.3.2"
    oldest = (4,)
    matching = PortMatching()

    def prepare(self, spec: Spec, like: Runtime | None = None) -> Runtime:
        if not shutil.which("node"):
            raise TokmendError(
                f"runtime '{spec.typed}' needs node on the PATH. Install Node.js 18 or later, from "
                "https://nodejs.org or your package manager."
            )
        directory = npm.environment(spec, "@huggingface/transformers", _PACKAGES)
        return Runtime(
            spec=spec.typed, library=self.library, version=spec.version, python=str(directory)
        )

    def is_made_for(self, bundle: Bundle) -> bool:
        if bundle.config.readable and bundle.config.has("transformers.js_config"):
            return True
        return bundle.has_other(f"{ONNX_DIR}/") and not any(map(bundle.has_other, _PYTHON_WEIGHTS))

    def files(self, bundle: Bundle, runtime: Runtime) -> list[str]:
        main = main_format(bundle)
        if bundle.is_lone_template or (main.standalone and main.file != TOKENIZER):
            raise NotApplicableError(f"it loads only {TOKENIZER}")
        return [TOKENIZER] if bundle.is_lone_file else [TOKENIZER, TOKENIZER_CONFIG]

    @contextmanager
    def open(self, bundle: Bundle, runtime: Runtime) -> Iterator[Loader]:
        # The whole library fetches both files before the small package sees either.
        names = self.files(bundle, runtime)
        if absent := [name for name in names if not bundle.has(name)]:
            raise LoaderError(f"there is no {absent[0]}")
        # It reads them as a browser's TextDecoder does.
        texts = [bundle.content(name).decode("utf-8-sig", "replace") for name in names]
        with closing(_Node(runtime, sum(map(len, texts)))) as node:
            node.identity = node.ask(Identity, "load", *[*texts, "{}"][:2])
            yield node

    def render(self, runtime: Runtime, chats: Sequence[RenderRequest]) -> list[Rendered]:
        with closing(_Node(runtime, 0)) as node:
            return node.ask(list[Rendered], "render", chats)


BACKENDS = [TransformersJs()]
