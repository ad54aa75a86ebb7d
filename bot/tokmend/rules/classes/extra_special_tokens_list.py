from collections.abc import Iterator
from typing import Any

from tokmend.jsonedit.edits import AppendItem, Edit, RemoveValue, RenameKey, SetValue
from tokmend.rules import Bundle, Fix, FixLevel, Loaders, Problem, Severity, rule
from tokmend.tokenizer.bundle import JsonFile
from tokmend.tokenizer.classes import supports_v4
from tokmend.tokenizer.entries import token_entry
from tokmend.tokenizer.tokens import (
    config_added_tokens,
    extra_special_tokens,
    pipeline_added_tokens,
    special_token_files,
)

_NEW, _OLD = "extra_special_tokens", "additional_special_tokens"


@rule(Severity.WARNING, fix=FixLevel.SAFE)
def extra_special_tokens_list(bundle: Bundle) -> Iterator[Problem]:
    """`extra_special_tokens` is a list, where transformers 4 expects an object.

    ## What it finds
    A list under that key, even an empty one, in a file that transformers reads it from. An object
    is valid: its keys become attributes that processors use.

    ## Who is hurt
    Users of transformers 4.47 to 4.57: loading fails with "'list' object has no attribute 'keys'".

    ## Example
    `"extra_special_tokens": ["<|im_start|>", "<|im_end|>"]`, as transformers 5 saves it.

    ## Fix
    Safe. It moves the tokens to `additional_special_tokens`, which both versions read. It is only
    recommended if that list holds other tokens, which transformers 5 has not treated as special.
    """
    listing = [file for file in special_token_files(bundle) if isinstance(file.get(_NEW), list)]
    if not listing or not supports_v4(bundle):
        return
    is_safe = _keeps_special_tokens(bundle, listing)
    effect = "" if is_safe else "; which of them transformers 5 treats as special may change"
    yield Problem(
        listing[0].name,
        (_NEW,),
        f"transformers 4 cannot load the tokenizer: {_NEW} is a list, not an object",
        fix=Fix(
            title="Load in transformers 4",
            summary=f"Move the tokens to {_OLD}, which transformers 4 and 5 both read{effect}.",
            edits=lambda: [edit for file in listing for edit in _merge(file)],
            level=FixLevel.SAFE if is_safe else FixLevel.RECOMMENDED,
            ids_are_the_defect=True,
        ),
        breaks=[Loaders("transformers", since=(4, 47), below=(5,))],
        predicted=True,
    )


def _keeps_special_tokens(bundle: Bundle, listing: list[JsonFile]) -> bool:
    """Where there are several lists, transformers 5 takes only some of them."""
    entries = extra_special_tokens(bundle)
    lists = {(entry.file, entry.path[0]) for entry in entries if isinstance(entry.path[1], int)}
    if len(lists | {(file.name, _NEW) for file in listing}) <= 1:
        return True
    declared = config_added_tokens(bundle) or pipeline_added_tokens(bundle)
    settled = {entry.content for entry in declared if entry.flag("special")}
    first_list = listing[0].name, _NEW
    settled |= {entry.content for entry in entries if (entry.file, entry.path[0]) == first_list}
    return all(entry.content in settled for entry in entries)


def _merge(file: JsonFile) -> list[Edit]:
    moved, present = file.get(_NEW), file.get(_OLD)
    if moved and not file.has(_OLD):
        return [RenameKey(file.name, (_NEW,), _OLD)]
    edits: list[Edit] = [RemoveValue(file.name, (_NEW,))]
    if not isinstance(present, list):
        return [*edits, SetValue(file.name, (_OLD,), moved)] if moved else edits
    known = set(map(_content, present))
    return edits + [AppendItem(file.name, (_OLD,), v) for v in moved if _content(v) not in known]


def _content(value: Any) -> str | None:
    entry = token_entry(value, "", ())
    return entry.content if entry else None
