"""Open folders in one real loader and print what it gives. This runs in the loader's environment.

It reads a folder's path from each line of input, and answers each with a line of JSON.
"""

import json
import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

TEXTS = (
    "Hello, world!",
    "The quick brown fox jumps over the lazy dog.",
    "I don't think it's ready, but we'll see.",
    "In 2024, prices rose by 3.5% to $1,299.99.",
    'She said: "Meet me at 10:30 (room B-12)."',
    "NASA and the EU signed a MoU in New York",
    "What is the capital of France?",
    "First line\nSecond line\n\nA new paragraph.",
    "def add(a, b):\n    return a + b\n",
    'for (int i = 0; i < n; i++) {\n\tprintf("%d", i);\n}',
    '{"name": "Ada", "tags": [1, 2, 3]}',
    "See https://example.com/docs?page=2 or write to help@example.com.",
    "Le café coûte très cher à Genève.",
    "Über größere Straßen fährt man schneller.",
    "¿Dónde está la estación?",
    "Москва является столицей России.",
    "今天天气很好，我们去公园吧。",
    "東京は日本の首都です。",
    "مرحبا بالعالم",
    "Great job 👍 see you soon 🙂",
)
CHAT = [
    {"role": "user", "content": "What is a tokenizer?"},
    {"role": "assistant", "content": "It turns text into ids."},
]
# transformers 4 guesses a class from the words in a path, so each folder is opened by this name.
NEUTRAL = "folder"


def open_raw():
    from tokenizers import Tokenizer

    native = Tokenizer.from_file(f"{NEUTRAL}/tokenizer.json")
    native.no_padding()
    native.no_truncation()
    return native, lambda text, special: native.encode(text, add_special_tokens=special).ids, dict


def open_transformers():
    from transformers import AutoTokenizer

    loaded = AutoTokenizer.from_pretrained(NEUTRAL, trust_remote_code=False, local_files_only=True)
    if loaded is False:
        raise ValueError("it gives False instead of a tokenizer")
    native = loaded.backend_tokenizer if getattr(loaded, "is_fast", False) else None

    def encode(text, special):
        return loaded(text, add_special_tokens=special)["input_ids"]

    def chat():
        """The ids of a rendered chat, here and in tokenizer.json alone."""
        found = {}
        with suppress(BaseException):
            text = loaded.apply_chat_template(CHAT, tokenize=False)
            found["chat"] = encode(text, False)
            found["raw chat"] = open_raw()[1](text, False)
        return found

    return native, encode, chat


def observe(opener):
    try:
        native, encode, chat = opener()
    except BaseException as error:  # A Rust panic is not an Exception.
        return {"failure": "load", "error": f"{type(error).__name__}: {error}"[:500]}
    random = bool(native and getattr(native.model, "dropout", None))
    if random:
        native.model.dropout = None
    try:
        sides = {"ids": True, "bare": False}
        found = {k: [list(map(int, encode(t, on))) for t in TEXTS] for k, on in sides.items()}
    except BaseException as error:
        return {"failure": "encode-raises", "error": f"{type(error).__name__}: {error}"[:500]}
    return found | chat() | {"random": random}


def main():
    opener = open_raw if sys.argv[1] == "raw" else open_transformers
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for line in sys.stdin:
            Path(NEUTRAL).symlink_to(json.loads(line))
            print(json.dumps(observe(opener)), file=answers, flush=True)
            Path(NEUTRAL).unlink()


if __name__ == "__main__":
    main()
