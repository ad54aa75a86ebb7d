"""What a value of the wrong type in a config file was meant to be."""

import re
from contextlib import suppress
from typing import Any

import msgspec

from tokmend.core.folders import ADDED_TOKENS, TOKENIZER_CONFIG
from tokmend.jsonedit.pointers import JsonPath, is_id
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.formats import base_vocabulary
from tokmend.tokenizer.tokens import ROLES, assigned_ids, token_table

TOKEN_FLAGS = ("special", "normalized", "lstrip", "rstrip", "single_word")
_SWITCH = re.compile(
    r"(add|do|use|clean_up|strip|tokenize|trim|split|keep|remove|tie|is)_\w+|legacy"
)
_WORDS = {"true": True, "false": False, "yes": True, "no": False, "null": None, "none": None}
_NUMBER = re.compile(r"-?\d{1,40}(\.\d{1,20})?(e[+-]?\d{1,2})?")
_TEXT_KEY = re.compile(r"content|\w*(_token|version|name|path|template|_type|_class)")
_TEXT_TABLES = ("id2label", "label2id")
_LISTS = ("additional_special_tokens", "model_input_names", "never_split", "architectures")


def retyped(bundle: Bundle, file: str, path: JsonPath, value: Any) -> tuple[Any] | None:
    """The same value in the type that its place suggests, if that is another and there is one."""
    key = str(path[-1])
    if file == ADDED_TOKENS:
        return _parsed(value)
    if path[0] in _TEXT_TABLES:
        return None
    if key in ROLES or (len(path) > 1 and path[-2] == _LISTS[0]):
        return _as_token(bundle, value) or _as_described(file, key, value)
    if isinstance(value, str) and any(str(key).endswith("_token_id") for key in path[-2:]):
        return _parsed(value) or _as_id(bundle, value)
    if key in _LISTS:
        return _as_list(value) if isinstance(value, str) else None
    if key == "tokenizer_class":
        return unwrapped(value)
    if key.endswith("_side"):
        return (value.lower(),) if isinstance(value, str) and value != value.lower() else None
    if key in TOKEN_FLAGS or _SWITCH.fullmatch(key):
        if value in ("0", "1") or (is_id(value) and value in (0, 1)):
            return (bool(int(value)),)
    elif _TEXT_KEY.fullmatch(key) or (isinstance(path[-1], int) and "_id" not in str(path[-2])):
        return None
    if isinstance(value, float) and value.is_integer() and re.search("_(id|size|length)$", key):
        return (int(value),)
    return _parsed(value)


def _parsed(value: Any) -> tuple[Any] | None:
    if not isinstance(value, str):
        return None
    if (text := value.strip().lower()) in _WORDS:
        return (_WORDS[text],)
    if match := _NUMBER.fullmatch(text):
        return (float(text) if match[1] or match[2] else int(text),)
    return None


def unwrapped(value: Any) -> tuple[Any] | None:
    """The item of a list that holds only one."""
    return (value[0],) if isinstance(value, list) and len(value) == 1 else None


def _as_list(text: str) -> tuple[Any] | None:
    """Nothing says how to split a text with commas or spaces, unless it is a list in JSON."""
    with suppress(msgspec.DecodeError, UnicodeEncodeError):
        return (msgspec.json.decode(text or "[]", type=list[str]),)
    return None if re.search(r"[,\s]", text) else ([text],)


def _as_described(file: str, key: str, value: Any) -> tuple[Any] | None:
    """Each of the two files that name tokens has its own way to give one with its flags."""
    if not isinstance(value, dict) or "__type" in value:
        return None
    if not isinstance(content := value.get("content"), str):
        return None
    if file == TOKENIZER_CONFIG:
        return ({"__type": "AddedToken", **value},)
    return None if key in ROLES else (content,)


def _as_id(bundle: Bundle, token: str) -> tuple[Any] | None:
    with suppress(UnreadableError):
        if (token_id := token_table(bundle).id_of(token)) is not None:
            return (token_id,)
    return None


def _as_token(bundle: Bundle, value: Any) -> tuple[Any] | None:
    if item := unwrapped(value):
        return item if isinstance(item[0], str) else _as_token(bundle, item[0])
    if is_id(value):
        with suppress(UnreadableError):
            vocabulary = base_vocabulary(bundle)
            tokens = {i: token for token, i in assigned_ids(bundle).items()}
            if token := tokens.get(value) or (vocabulary and vocabulary.tokens.get(value)):
                return (token,)
    return None


def is_respelling(value: Any) -> bool:
    """Whether `retyped` only writes this value another way, and looks up no token by its id."""
    inner = value[0] if isinstance(value, list) and value else value
    return not is_id(inner)
