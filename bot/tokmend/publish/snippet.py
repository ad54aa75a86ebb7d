"""A few lines of plain transformers code, with which an owner sees a change for themselves."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from tokmend.core import folders
from tokmend.core.patches import Change, Verified
from tokmend.publish.markdown import HOME_PATH, LIVE_SYNTAX
from tokmend.tokenizer.tokens import ROLES

_MOST_LINES = 4
_LONGEST_LINE = 600
_PLAIN_IDS = 'tokenizer("Hello world").input_ids'
_ATTRIBUTES = (*ROLES, "model_max_length", "model_input_names", "padding_side")
_TOKENIZER_CONFIGS = (folders.TOKENIZER_CONFIG, folders.SPECIAL_TOKENS_MAP)
_CHAT = 'chat = [{"role": "user", "content": "Hi"}]'
_RENDERED = "repr(tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True))"
# By the name that the printed lines use: its import, and the line that defines it.
_SETUP = {
    "tokenizer": (
        "from transformers import AutoTokenizer",
        "tokenizer = AutoTokenizer.from_pretrained(repo, **where)",
    ),
    "GenerationConfig": ("from transformers import GenerationConfig", ""),
    "Tokenizer": ("from tokenizers import Tokenizer", ""),
    "cached_file": ("from transformers.utils import cached_file", ""),
    "json": ("import json", ""),
    "chat": ("", _CHAT),
}


def snippet(shown: Sequence[tuple[Verified, str]], repo: str, number: int | None = None) -> str:
    """Write code that prints something else on the pull request than on main.

    `shown` has each change with its folder. Only those in the first one's folder are used.
    """
    folder = shown[0][1]
    wanted = (value for fix, place in shown if place == folder for value in _values(fix, folder))
    short = dict.fromkeys(value for value in wanted if len(value) <= _LONGEST_LINE)
    values = list(short)[:_MOST_LINES] or [_PLAIN_IDS]
    names = re.findall(r"(?<![\w.])\w+", re.sub(r'''"(?:\\.|[^"])*"''', "", " ".join(values)))
    imports, definitions = zip(*(_SETUP[name] for name in _SETUP if name in names), strict=True)
    subfolder = f', "subfolder": {_literal(folder)}' if folder else ""
    branch = f'"refs/pr/{number}"' if number else '"refs/pr/N", where N is the number of this page'
    lines = [
        *sorted(filter(None, imports), key=lambda line: (line.startswith("from"), line)),
        "",
        f"repo = {_literal(repo)}",
        f'where = {{"revision": "main"{subfolder}}}  # then {branch}',
        *filter(None, definitions),
        *(f"print({value})" for value in values),
    ]
    return "\n".join(["```python", *lines, "```"])


def _values(fix: Verified, folder: str) -> Iterator[str]:
    """Yield expressions whose values the change alters, the most telling first."""
    examples = [row.example for row in fix.loaders if row.example] or fix.differences
    example = next((shown for shown in examples if shown.actual != shown.expected), None)
    example = None if example and HOME_PATH.search(example.text) else example
    if example:
        ids = f"tokenizer({_literal(example.text)}).input_ids"
        is_decoded = isinstance(example.actual, str) and isinstance(example.expected, str)
        encoded = f"tokenizer({_literal(example.text)}, add_special_tokens=False).input_ids"
        yield f"repr(tokenizer.decode({encoded}))" if is_decoded else ids
        if fix.loaders:
            return
    seen = [(change, posixpath.relpath(change.file, folder or ".")) for change in fix.changes]
    if any(_is_template(change, name) for change, name in seen):
        # An added feature leaves a plain chat as it was, so the template is shown too.
        yield from ("tokenizer.chat_template", _RENDERED)
    elif settings := [value for change, name in seen if (value := _setting(change, name))]:
        yield from settings
    elif seen and not example:
        yield _stored_value(*seen[0])


def _is_template(change: Change, name: str) -> bool:
    in_config = name == folders.TOKENIZER_CONFIG and change.pointer.startswith("/chat_template")
    return in_config or name == folders.CHAT_TEMPLATE


def _setting(change: Change, name: str) -> str | None:
    """Return the expression with which the libraries show what this change sets, if any."""
    key = change.pointer.removeprefix("/").partition("/")[0]
    if name == folders.GENERATION_CONFIG and key.endswith("_token_id") and key.isidentifier():
        return f"GenerationConfig.from_pretrained(repo, **where).{key}"
    if name in _TOKENIZER_CONFIGS and key in _ATTRIBUTES:
        return f"tokenizer.{key}"
    if name == folders.TOKENIZER and key in ("truncation", "padding"):
        text = '"word " * 2000' if key == "truncation" else '"Hello"'
        return f"len(Tokenizer.from_file({_file(name)}).encode({text}).ids)"
    return None


def _stored_value(change: Change, name: str) -> str:
    if not change.pointer.startswith("/"):
        return _PLAIN_IDS
    # A change within a long text has its line after the pointer.
    pointer = re.sub(r" line \d+$", "", change.pointer)
    *parents, last = (step.replace("~1", "/").replace("~0", "~") for step in pointer.split("/")[1:])
    if name == folders.TOKENIZER or any(step.isdigit() for step in (*parents, last)):
        return "tokenizer.added_tokens_decoder"
    steps = "".join(f".get({_literal(step)}, {{}})" for step in parents)
    return f"json.load(open({_file(name)})){steps}.get({_literal(last)})"


def _file(name: str) -> str:
    return f"cached_file(repo, {_literal(name)}, **where)"


def _literal(value: str) -> str:
    """Write a Python string that can neither end the code block nor mean anything to the Hub."""
    escaped = "".join(_escaped(char) for char in HOME_PATH.sub("(a local path)", value))
    return '"' + LIVE_SYNTAX.sub(lambda match: f"\\x{ord(match[0]):02x}", escaped) + '"'


def _escaped(char: str) -> str:
    if char in '"`':
        return '\\"' if char == '"' else "\\x60"
    return char if char.isprintable() and char != "\\" else char.encode("unicode_escape").decode()
