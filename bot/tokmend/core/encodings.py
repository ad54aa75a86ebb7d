"""The one diagnosis of text that was saved as UTF-16, as Windows shells and editors do."""

import codecs


def is_utf16(content: bytes) -> bool:
    return content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def recoded_from_utf16(content: bytes) -> bytes | None:
    """Return the same text in UTF-8, or None unless the content is sound UTF-16."""
    try:
        return content.decode("utf-16").encode() if is_utf16(content) else None
    except UnicodeDecodeError:
        return None
