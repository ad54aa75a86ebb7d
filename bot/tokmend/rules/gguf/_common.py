"""What the rules about GGUF files share."""

import re
from collections.abc import Mapping
from typing import Any

from tokmend.rules import Aspect, Edit, Evidence, Fix, FixLevel, Loaders, Prediction, SetValue
from tokmend.tokenizer.formats.gguf.vocab import TokenType, Vocab

LLAMA_CPP = (Loaders("llama.cpp"),)
CONVERT_AGAIN = "Convert the model again from its source, with a current llama.cpp."
# The rule that sees only the effect of a wrong setting.
IDS_DIFFER = "gguf-ids-differ"
MARKER = re.compile(r"<[^\s<>]{1,48}>|\[/?[A-Z][A-Z_\d]{1,40}\]")

_TEXTS = Aspect.IDS | Aspect.DECODED
_BARRED = re.compile(r"<[|｜].+[|｜]>")
_SHOWN_TO_CLIENTS = re.compile(r"think|tool|function|reason", re.I)


def predicted(text: str, actual: tuple[int, ...] | str, expected: tuple[int, ...]) -> Evidence:
    """Ids from tokmend's own encoder. When llama.cpp is run, its answer takes their place."""
    return Prediction.of(LLAMA_CPP[0], text, actual, expected)


def set_keys(vocab: Vocab, values: Mapping[str, Any]) -> list[Edit]:
    return [SetValue(vocab.file, (key,), value) for key, value in values.items()]


def set_items(vocab: Vocab, key: str, items: Mapping[int, Any]) -> list[Edit]:
    return [SetValue(vocab.file, (key, index), value) for index, value in items.items()]


def gguf_fix(
    summary: str,
    edits: list[Edit],
    may_change: Aspect = _TEXTS,
    level: FixLevel = FixLevel.RECOMMENDED,
) -> Fix:
    """llama.cpp is a GGUF's only loader, so a defect shows in the ids on which "all" agree."""
    return Fix(
        summary=summary,
        edits=edits,
        may_change=may_change,
        level=level,
        ids_are_the_defect=True,
    )


def marker_type(token: str, special: bool | None = None) -> int:
    """The type that a converter gives an added token. Control tokens are hidden from clients."""
    if special is None:
        special = not _SHOWN_TO_CLIENTS.search(token)
    return int(TokenType.CONTROL if special or _BARRED.fullmatch(token) else TokenType.USER_DEFINED)
