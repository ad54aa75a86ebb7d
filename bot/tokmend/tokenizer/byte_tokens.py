"""The tokens that stand for single bytes."""

_VISIBLE = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_OTHERS = [byte for byte in range(256) if byte not in _VISIBLE]

# The byte-level alphabet, by byte. Visible Latin-1 characters stand for themselves.
SYMBOLS = tuple(chr(byte if byte in _VISIBLE else 256 + _OTHERS.index(byte)) for byte in range(256))
_BYTES = {symbol: bytes([byte]) for byte, symbol in enumerate(SYMBOLS)}
# The others never occur in UTF-8.
POSSIBLE_BYTES = tuple(byte for byte in range(0xF5) if byte not in (0xC0, 0xC1))
# The pieces of byte fallback, by byte.
BYTE_PIECES = tuple(f"<0x{byte:02X}>" for byte in range(256))


def to_symbols(text: str) -> str:
    """A text in the byte-level alphabet."""
    return "".join([SYMBOLS[byte] for byte in text.encode()])


def from_symbols(token: str) -> bytes:
    """The bytes of a byte-level token. A character outside the alphabet stands for itself."""
    return b"".join([_BYTES.get(symbol) or symbol.encode() for symbol in token])
