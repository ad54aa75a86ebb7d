"""Show where tokmend's tables differ from llama.cpp's source. `scripts/move-pins` runs this."""

import json
import re
import sys
from pathlib import Path

from tokmend.tokenizer.formats.gguf import vocab
from tokmend.tokenizer.formats.gguf.pretokenizers import PRE_TOKENIZERS

STRING = r'("(?:[^"\\]|\\.)*")'
# A condition on a token's text, and the first thing that is done where it holds.
TEXT_TEST = re.compile(r"if \(false\b(.*?)\)\s*\{\s*special_(\w+?)_ids?\b", re.S)


def strings(pattern, source):
    return {json.loads(found) for found in re.findall(pattern, source)}


def their_tables(checkout):
    source = (checkout / "src/llama-vocab.cpp").read_text()
    keys = strings(STRING, (checkout / "src/llama-arch.cpp").read_text().replace("\\x", "x"))
    tables = {
        "pre-tokenizers": strings(rf"tokenizer_pre\s*==\s*{STRING}", source),
        "normalizer keys": {key for key in keys if is_normalizer_key(key)},
    }
    for condition, role in TEXT_TEST.findall(source):
        name = "stop texts" if role == "eog" else f"texts for {role}"
        # A text that counts for one pre-tokenizer only stands in parentheses, and is left out.
        tables[name] = strings(rf"(?m)^\s*\|\| t\.first == {STRING}", condition)
    return tables


def our_tables():
    by_role = {f"texts for {role}": set(texts.split()) for role, texts in vocab.ROLE_TEXTS.items()}
    return by_role | {
        "stop texts": set(vocab.STOP_TEXTS),
        "pre-tokenizers": set(PRE_TOKENIZERS),
        "normalizer keys": set(filter(is_normalizer_key, vocab.KEY_TYPES)),
    }


def is_normalizer_key(key):
    return key.startswith((f"{vocab.PREFIX}normalizer.", f"{vocab.PREFIX}metaspace."))


def differences(checkout):
    theirs = their_tables(checkout)
    for name, ours in our_tables().items():
        if name not in theirs:
            yield f"{name}: not found in the source, whose layout may have changed"
            continue
        for side, only in (("llama.cpp", theirs[name] - ours), ("tokmend", ours - theirs[name])):
            if only:
                yield f"{name}, only in {side}: {' '.join(sorted(only))}"


if __name__ == "__main__":
    try:
        lines = list(differences(Path(sys.argv[1])))
    except OSError as error:
        sys.exit(f"cannot read {error.filename}: {error.strerror}; give a checkout of llama.cpp")
    print("\n".join(lines) or "The tables agree.")
    sys.exit(bool(lines))
