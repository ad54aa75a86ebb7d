"""The fix for a text file that was saved as UTF-16."""

from collections.abc import Callable

from tokmend.core.encodings import recoded_from_utf16
from tokmend.jsonedit.edits import Splice
from tokmend.rules import Fix, FixLevel


def recoding_fix(name: str, content: bytes, tidy: Callable[[bytes], bytes] = bytes) -> Fix | None:
    """Return the fix that saves the file as UTF-8, or None if it is not UTF-16."""
    if (recoded := recoded_from_utf16(content)) is None:
        return None
    return Fix(
        title=f"Make {name} load",
        summary=f"Save {name} as UTF-8.",
        edits=[Splice(name, 0, len(content), tidy(recoded))],
        level=FixLevel.SAFE,
    )
