"""Take out of a text what libraries treat differently in any repo.

A difference that outlasts this is the repo's own.
"""

import re
import unicodedata
from collections.abc import Sequence

_EMOJI = range(0x1F300, 0x1FB00)


def without_rare(text: str) -> str:
    """Remove control characters and recent code points, on which libraries differ."""
    return "".join(filter(_is_settled, text))


def _is_settled(char: str) -> bool:
    category = unicodedata.category(char)
    if char in "\t\n\r" or ord(char) in _EMOJI:
        return True
    return category[0] != "C" and category == unicodedata.ucd_3_2_0.category(char)


def token_finder(tokens: Sequence[str]) -> re.Pattern[str]:
    # Runs of spaces are added tokens in some vocabularies, and ordinary text all the same.
    marked = sorted(filter(str.strip, tokens), key=len, reverse=True)
    return re.compile("|".join(map(re.escape, marked)) or "(?!)")


def ordinary(text: str, finder: re.Pattern[str]) -> str:
    """Remove rare characters, the tokens that `finder` matches, and spaces at the ends."""
    return unicodedata.normalize("NFC", without_rare(finder.sub("", text))).lstrip().rstrip(" ")
