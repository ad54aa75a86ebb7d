"""Open folders as each consumer does, and print what they give. Runs in the loader's environment.

Each line of input is a JSON request: `folder`, `consumers`, `probes` and, if the files name one,
`class`. Each line of output maps those consumers to their observations. Every consumer runs in a
fork, so a crash is a result and nothing is carried from one folder to the next.
"""

import gc
import json
import os
import resource
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path

CHAT = [
    {"role": "user", "content": "What is a tokenizer?"},
    {"role": "assistant", "content": "It turns text into ids."},
]
BATCH = ["Hi", "A somewhat longer text than the first."]
# transformers 4 guesses a class from the words in a path, so each folder is opened by this name.
NEUTRAL = "folder"
OFFLINE = {"trust_remote_code": False, "local_files_only": True}
CPU_SECONDS = 120


def describe(error):
    return f"{type(error).__name__}: {' '.join(str(error).split())}"[:500]


def attempt(function, *arguments):
    """Return the function's result, or None if it raises."""
    try:
        return function(*arguments)
    except BaseException:  # A Rust panic is not an Exception.
        return None


def switch_dropout_off(native):
    """Return whether it was on."""
    was_on = bool(native and getattr(native.model, "dropout", None))
    if was_on:
        native.model.dropout = None
    return was_on


def encode_probes(encode, probes):
    """Encode each group of probes. Only a failure on an ordinary text raises."""
    return {
        "text": [encode(text, None, True) for text in probes["texts"]],
        "bare text": [encode(text, None, False) for text in probes["texts"]],
        "spacing": [attempt(encode, text, None, True) for text in probes["spacing"]],
        "prompt": [attempt(encode, text, None, True) for text in probes["prompts"]],
        "pair": [attempt(encode, *pair, True) for pair in probes["pairs"]],
    }


def observe_file(native, probes):
    """Observe tokenizer.json alone: first with its saved padding and truncation, then without."""
    random = switch_dropout_off(native)
    batch = attempt(native.encode_batch, [*BATCH, "word " * 3000]) or []
    lengths = [len(encoding.ids) for encoding in batch]
    abilities = {"a batch": bool(batch), "a batch of one length": len(set(lengths)) == 1}
    limit = native.truncation and native.truncation["max_length"]
    native.no_padding()
    native.no_truncation()

    def encode(text, second, special):
        return native.encode(text, second, add_special_tokens=special).ids

    ids = encode_probes(encode, probes)
    ids["chat"] = [probes["chat"] and attempt(encode, probes["chat"], None, False)]
    return {
        "ids": ids,
        "abilities": [name for name, works in abilities.items() if works],
        "limit": limit,
        "random": random,
    }


def observe_tokenizer(tokenizer, probes):
    is_fast = getattr(tokenizer, "is_fast", False)
    random = switch_dropout_off(getattr(tokenizer, "backend_tokenizer", None) if is_fast else None)

    def encode(text, second, special):
        return list(map(int, tokenizer(text, second, add_special_tokens=special)["input_ids"]))

    ids = encode_probes(encode, probes)
    chat = attempt(lambda: tokenizer.apply_chat_template(CHAT, tokenize=False))
    ids["chat"] = [chat and attempt(encode, chat, None, False)]
    batch = attempt(lambda: tokenizer(BATCH, padding=True)["input_ids"])
    ids["padded batch"] = [batch and [int(token) for row in batch for token in row]]
    pair = attempt(lambda: dict(tokenizer(*probes["pairs"][0]))) or {}
    return {
        "class": type(tokenizer).__name__,
        "ids": ids,
        "abilities": [name for name in dir(type(tokenizer)) if not name.startswith("_")],
        "inputs": sorted(tokenizer(BATCH[0])),
        "type ids": pair.get("token_type_ids"),
        "limit": attempt(int, tokenizer.model_max_length),
        "padding side": tokenizer.padding_side,
        "eos": attempt(getattr, tokenizer, "eos_token_id"),
        "pad": attempt(getattr, tokenizer, "pad_token_id"),
        "chat": chat,
        "random": random,
    }


