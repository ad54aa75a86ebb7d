"""The calls to transformers. They run in its own environment: see `Driver`."""

import os
import sys
from contextlib import suppress
from typing import Any

from tokmend.loaders.probe import (
    BATCH_TEXTS,
    LONGER_CHAT,
    MODEL_INPUTS,
    PAIR,
    PAIR_TEXTS,
    TRAIT_CHATS,
    Driver,
    Json,
    Traits,
    without_dropout,
)


class TransformersDriver(Driver):
    @staticmethod
    def start() -> None:
        from datetime import UTC, datetime
        from types import SimpleNamespace

        from tokmend.loaders.import_index import KeptIndex
        from tokmend.tokenizer.shared_models import share_models_everywhere

        share_models_everywhere()
        with KeptIndex():
            import transformers

            _ = transformers.AutoTokenizer, transformers.PreTrainedTokenizerFast

        TransformersDriver._keep_token_tables(transformers.PreTrainedTokenizer)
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
    def _keep_token_tables(slow_base: type) -> None:
        """A slow tokenizer works these out anew for each token that it decodes.

        Nothing changes them here once it has loaded, so from then on they are kept.
        """
        from copy import copy
        from inspect import getattr_static

        def keeping(name: str, usual: Any) -> Any:
            def read(tokenizer: Any) -> Any:
                kept = vars(tokenizer).get("_kept_tables", {})
                if name not in kept:
                    kept[name] = usual.fget(tokenizer)
                return copy(kept[name])

            return usual.getter(read)

        for name in ("added_tokens_encoder", "all_special_ids", "all_special_tokens"):
            if isinstance(usual := getattr_static(slow_base, name, None), property):
                setattr(slow_base, name, keeping(name, usual))

    @staticmethod
    def explain(error: BaseException) -> Json:
        """Name the class, if it came to one, its type of model, and the files that it wants."""
        import re
        import traceback

        if named := re.search(r"Tokenizer class (\w+) does not exist", str(error)):
            fast = f"{named[1]}Fast"
            return {"chosen": fast if fast in dir(sys.modules["transformers"]) else ""}
        for frame, _ in traceback.walk_tb(error.__traceback__):
            chosen: Any = frame.f_locals.get("cls")
            if names := getattr(chosen, "vocab_files_names", None):
                wanted = {key: name for key, name in names.items() if isinstance(name, str)}
                model = getattr(getattr(chosen, "model", None), "__name__", None)
                return {"chosen": chosen.__name__, "wanted": wanted, "model": model}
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

    @staticmethod
    def _from_processor(path: str, options: Json) -> Any:
        """Return the processor's tokenizer, with the processor's chat template."""
        import re

        from transformers import (
            AutoProcessor,
            AutoTokenizer,
            PreTrainedTokenizerBase,
            ProcessorMixin,
        )

        try:
            processor = AutoProcessor.from_pretrained(path, **options)
            native = getattr(processor, "tokenizer", processor)
            if not isinstance(native, PreTrainedTokenizerBase):
                return AutoTokenizer.from_pretrained(path, **options)
            template = getattr(processor, "chat_template", None)
        except Exception as error:
            # The parts for images need packages that are not installed. The rest is still read.
            if not re.search(r"(?i)\bPIL\b|pillow|torch|(image|video).?processor", str(error)):
                raise
            native = AutoTokenizer.from_pretrained(path, **options)
            settings, given = ProcessorMixin.get_processor_dict(path, local_files_only=True)
            template = given.get("chat_template") or settings.get("chat_template")
        native.chat_template = template
        return native

    def __init__(
        self, path: str, slow: bool = False, class_name: str = "", processor: bool = False
    ) -> None:
        import transformers

        options = {"trust_remote_code": False, "local_files_only": True}
        if processor:
            self.native = self._from_processor(path, options)
        elif class_name:
            # The name is a repo's text, so it must not reach anything but a tokenizer class.
            named: Any = getattr(transformers, class_name, None)
            if transformers.PreTrainedTokenizerBase not in getattr(named, "__mro__", ()):
                raise ImportError(f"there is no class {class_name}")
            self.native = named.from_pretrained(path, **options)
        else:
            choice = {"use_fast": False} if slow else {}
            self.native = transformers.AutoTokenizer.from_pretrained(path, **options, **choice)
        vars(self.native)["_kept_tables"] = {}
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
        # Servers call mistral-common themselves, and never this wrapper around it.
        if type(native).__module__.endswith("mistral_common"):
            return {}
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
            "len(tokenizer)": self._length,
            PAIR: lambda: native(*PAIR_TEXTS)["input_ids"],
            **{name: partial(getattr, native, name) for name in [*roles, "model_max_length"]},
            MODEL_INPUTS: lambda: sorted(native("a")),
            **{name: partial(render, **chat) for name, chat in TRAIT_CHATS.items()},
        }

    def _length(self) -> int:
        """Return `len(tokenizer)`. The usual way to count copies the whole vocabulary."""
        from transformers import PreTrainedTokenizerFast

        if type(self.native).__len__ is PreTrainedTokenizerFast.__len__:
            backend = self.native.backend_tokenizer
            # A Unigram vocabulary may list a token twice.
            if type(model := backend.model).__name__ != "Unigram":
                added = {token.content for token in backend.get_added_tokens_decoder().values()}
                outside = sum(model.token_to_id(token) is None for token in added)
                return int(backend.get_vocab_size(with_added_tokens=False)) + outside
        return len(self.native)

    def usage(self, **settings: Any) -> Json:
        """`settings` may have a wrapper's own `max_length`, and `lower` if it lower-cases."""
        native = self.native
        limit = settings.get("max_length") or native.model_max_length
        # Transformers says "no limit" with a huge number.
        limit = int(limit) if type(limit) in (int, float) and limit < 1e15 else None

        def ids(encoded: Any) -> list[int]:
            return list(map(int, encoded))

        def chat() -> list[int]:
            text = native.apply_chat_template(
                LONGER_CHAT, tokenize=False, add_generation_prompt=True
            )
            return ids(self.encode(text, False))

        readers: Traits = {
            "methods": self._own_methods,
            "model_inputs": lambda: sorted(native("a")),
            "max_length": lambda: limit,
            "padding_side": lambda: str(native.padding_side),
            "pad_id": lambda: int(native.pad_token_id),
            "pair": lambda: ids(native(*PAIR_TEXTS)["input_ids"]),
            "bare_pair": lambda: ids(native(*PAIR_TEXTS, add_special_tokens=False)["input_ids"]),
            "pair_types": lambda: ids(native(*PAIR_TEXTS)["token_type_ids"]),
            "chat": chat,
            "added_tokens": lambda: dict(native.get_added_vocab()),
        }
        found = {}
        for name, read in readers.items():
            with suppress(BaseException):
                found[name] = read()
        texts = [text.lower() if settings.get("lower") else text for text in BATCH_TEXTS]
        try:
            rows = native(texts, padding=True, truncation=bool(limit), max_length=limit)
            found["batch"] = list(map(len, rows["input_ids"]))
        except BaseException as error:  # A Rust panic is not an Exception.
            found["batch_error"] = " ".join(str(error).split())[:200]
        finally:
            # A call leaves its settings in the tokenizer, where `export` would find them.
            with suppress(BaseException):
                native("a")
        return found

    def _own_methods(self) -> list[str]:
        """List the public methods that the model's class adds, without the steps of its work."""
        import inspect

        import transformers

        steps = {"bpe", "get_spm_processor", "update_post_processor", "preprocess_text", "vocab"}
        bases = transformers.PreTrainedTokenizer, transformers.PreTrainedTokenizerFast
        usual = steps.union(*map(dir, bases))
        owners = [owner for owner in type(self.native).__mro__ if ".models." in owner.__module__]
        members = (member for owner in owners for member in vars(owner).items())
        names = {name for name, member in members if inspect.isfunction(member)}
        return sorted(name for name in names - usual if not name.startswith("_"))
