"""`AutoTokenizer` of transformers 4 and 5, and the slow classes of 4."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from glob import escape
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tokmend.core import folders
from tokmend.core.loaders import Consumer, Runtime, Version
from tokmend.loaders.answers import Loader, LoaderError, NotApplicableError
from tokmend.loaders.backend import Spec
from tokmend.loaders.matching import PortMatching
from tokmend.loaders.probe import Json
from tokmend.loaders.probe_client import Probe
from tokmend.loaders.probed import FOLDER, Probed, ProbedBackend, unwrap
from tokmend.loaders.transformers_driver import TransformersDriver
from tokmend.loaders.wrappers import WRAPPERS
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.classes import is_generic_by_name
from tokmend.tokenizer.formats import format_of, is_for_own_library, main_format
from tokmend.tokenizer.model_config import has_remote_tokenizer

_REMOTE_CODE = "it needs the repo's own code, which tokmend never runs"
_NO_SLOW_CLASS = "the tokenizer has no slow class"
_UNREAD = (
    folders.ADAPTER_CONFIG,
    folders.GENERATION_CONFIG,
    folders.SENTENCE_CONFIG,
    *folders.PROCESSOR_CONFIGS,
)
# transformers passes their values to the tokenizer class, paths included.
_ARGUMENT_FILES = (folders.TOKENIZER_CONFIG, folders.SPECIAL_TOKENS_MAP)
_TRAINING_KEYS = ("architectures", "dtype", "id2label", "label2id", "problem_type", "torch_dtype")


class Transformers(ProbedBackend):
    name = library = "transformers"
    example, oldest = "4.57.6", (4,)
    driver = TransformersDriver
    # It does in Python what tokenizers does in Rust, and imports its classes on first use.
    cpu_factor = 4

    def runs(self, runtime: Runtime) -> bool:
        return runtime.library == self.library and not runtime.slow

    def requirements(self, spec: Spec) -> list[str]:
        # It imports these only for the tokenizers that need them.
        return [f"transformers=={spec.release}", "sentencepiece", "protobuf", "jinja2"]

    def files(self, bundle: Bundle, runtime: Runtime) -> list[str]:
        if bundle.is_lone_file:
            raise NotApplicableError("it loads a folder, not a lone file", matters=True)
        if is_for_own_library(bundle):
            raise NotApplicableError(f"the folder is for {main_format(bundle).library} alone")
        with suppress(UnreadableError):
            if has_remote_tokenizer(bundle):
                raise NotApplicableError(_REMOTE_CODE, matters=True)
        also = folders.PROCESSOR_CONFIGS if runtime.consumer is Consumer.PROCESSOR else ()
        not_code = (name for name in bundle.names() if not name.endswith(".py"))
        return [name for name in not_code if name not in _UNREAD or name in also]

    def content(self, bundle: Bundle, name: str, directory: Path) -> bytes:
        if name in _ARGUMENT_FILES and bundle.json(name).readable:
            data = bundle.json(name).data
            written = json.dumps(data)
            may_name_path = '"/' in written or "../" in written
            if may_name_path and (confined := _confined(data, directory)) != data:
                return json.dumps(confined).encode()
        return bundle.content(name)

    def folder(self, bundle: Bundle) -> str:
        """Use the repo's name only where transformers reads it, so that others share results.

        Version 5 knows some repos by name, and 4 guesses a class from it if no file names one.
        """
        named = (bundle.tokenizer_config, "tokenizer_class"), (bundle.config, "model_type")
        is_named = any(file.readable and file.get(key) for file, key in named)
        is_read = is_generic_by_name(bundle) or not is_named
        return (
            bundle.folder.repo if is_read and folders.is_plain_path(bundle.folder.repo) else FOLDER
        )

    def options(self, bundle: Bundle, runtime: Runtime, names: list[str]) -> Json:
        folder = self.folder(bundle)
        if runtime.consumer is Consumer.PROCESSOR:
            return {"path": folder, "processor": True}
        if runtime.class_name:
            return {"path": folder, "class_name": runtime.class_name}
        return {"path": folder, "slow": runtime.slow}

    @contextmanager
    def open(self, bundle: Bundle, runtime: Runtime) -> Iterator[Loader]:
        tokenizer = self.load(bundle, runtime)
        wrapper = WRAPPERS.get(runtime.consumer)
        yield wrapper(tokenizer, bundle) if wrapper else tokenizer

    def load(self, bundle: Bundle, runtime: Runtime) -> Probed:
        if runtime.class_name:
            # AutoTokenizer has mostly picked this very class, which saves loading it again.
            with suppress(LoaderError, NotApplicableError):
                picked = self.load(bundle, replace(runtime, class_name=""))
                if picked.identity.name == runtime.class_name:
                    return picked
        try:
            loaded = super().load(bundle, runtime)
        except LoaderError as error:
            excuse = _lacks_library(bundle, runtime) or self._excuse(bundle, error)
            raise excuse or error from None
        if loaded.identity.name == "MistralCommonTokenizer":
            # Version 4's wrapper would be blamed on each of Mistral's repos.
            raise NotApplicableError("it calls mistral-common, and adds EOS whatever the files say")
        return loaded

    def file_digest(self, bundle: Bundle, runtime: Runtime, name: str) -> str:
        """Leave out a valid config's numbers and labels, on which no tokenizer depends."""
        if name != folders.MODEL_CONFIG or not bundle.config.flawless:
            return bundle.content_id(name)
        config = _without_notes(bundle.config.data)
        if _accepts_config(self.probe(runtime), json.dumps(config)):
            kept = (item for item in config.items() if not isinstance(item[1], int | float | None))
            config = {key: value for key, value in kept if key not in _TRAINING_KEYS}
        return folders.blob_id(json.dumps(config, sort_keys=True).encode())

    def _excuse(self, bundle: Bundle, error: LoaderError) -> NotApplicableError | None:
        """Say why a failure to load is not the repo's fault, if it is not."""
        if "trust_remote_code" in str(error):
            return NotApplicableError(_REMOTE_CODE, matters=True)
        if error.kind in ("ImportError", "ModuleNotFoundError", "ForbiddenError"):
            return NotApplicableError(f"it needs more than a runtime has ({error})", matters=True)
        wanted = error.details.get("wanted", {})
        excuses = (self._excuse_for_file(bundle, key, name) for key, name in wanted.items())
        return next(filter(None, excuses), None)

    def _excuse_for_file(self, bundle: Bundle, key: str, name: str) -> NotApplicableError | None:
        """`name` is a file that the class looks for, and `key` its argument for that file."""
        if key != "normalizer_file" and bundle.has_other(escape(name)):
            return NotApplicableError(f"it needs {name}, which tokmend does not read", matters=True)
        return None