def observe_sentences(tokenizer, probes):
    """Make the call that sentence-transformers makes, since the library itself needs PyTorch."""
    path = Path(NEUTRAL, "sentence_bert_config.json")
    settings = json.loads(path.read_bytes()) if path.exists() else {}
    texts = [text.strip() for text in (*BATCH, *probes["prompts"], "word " * 3000)]
    texts = [text.lower() for text in texts] if settings.get("do_lower_case") else texts
    limit = settings.get("max_seq_length")
    rows = attempt(lambda: tokenizer(texts, padding=True, truncation=True, max_length=limit))
    seen = observe_tokenizer(tokenizer, probes)
    seen["ids"]["embedded batch"] = [rows and [token for row in rows["input_ids"] for token in row]]
    return seen


def observe_head(tokenizer, probes):
    """A classifier's head finds the end of each text in a batch by the config's pad id."""
    from transformers import AutoConfig

    config = attempt(lambda: AutoConfig.from_pretrained(NEUTRAL, **OFFLINE))
    pad = getattr(getattr(config, "text_config", config), "pad_token_id", None)
    seen = observe_tokenizer(tokenizer, probes)
    if pad is not None and pad == seen["pad"]:
        seen["abilities"].append("a head that finds the padding")
    return seen


def open_consumer(consumer, request):
    import transformers

    if consumer == "raw":
        return import_module("tokenizers").Tokenizer.from_file(f"{NEUTRAL}/tokenizer.json")
    if consumer == "named":
        return getattr(transformers, request["class"]).from_pretrained(NEUTRAL, **OFFLINE)
    if consumer == "processor":
        processor = transformers.AutoProcessor.from_pretrained(NEUTRAL, **OFFLINE)
        return getattr(processor, "tokenizer", processor)
    options = {"use_fast": False} if consumer == "slow" else {}
    tokenizer = transformers.AutoTokenizer.from_pretrained(NEUTRAL, **OFFLINE, **options)
    if tokenizer is False:
        raise ValueError("it gives False instead of a tokenizer")
    return tokenizer


def observe(consumer, request):
    observers = {"raw": observe_file, "sentences": observe_sentences, "head": observe_head}
    try:
        opened = open_consumer(consumer, request)
    except BaseException as error:
        return {"failure": "load", "error": describe(error)}
    try:
        return observers.get(consumer, observe_tokenizer)(opened, request["probes"])
    except BaseException as error:
        return {"failure": "encode-raises", "error": describe(error)}


def observe_in_fork(consumer, request):
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
            known = set(sys.modules)
            seen = observe(consumer, request)
            imported = [name for name in sys.modules if name not in known]
            with os.fdopen(writer, "w") as stream:
                json.dump([seen, imported], stream, default=str)
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as stream:
        answer = attempt(json.load, stream)
    os.waitpid(child, 0)
    seen, imported = answer or ({"failure": "load", "error": "the process died"}, [])
    # transformers imports lazily, so later forks start with what this one needed.
    for name in imported:
        attempt(import_module, name)
    return seen


def observe_all(request):
    seen = {}
    for consumer in request["consumers"]:
        # A class that is already loaded is not loaded again under another consumer's name.
        loaded = {found["class"]: found for found in seen.values() if "class" in found}
        same = loaded.get(request.get("class")) if consumer == "named" else None
        seen[consumer] = same or observe_in_fork(consumer, request)
    return seen


def main():
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    gc.disable()
    import_module("transformers").AutoTokenizer  # noqa: B018
    with tempfile.TemporaryDirectory() as scratch, suppress(BrokenPipeError):
        os.chdir(scratch)
        for request in map(json.loads, sys.stdin):
            Path(NEUTRAL).symlink_to(request["folder"])
            print(json.dumps(observe_all(request)), file=answers, flush=True)
            Path(NEUTRAL).unlink()


if __name__ == "__main__":
    main()
