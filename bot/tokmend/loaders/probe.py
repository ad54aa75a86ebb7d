"""Runs one real loader and answers questions about it, as frames of JSON.

This script runs in a runtime's own environment, so it imports nothing from tokmend. It serves
tokenizers 0.13 to 1.0, transformers 4 and 5, and sentencepiece.
"""

import ctypes
import importlib
import json
import math
import mmap
import os
import re
import resource
import signal
import struct
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Spans = list[tuple[int, int]] | None

_LENGTH = struct.Struct("<Q")
_PR_SET_PDEATHSIG = 1
_FORBIDDEN = {"socket.connect", "socket.getaddrinfo", "socket.sendto", "pickle.find_class"}
PAIR_TEXTS = ("a b", "c")
PAIR, BARE_PAIR = "a pair of texts", "a bare pair of texts"
_CHAT = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi there"}]


class ForbiddenError(Exception):
    """A loader reached for the network, or for a pickle."""


class Tokenizers:
    """tokenizers before 1.0. Like every loader here, it runs without padding or truncation."""

    def __init__(self, native: Any) -> None:
        self.saved = {
            k: " ".join(str(getattr(native, k)).split()) for k in ("truncation", "padding")
        }
        self.native = self.plain(native)

    def plain(self, native: Any) -> Any:
        native.no_truncation()
        native.no_padding()
        _without_dropout(native)
        return native

    def encode(self, text: str, special: bool) -> Any:
        return self.native.encode(text, add_special_tokens=special).ids

    def decode(self, ids: list[int], skip_special: bool) -> Any:
        return self.native.decode(ids, skip_special_tokens=skip_special)

    def token(self, token_id: int) -> Any:
        return self.native.id_to_token(token_id)

    def spans(self, text: str) -> Spans:
        return getattr(self.native.encode(text), "offsets", None)

    def pair(self) -> Any:
        return self.native.encode(*PAIR_TEXTS).ids

    def traits(self) -> Json:
        return {
            "vocab_size": lambda: self.native.get_vocab_size(with_added_tokens=False),
            "len(tokenizer)": self.native.get_vocab_size,
            PAIR: self.pair,
            "truncation": lambda: self.saved["truncation"],
            "padding": lambda: self.saved["padding"],
        }


class CompiledTokenizers(Tokenizers):
    """tokenizers from 1.0 on."""

    def plain(self, native: Any) -> Any:
        native.truncation = native.padding = None
        return native.compile()

    def pair(self) -> Any:
        return self.native.encode(PAIR_TEXTS).ids


class Transformers:
    def __init__(self, path: str, slow: bool, generic: bool) -> None:
        import transformers

        opener = transformers.PreTrainedTokenizerFast if generic else transformers.AutoTokenizer
        choice = {"use_fast": False} if slow else {}
        self.native = opener.from_pretrained(
            path, trust_remote_code=False, local_files_only=True, **choice
        )
        self.fast = getattr(self.native, "is_fast", False)
        if self.fast:
            _without_dropout(self.native.backend_tokenizer)

    def encode(self, text: str, special: bool) -> Any:
        return self.native(text, add_special_tokens=special)["input_ids"]

    def decode(self, ids: list[int], skip_special: bool) -> Any:
        return self.native.decode(ids, skip_special_tokens=skip_special)

    def token(self, token_id: int) -> Any:
        return self.native.convert_ids_to_tokens(token_id)

    def spans(self, text: str) -> Spans:
        return self.native(text).encodings[0].offsets if self.fast else None

    def traits(self) -> Json:
        native = self.native
        roles = ("bos", "eos", "unk", "sep", "pad", "cls", "mask")
        return {
            "vocab_size": lambda: native.vocab_size,
            "len(tokenizer)": lambda: len(native),
            PAIR: lambda: native(*PAIR_TEXTS)["input_ids"],
            **{f"{r}_token_id": lambda r=r: getattr(native, f"{r}_token_id") for r in roles},
            "model_max_length": lambda: native.model_max_length,
            "model inputs": lambda: sorted(native("a")),
            "a chat": lambda: native.apply_chat_template(_CHAT, tokenize=False),
            "a prompt": lambda: native.apply_chat_template(
                _CHAT[:1], tokenize=False, add_generation_prompt=True
            ),
        }


class Sentencepiece:
    def __init__(self, path: str) -> None:
        from sentencepiece import SentencePieceProcessor

        self.native = SentencePieceProcessor(model_file=path)

    def encode(self, text: str, special: bool) -> Any:
        return self.native.encode(text)

    def decode(self, ids: list[int], skip_special: bool) -> Any:
        return self.native.decode(ids)

    def token(self, token_id: int) -> Any:
        return self.native.id_to_piece(token_id)

    def spans(self, text: str) -> Spans:
        if hasattr(self.native, "encode_as_offset_mapping"):
            return list(self.native.encode_as_offset_mapping(text)["offsets"])
        return [(p.begin, p.end) for p in self.native.encode_as_immutable_proto(text).pieces]

    def traits(self) -> Json:
        return {"vocab_size": self.native.get_piece_size}


Loader = Tokenizers | Transformers | Sentencepiece

_loaded: dict[tuple[str, bool], Loader] = {}


def _without_dropout(native: Any) -> None:
    if getattr(native.model, "dropout", None):
        native.model.dropout = None


def _loader(request: Json) -> Loader:
    key = (request["directory"], request["slow"])
    if key not in _loaded:
        # The path is relative, as transformers takes hints from a path and quotes it in errors.
        os.chdir(request["directory"])
        _loaded[key] = _load(request["library"], request["path"], request)
    return _loaded[key]