class SlowTransformers(Transformers):
    """The classes of version 4 that do the work in Python or in sentencepiece."""

    name = "transformers-slow"
    matching = PortMatching()

    def runs(self, runtime: Runtime) -> bool:
        return runtime.library == self.library and runtime.slow

    def refusal(self, version: Version) -> str | None:
        gone = "does not exist: only version 4 has slow tokenizers"
        return gone if version >= (5,) else super().refusal(version)

    def prepare(self, spec: Spec, like: Runtime | None = None) -> Runtime:
        return replace(super().prepare(spec, like), slow=True, tokenizers=None)

    @contextmanager
    def open(self, bundle: Bundle, runtime: Runtime) -> Iterator[Loader]:
        tokenizer = self.load(bundle, runtime)
        if tokenizer.identity.fast:
            raise NotApplicableError(_NO_SLOW_CLASS)
        yield tokenizer

    @contextmanager
    def open_substitute(self, bundle: Bundle, runtime: Runtime) -> Iterator[Loader]:
        """Where there is no slow class, `use_fast=False` gives the fast one."""
        yield self.load(bundle, runtime)

    def _excuse(self, bundle: Bundle, error: LoaderError) -> NotApplicableError | None:
        if error.details.get("chosen", "").endswith("Fast"):
            return NotApplicableError(_NO_SLOW_CLASS)
        return super()._excuse(bundle, error)

    def _excuse_for_file(self, bundle: Bundle, key: str, name: str) -> NotApplicableError | None:
        if key == "vocab_file" and bundle.has(name) and not format_of(bundle, name).read_by_class:
            return NotApplicableError(f"no slow class reads {name}")
        if excuse := super()._excuse_for_file(bundle, key, name):
            return excuse
        if key in ("vocab_file", "merges_file") and not bundle.has(name):
            return NotApplicableError(f"there is no {name} for the slow class")
        return None


def _without_notes(config: Json) -> Json:
    """Drop the names that a run gives itself and its labels, where they are sound."""
    names = [key for key in ("_name_or_path", "finetuning_task") if type(config.get(key)) is str]
    labels, ids = config.get("id2label"), config.get("label2id")
    notes: Json = {}
    if isinstance(labels, dict) and all(type(label) is str for label in labels.values()):
        notes["id2label"] = dict.fromkeys(labels, "")
    if isinstance(ids, dict) and all(type(number) is int for number in ids.values()):
        notes["label2id"] = {str(number): number for number in ids.values()}
    return {key: value for key, value in (config | notes).items() if key not in names}


@lru_cache(256)
def _accepts_config(probe: Probe, text: str) -> bool:
    """Whether it is a valid config of a model that transformers knows."""
    with suppress(LoaderError):
        answer = probe.ask("call", {"function": "read_config", "arguments": [text]}, len(text))
        unwrap(answer, type(None))
        return True
    return False


def _lacks_library(bundle: Bundle, runtime: Runtime) -> NotApplicableError | None:
    """Excuse a runtime that was not given the library which the main file needs."""
    main = main_format(bundle)
    if not main.file or main.standalone or main.read_by_class or runtime.addons:
        return None
    return NotApplicableError(f"{main.file} needs {main.library}", matters=True)


def _confined(value: Any, directory: Path, depth: int = 3) -> Any:
    """Make each path to a file of this machine lead nowhere, as it would on any other."""
    if isinstance(value, str) and (value.startswith("/") or "../" in value):
        # Unlike Path's methods, these never raise on a name that is too long.
        paths = (directory / value, os.path.normpath(directory / value))
        names_file = any(os.path.exists(p) and not os.path.isdir(p) for p in paths)  # noqa: PTH110, PTH112
        return f"{os.devnull}/absent" if names_file else value
    if isinstance(value, dict) and depth:
        return {key: _confined(item, directory, depth - 1) for key, item in value.items()}
    if isinstance(value, list) and depth:
        return [_confined(item, directory, depth - 1) for item in value]
    return value


BACKENDS = [Transformers(), SlowTransformers()]
