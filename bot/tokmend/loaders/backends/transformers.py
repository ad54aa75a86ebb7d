"""`AutoTokenizer` of transformers 4 and 5, and the slow classes of 4."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from glob import escape
from pathlib import Path
from typing import Any

from tokmend.core import folders
from tokmend.core.loaders import Runtime, Version
from tokmend.loaders.answers import LoaderError, NotApplicableError
from tokmend.loaders.backend import Spec
from tokmend.loaders.backends.sentencepiece import is_sentencepiece_model
from tokmend.loaders.probe import (
    PAIR,
    PAIR_TEXTS,
    TRAIT_CHATS,
    Driver,
    Json,
    Traits,
    without_dropout,
)
from tokmend.loaders.probe_client import Probe
from tokmend.loaders.probed import FOLDER, Probed, ProbedBackend, unwrap
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.classes import is_generic_by_name
from tokmend.tokenizer.formats.wrong_formats import wrong_format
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


class TransformersDriver(Driver):
    @staticmethod
    def start() -> None:
        from datetime import UTC, datetime
        from types import SimpleNamespace

        from tokmend.loaders.import_index import KeptIndex

        with KeptIndex():
            import transformers

            _ = transformers.AutoTokenizer, transformers.PreTrainedTokenizerFast

        # A template that tells the time must give the same text twice.
        if templates := sys.modules.get("transformers.utils.chat_template_utils"):
            clock = SimpleNamespace(now=lambda: datetime(2025, 1, 2, tzinfo=UTC))
            vars(templates)["datetime"] = clock

        original = transformers.PreTrainedTokenizerBase.from_pretrained.__func__

        def from_pretrained(cls: Any, *arguments: Any, **options: Any) -> Any:
            # Version 4 swallows some errors, such as sentencepiece's, and returns False.
            if (loaded := original(cls, *arguments, **options)) is False:
                raise ValueError(f"{cls.__name__} gives False instead of a tokenizer")
            return loaded

        transformers.PreTrainedTokenizerBase.from_pretrained = classmethod(from_pretrained)

    @staticmethod
    def explain(error: BaseException) -> Json:
        """The class, if it came to one, and the files that it looks for, by argument name."""
        import re
        import traceback

        if named := re.search(r"Tokenizer class (\w+) does not exist", str(error)):
            fast = f"{named[1]}Fast"
            return {"chosen": fast if fast in dir(sys.modules["transformers"]) else ""}
        for frame, _ in traceback.walk_tb(error.__traceback__):
            chosen: Any = frame.f_locals.get("cls")
            if names := getattr(chosen, "vocab_files_names", None):
                wanted = {key: name for key, name in names.items() if isinstance(name, str)}
                return {"chosen": chosen.__name__, "wanted": wanted}
        return {}

    @staticmethod
    def read_config(text: str) -> None:
        import tempfile
        from pathlib import Path

        from transformers import AutoConfig

        with tempfile.TemporaryDirectory(prefix="tokmend-") as directory:
            os.chdir(directory)
            Path("config.json").write_text(text)
            AutoConfig.from_pretrained(".", trust_remote_code=False)

    def __init__(self, path: str, slow: bool) -> None:
        from transformers import AutoTokenizer

        choice = {"use_fast": False} if slow else {}
        self.native = AutoTokenizer.from_pretrained(
            path, trust_remote_code=False, local_files_only=True, **choice
        )
        self.fast = getattr(self.native, "is_fast", False)
        self.random = self.fast and without_dropout(self.native.backend_tokenizer)

    def identity(self) -> Json:
        found = {"fast": self.fast, "random": self.random}
        with suppress(Exception):
            found["unknown_id"] = int(self.native.unk_token_id)
        return found

    def encode(self, text: str, special: bool) -> Any:
        return self.native(text, add_special_tokens=special)["input_ids"]

    def decode(self, ids: list[int], skip_special: bool) -> Any:
        return self.native.decode(ids, skip_special_tokens=skip_special)

    def token(self, token_id: int) -> Any:
        return self.native.convert_ids_to_tokens(token_id)

    def spans(self, text: str) -> Any:
        return self.native(text).encodings[0].offsets if self.fast else None

    def server_calls(self) -> Traits:
        from copy import copy

        from transformers import PreTrainedTokenizerFast

        native = self.native
        # The usual ones cannot fail, and take a third as long as loading.
        is_usual = all(
            getattr(type(native), name) is getattr(PreTrainedTokenizerFast, name)
            for name in ("get_vocab", "__len__")
        )
        return {
            "vLLM calls `copy`": lambda: copy(native),
            "vLLM calls `get_vocab`": lambda: is_usual or max(native.get_vocab().values()),
            "vLLM calls `len`": lambda: is_usual or len(native),
            "vLLM reads `all_special_ids`": lambda: native.all_special_ids,
            "SGLang calls `get_added_vocab`": lambda: native.get_added_vocab(),
        }

    def export(self) -> str:
        return str(self.native.backend_tokenizer.to_str()) if self.fast else ""

    def traits(self) -> Traits:
        from functools import partial

        native = self.native
        roles = [f"{role}_token_id" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask")]

        def render(messages: list[Json], **options: Any) -> Any:
            return native.apply_chat_template(messages, tokenize=False, **options)

        return {
            "vocab_size": lambda: native.vocab_size,
            "len(tokenizer)": lambda: len(native),
            PAIR: lambda: native(*PAIR_TEXTS)["input_ids"],
            **{name: partial(getattr, native, name) for name in [*roles, "model_max_length"]},
            "model inputs": lambda: sorted(native("a")),
            **{name: partial(render, **chat) for name, chat in TRAIT_CHATS.items()},
        }


class Transformers(ProbedBackend):
    name = library = "transformers"
    example, oldest = "4.57.6", (4,)
    reads_folder = True
    driver = TransformersDriver
    # It does in Python what tokenizers does in Rust, and imports its classes on first use.
    cpu_factor = 4

    def requirements(self, spec: Spec) -> list[str]:
        # It imports these only for the tokenizers that need them.
        return [f"transformers=={spec.release}", "sentencepiece", "protobuf", "jinja2"]

    def files(self, bundle: Bundle) -> list[str]:
        if bundle.is_lone_file:
            raise NotApplicableError("it loads a folder, not a lone file", matters=True)
        with suppress(UnreadableError):
            if has_remote_tokenizer(bundle):
                raise NotApplicableError(_REMOTE_CODE, matters=True)
        return [name for name in bundle.names() if name not in _UNREAD]

    def content(self, bundle: Bundle, name: str, directory: Path) -> bytes:
        if name in _ARGUMENT_FILES and bundle.json(name).readable:
            data = bundle.json(name).data
            if (confined := _confined(data, directory)) != data:
                return json.dumps(confined).encode()
        return bundle.content(name)

    def folder(self, bundle: Bundle) -> str:
        """The repo's name where transformers reads it, which keeps others from sharing the result.

        Version 5 knows some repos by name, and 4 guesses a class from it if no file names one.
        """
        named = (bundle.tokenizer_config, "tokenizer_class"), (bundle.config, "model_type")
        is_named = any(file.readable and file.get(key) for file, key in named)
        is_read = is_generic_by_name(bundle) or not is_named
        return (
            bundle.folder.repo if is_read and folders.is_plain_path(bundle.folder.repo) else FOLDER
        )

    def options(self, folder: str, names: list[str]) -> Json:
        return {"path": folder, "slow": self.slow}

    @contextmanager
    def open(
        self, bundle: Bundle, runtime: Runtime, *, any_class: bool = False
    ) -> Iterator[Probed]:
        with ExitStack() as stack:
            try:
                loader = stack.enter_context(super().open(bundle, runtime))
            except LoaderError as error:
                raise self._excuse(bundle, error) or error from None
            if self.slow and loader.identity.fast and not any_class:
                raise NotApplicableError(_NO_SLOW_CLASS)
            yield loader

    def essence(self, bundle: Bundle, runtime: Runtime, name: str) -> str:
        """A valid config's tokenizer depends neither on its numbers nor on what training notes."""
        if name != folders.MODEL_CONFIG or not bundle.config.flawless:
            return bundle.content_id(name)
        config = _without_notes(bundle.config.data)
        if _accepts_config(self.probe(runtime), json.dumps(config)):
            kept = (item for item in config.items() if not isinstance(item[1], int | float | None))
            config = {key: value for key, value in kept if key not in _TRAINING_KEYS}
        return folders.blob_id(json.dumps(config, sort_keys=True).encode())

    def _excuse(self, bundle: Bundle, error: LoaderError) -> NotApplicableError | None:
        """Why a failure to load says nothing against the repo, if it does not."""
        if self.slow and error.details.get("chosen", "").endswith("Fast"):
            return NotApplicableError(_NO_SLOW_CLASS)
        if "trust_remote_code" in str(error):
            return NotApplicableError(_REMOTE_CODE, matters=True)
        if error.kind in ("ImportError", "ModuleNotFoundError", "ForbiddenError"):
            return NotApplicableError(f"it needs more than a runtime has ({error})", matters=True)
        for key, name in error.details.get("wanted", {}).items():
            if (self.slow or not bundle.has(folders.TOKENIZER)) and _is_tiktoken(bundle, name):
                return NotApplicableError(f"{name} needs tiktoken", matters=not self.slow)
            if key != "normalizer_file" and bundle.has_other(escape(name)):
                reason = f"it needs {name}, which tokmend does not read"
                return NotApplicableError(reason, matters=True)
            if self.slow and key in ("vocab_file", "merges_file") and not bundle.has(name):
                return NotApplicableError(f"there is no {name} for the slow class")
        return None


