"""Git LFS pointers, which stand in a repository for large files."""

import re
from typing import NamedTuple

MAX_POINTER_BYTES = 1024

_POINTER = re.compile(
    rb"version https://\S+\r?\n(?:ext-.*\n)*oid sha256:([0-9a-f]{64})\r?\nsize (\d+)\s*"
)


class Pointer(NamedTuple):
    sha256: str
    size: int


def parse_pointer(content: bytes) -> Pointer | None:
    match = _POINTER.fullmatch(content)
    return Pointer(match[1].decode(), int(match[2])) if match else None
