"""Small tiktoken tables and tekken.json files, and tiktoken's way to encode in plain Python."""

import base64
import json
import random
from itertools import pairwise

BYTES = [bytes([value]) for value in range(256)]
# Words and the white space between them.
PATTERN = r"\S+|\s+"


def random_tokens(seed, count=60, alphabet=b"abc"):
    """The bytes, and then tokens that each join two earlier ones."""
    chance, parts = random.Random(seed), [bytes([value]) for value in alphabet]
    while len(parts) < count:
        joined = chance.choice(parts) + chance.choice(parts)
        if joined not in parts and len(joined) < 7:
            parts.append(joined)
    return [*BYTES, *parts[len(alphabet) :]]


def table_of(tokens, newline=b"\n"):
    lines = (b"%s %d" % (base64.b64encode(token), rank) for rank, token in enumerate(tokens))
    return newline.join(lines) + newline


def tekken_of(tokens, specials=24, **config):
    sizes = {"default_vocab_size": len(tokens) + specials, "default_num_special_tokens": specials}
    vocab = [
        {"rank": rank, "token_bytes": base64.b64encode(token).decode(), "token_str": None}
        for rank, token in enumerate(tokens)
    ]
    settings = {"pattern": PATTERN, "version": "v3", "num_vocab_tokens": len(tokens)}
    return json.dumps({"config": settings | sizes | config, "vocab": vocab})


def encode_word(tokens, word):
    """Take a word that is a token whole, and else keep joining the pair of the lowest rank."""
    ranks = {token: rank for rank, token in enumerate(tokens)}
    parts = [word] if word in ranks else [bytes([value]) for value in word]
    while joins := [
        (ranks[left + right], at)
        for at, (left, right) in enumerate(pairwise(parts))
        if left + right in ranks
    ]:
        at = min(joins)[1]
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return [ranks[part] for part in parts]
