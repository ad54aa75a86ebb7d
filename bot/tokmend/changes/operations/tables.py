"""Check the names of tokens, and that an operation leaves the other tokens at their ids."""

import re
from collections.abc import Collection, Iterator, Mapping

from tokmend.core.errors import RefusedError
from tokmend.core.folders import is_sentencepiece
from tokmend.core.text import quote
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.class_files import renumbers
from tokmend.tokenizer.formats import formats_in, working_pipeline
from tokmend.tokenizer.tokens import token_table
from tokmend.tokenizer.vocabulary import Vocabulary

_LONGEST_NAME = 1000


def require_usable_name(token: str) -> None:
    if not token:
        raise RefusedError("a token's name cannot be empty")
    if len(token) > _LONGEST_NAME:
        raise RefusedError(f"{quote(token)} is longer than {_LONGEST_NAME:,} characters")
    if re.search("[\ud800-\udfff]", token):
        raise RefusedError(f"{quote(token)} is not valid Unicode")


def vocabularies(bundle: Bundle) -> list[Vocabulary]:
    """Every table of tokens in the folder."""
    return [table for held in formats_in(bundle) if (table := held.vocabulary())]


def require_ids(
    before: Bundle,
    after: Bundle,
    *,
    renamed: Mapping[str, str] = {},
    added: Mapping[str, int] = {},
    removed: Collection[str] = (),
) -> Iterator[str]:
    """Refuse unless every file's table differs in these ways alone."""
    loaded = working_pipeline(after)
    for token, token_id in added.items():
        if loaded and (given := loaded.id_of(token)) != token_id:
            raise RefusedError(
                f"{quote(token)} would get id {token_id} in transformers and {given} elsewhere, "
                "as the files list different tokens; run `tokmend check` first"
            )
    old, new = token_table(before), token_table(after)
    tables = zip(vocabularies(before), vocabularies(after), strict=True)
    sides = [(was.file, was.ids, now.ids) for was, now in tables]
    # A token that loading made up an id for goes with its role.
    lasting = {t: i for t, i in old.all_ids().items() if t in new.appended or t not in old.appended}
    loads = new.all_ids()
    if is_sentencepiece(old.base.file) and not renumbers(before, old.base.file):
        # The class numbers these by itself, which only the trials of real loaders show.
        loads |= {token: lasting[token] for token in new.appended.keys() & old.appended.keys()}
    for place, was, now in (*sides, ("the configs", lasting | dict(added), loads)):
        wanted = {renamed.get(token, token): i for token, i in was.items() if token not in removed}
        if wanted != now:
            moved = next(t for t in (*wanted, *now) if wanted.get(t) != now.get(t))
            raise RefusedError(f"{quote(moved)} would not keep its id in {place}")
    size = f"stays {old.size:,}" if old.size == new.size else f"becomes {new.size:,}"
    yield f"The size {size}, and every other token keeps its id."