def _load(library: str, path: str, request: Json) -> Loader:
    if library == "transformers":
        return Transformers(path, request["slow"], request["generic"])
    if library == "sentencepiece":
        return Sentencepiece(path)
    native = importlib.import_module(library).Tokenizer.from_file(path)
    return CompiledTokenizers(native) if hasattr(native, "compile") else Tokenizers(native)


def start(request: Json) -> None:
    library = importlib.import_module(request["library"])
    if request["library"] == "transformers":
        _ = library.AutoTokenizer, library.PreTrainedTokenizerFast
        _raise_instead_of_false(library.PreTrainedTokenizerBase)
    if hasattr(library, "set_max_threads"):
        library.set_max_threads(1)
    sys.addaudithook(_forbid)


def _raise_instead_of_false(base: Any) -> None:
    """transformers 4 swallows some errors, such as sentencepiece's, and returns False."""
    original = base.from_pretrained.__func__

    def from_pretrained(cls: Any, *arguments: Any, **options: Any) -> Any:
        if (loaded := original(cls, *arguments, **options)) is False:
            raise ValueError(f"{cls.__name__} gives False instead of a tokenizer")
        return loaded

    base.from_pretrained = classmethod(from_pretrained)


def _forbid(event: str, arguments: object) -> None:
    if event in _FORBIDDEN:
        raise ForbiddenError(f"a probe may not use {event}")


def load(request: Json) -> Json:
    loader = _loader(request)
    unknown = None
    if isinstance(loader, Sentencepiece):
        unknown = loader.native.unk_id()
    elif isinstance(loader, Transformers):
        with suppress(Exception):
            unknown = int(loader.native.unk_token_id)
    fast = getattr(loader, "fast", False)
    return {"name": type(loader.native).__name__, "fast": fast, "unknown_id": unknown}


def unload(request: Json) -> None:
    _loaded.pop((request["directory"], request["slow"]), None)
    os.chdir("/")


def read_config(request: Json) -> None:
    from transformers import AutoConfig

    os.chdir(request["directory"])
    AutoConfig.from_pretrained(request["path"], trust_remote_code=False)


def encode(request: Json) -> list[Json]:
    loader = _loader(request)
    return [_encode_one(loader, text, request["parts"]) for text in request["texts"]]


def _encode_one(loader: Loader, text: str, parts: list[str]) -> Json:
    result: Json = {}
    try:
        ids, bare = (list(map(int, loader.encode(text, special))) for special in (True, False))
        result = {"ids": ids, "bare": bare}
        if "tokens" in parts:
            result["tokens"] = [loader.token(each) or "" for each in ids]
        if "spans" in parts:
            result["spans"] = loader.spans(text)
        if "decoded" in parts:
            result["decoded"] = [loader.decode(ids, skip) for skip in (False, True)]
        if "round_trip" in parts:
            result["round_trip"] = loader.decode(bare, False)
    except BaseException as error:  # A Rust panic is not an Exception.
        result["error"] = _describe(error)
    return result


def traits(request: Json) -> dict[str, str]:
    """Whatever else users see of a tokenizer. One that raises is left out."""
    found = {}
    for name, read in _loader(request).traits().items():
        with suppress(BaseException):
            found[name] = str(read())
    return found


_OPERATIONS = {each.__name__: each for each in (start, load, unload, read_config, encode, traits)}


def _describe(error: BaseException) -> str:
    if isinstance(error, MemoryError):
        return "needs more memory than the limit"
    kind, said = type(error).__name__, " ".join(str(error).split())[:400]
    return said if kind == "Exception" else f"{kind}: {said}"


def _failure(error: BaseException) -> Json:
    failure: Json = {"reason": _describe(error), "kind": type(error).__name__}
    if named := re.search(r"Tokenizer class (\w+) does not exist", str(error)):
        fast = f"{named[1]}Fast"
        return failure | {"chosen": fast if fast in dir(sys.modules["transformers"]) else ""}
    for frame, _ in traceback.walk_tb(error.__traceback__):
        chosen: Any = frame.f_locals.get("cls")
        if names := getattr(chosen, "vocab_files_names", None):
            wanted = {key: name for key, name in names.items() if isinstance(name, str)}
            return failure | {"chosen": chosen.__name__, "wanted": wanted}
    return failure


def _answer(request: Json) -> Json:
    # The worker's own limits are inherited, and would run out over many repos.
    _set_limit(resource.RLIMIT_CPU, math.ceil(time.process_time()) + request["cpu_seconds"])
    _set_limit(resource.RLIMIT_AS, _address_space() + request["memory_bytes"])
    try:
        return {"result": _OPERATIONS[request["op"]](request)}
    except BaseException as error:
        return {"failure": _failure(error)}


def _set_limit(kind: int, value: int) -> None:
    hard = resource.getrlimit(kind)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(kind, (value if hard < 0 else min(value, hard), hard))


def _address_space() -> int:
    with suppress(OSError):
        return int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
    return 0


def main() -> None:
    # An idle probe ends with its input. This also ends a busy one when its worker dies.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    _set_limit(resource.RLIMIT_CORE, 0)
    os.chdir("/")
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while header := requests.read(_LENGTH.size):
        request = json.loads(requests.read(_LENGTH.unpack(header)[0]))
        payload = json.dumps(_answer(request), ensure_ascii=False).encode(errors="replace")
        answers.write(_LENGTH.pack(len(payload)) + payload)
        answers.flush()
    os._exit(0)


if __name__ == "__main__":
    main()
