"""The tokens that stand for single bytes."""

_VISIBLE = {*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)}
_OTHERS = [byte for byte in range(256) if byte not in _VISIBLE]

# The byte-level alphabet, by byte. Visible Latin-1 characters stand for themselves.
SYMBOLS = tuple(chr(byte if byte in _VISIBLE else 256 + _OTHERS.index(byte)) for byte in range(256))
# The pieces of byte fallback, by byte.
BYTE_PIECES = tuple(f"<0x{byte:02X}>" for byte in range(256))
