"""The alphabet in which byte-level tokenizers write bytes."""

from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.pipeline import step_types

_VISIBLE = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_OTHERS = [byte for byte in range(256) if byte not in _VISIBLE]

# By byte. Visible Latin-1 characters stand for themselves; the rest are moved past U+00FF.
SYMBOLS = tuple(chr(byte if byte in _VISIBLE else 256 + _OTHERS.index(byte)) for byte in range(256))


def is_byte_level(bundle: Bundle) -> bool:
    return any("ByteLevel" in step_types(bundle, each) for each in ("pre_tokenizer", "normalizer"))