class SlowTransformers(Transformers):
    name = "transformers-slow"
    slow = is_port = True

    def refusal(self, version: Version) -> str | None:
        gone = "does not exist: only version 4 has slow tokenizers"
        return gone if version >= (5,) else super().refusal(version)


def _without_notes(config: Json) -> Json:
    """The config without the names that a run gives itself and its labels, where they are sound."""
    names = [key for key in ("_name_or_path", "finetuning_task") if type(config.get(key)) is str]
    labels, ids = config.get("id2label"), config.get("label2id")
    notes: Json = {}
    if isinstance(labels, dict) and all(type(each) is str for each in labels.values()):
        notes["id2label"] = dict.fromkeys(labels, "")
    if isinstance(ids, dict) and all(type(each) is int for each in ids.values()):
        notes["label2id"] = {str(each): each for each in ids.values()}
    return {key: value for key, value in (config | notes).items() if key not in names}


@lru_cache(256)
def _accepts_config(probe: Probe, text: str) -> bool:
    """Whether it is a valid config of a model that transformers knows."""
    with suppress(LoaderError):
        answer = probe.ask("call", {"function": "read_config", "arguments": [text]}, len(text))
        unwrap(answer, type(None))
        return True
    return False


def _is_tiktoken(bundle: Bundle, name: str) -> bool:
    if not (folders.is_sentencepiece(name) and bundle.has(name) and bundle.content(name)):
        return False
    return not (is_sentencepiece_model(bundle, name) or wrong_format(bundle, name))


def _confined(value: Any, directory: Path, depth: int = 3) -> Any:
    """A path to a file of this machine is made to lead nowhere, as it does on any other."""
    if isinstance(value, str) and (value.startswith("/") or "../" in value):
        # Unlike Path's methods, these never raise on a name that is too long.
        paths = (directory / value, os.path.normpath(directory / value))
        names_file = any(os.path.exists(p) and not os.path.isdir(p) for p in paths)  # noqa: PTH110, PTH112
        return f"{os.devnull}/absent" if names_file else value
    if isinstance(value, dict) and depth:
        return {key: _confined(each, directory, depth - 1) for key, each in value.items()}
    if isinstance(value, list) and depth:
        return [_confined(each, directory, depth - 1) for each in value]
    return value


BACKENDS = [Transformers(), SlowTransformers()]
