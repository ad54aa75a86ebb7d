"""Tell from its first bytes that a file is not what its name says."""

import re

from tokmend.tokenizer.bundle import Bundle

LFS_POINTER = "a Git LFS pointer"

_SIGNATURES = {
    LFS_POINTER: re.compile(rb"(\xef\xbb\xbf)?version https://(git-lfs|hawser)\.github\.com/spec/"),
    "a web page": re.compile(rb"\s*(<!doctype html|<html[ >].*<(head|body)[ >])", re.I | re.S),
    "a zip archive": re.compile(rb"PK\x03\x04"),
    "a gzip archive": re.compile(rb"\x1f\x8b\x08"),
}


def wrong_format(bundle: Bundle, name: str) -> str | None:
    """What the file is instead, such as "a web page"."""

    def sniff() -> str | None:
        head = bundle.content(name)[:512]
        return next((kind for kind, start in _SIGNATURES.items() if start.match(head)), None)

    return bundle.fact(name, wrong_format, sniff)
