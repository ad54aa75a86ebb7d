"""Texts that show how a tokenizer behaves."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from tokmend.tokenizer.bundle import Bundle, UnreadableError, derived
from tokmend.tokenizer.formats import base_vocabulary, main_format
from tokmend.tokenizer.prompts import prompt_texts
from tokmend.tokenizer.tokens import (
    config_added_tokens,
    extra_special_tokens,
    legacy_added_tokens,
    role_tokens,
)

T = TypeVar("T")

PLAIN_TEXTS = (
    "The quick brown fox jumps over the lazy dog.",
    "Hello, World! It's 2 o'clock; don't be late (again).",
    "a b c",
    "",
)
WHITESPACE_TEXTS = (
    " leading space",
    "trailing space ",
    "two  spaces,   three,    four",
    "tab\tseparated\tvalues",
    "first line\nsecond line\n\nnew paragraph",
    "windows\r\nline",
    "no\u00a0break and\u3000wide",
)
DIGIT_TEXTS = ("1234567890", "pi is 3.14159, e is 2.718", "on 2024-02-29 at 09:30", "total:   42")
CODE_TEXTS = (
    "def add(x, y):\n    return x + y\n",
    'if (a != b && c[0] >= 1) { print("ok"); }',
    "camelCaseName snake_case_name HTTPServer",
    "https://example.org/a?b=c&d=%20",
)
SCRIPT_TEXTS = (
    "café naïve Ångström straße",
    "cafe\u0301 ﬁne Ｗｉｄｅ ①",
    "Привет, мир",
    "Γειά σου κόσμε",
    "你好，世界",
    "こんにちは、カタカナ",
    "안녕하세요",
    "مرحبا بالعالم",
    "שלום עולם",
    "नमस्ते दुनिया",
    "สวัสดีชาวโลก",
)
RARE_TEXTS = ("a rare sign \u4000 here", "\U00020000 \ua66e", "😀 👍🏽 👩‍💻 🇳🇿")
CONTROL_TEXTS = ("nul\x00 bell\x07 escape\x1b[0m", "zero\u200bwidth \ufeffmark soft\u00adhyphen")

STANDARD_TEXTS = (
    PLAIN_TEXTS
    + WHITESPACE_TEXTS
    + DIGIT_TEXTS
    + CODE_TEXTS
    + SCRIPT_TEXTS
    + RARE_TEXTS
    + CONTROL_TEXTS
)
# Converters treat control characters, and spaces at a text's ends, each in their own way.
ORDINARY_TEXTS = tuple(
    text
    for text in STANDARD_TEXTS
    if text and text == text.strip(" ") and text not in CONTROL_TEXTS
)


def spread(items: Sequence[T], most: int) -> list[T]:
    """At most `most` items, evenly spaced, with the first and the last."""
    if len(items) <= most:
        return list(items)
    return [items[index * (len(items) - 1) // (most - 1)] for index in range(most)]


def in_context(token: str) -> tuple[str, ...]:
    return token, f"a{token}b", f"a {token} b", f"{token}\n{token}"


@derived
def named_tokens(bundle: Bundle) -> tuple[str, ...]:
    """What a loader may match whole in a text: added and special tokens, from any readable file."""
    entries = []
    for read in (
        lambda bundle: main_format(bundle).added_tokens(),
        config_added_tokens,
        legacy_added_tokens,
        extra_special_tokens,
    ):
        with suppress(UnreadableError):
            entries += read(bundle)
    with suppress(UnreadableError):
        entries += role_tokens(bundle).values()
    return tuple(dict.fromkeys(entry.content for entry in entries if entry.content))


@derived
def probe_texts(bundle: Bundle) -> tuple[str, ...]:
    """Return the standard texts, and some made from the tokenizer's tokens and chats."""
    texts = list(STANDARD_TEXTS)
    for token in spread(named_tokens(bundle), 12):
        texts += in_context(token)
    with suppress(UnreadableError):
        if vocabulary := base_vocabulary(bundle):
            sample = islice(vocabulary.ids, 0, None, max(1, len(vocabulary.ids) // 96))
            words = [token.removeprefix("##").lstrip("Ġ▁")[:40] for token in sample]
            texts += [" ".join(words[start : start + 8]) for start in range(0, len(words), 8)]
    return tuple(dict.fromkeys([*texts, *prompt_texts(bundle)]))
