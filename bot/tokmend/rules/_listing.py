"""The added tokens that only a config declares, and the fix that lists them in tokenizer.json."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import filterfalse

from tokmend.core.folders import TOKENIZER
from tokmend.core.text import counted, quote
from tokmend.jsonedit.edits import AppendItem, Edit, SetValue
from tokmend.rules.base import Fix
from tokmend.tokenizer.bundle import Bundle, derived
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.entries import TokenEntry, added_token
from tokmend.tokenizer.formats import working_pipeline
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.names import contested_names
from tokmend.tokenizer.operation import Aspect
from tokmend.tokenizer.probes import in_context, spread
from tokmend.tokenizer.tokens import (
    assigned_ids,
    declared_tokens,
    extra_special_tokens,
    role_tokens,
    token_table,
)


@derived
def unlisted_tokens(bundle: Bundle) -> list[TokenEntry]:
    """By id. Empty if some declared id does not hold, which other rules report."""
    if not bundle.has(TOKENIZER) or has_remote_tokenizer(bundle):
        return []
    own = assigned_ids(bundle)
    entries = [each for each in declared_tokens(bundle) if each.content and each.content not in own]
    named = [*role_tokens(bundle).values(), *extra_special_tokens(bundle)]
    if not (entries or any(each.content not in own for each in named)):
        return []
    if not (loaded := working_pipeline(bundle)):
        return []
    if contested_names(bundle) or any(
        token_table(bundle).id_of(e.content) != e.id for e in entries
    ):
        return []
    known = token_table(bundle).base.ids

    def is_whole(entry: TokenEntry) -> bool:
        ids = loaded.ids_or_error(entry.content) if entry.content in known else ()
        return isinstance(ids, tuple) and entry.id in ids

    # Naming a token of the vocabulary as special makes transformers match it whole too.
    special = (replace(e, id=known[e.content]) for e in named if e.content and e.content in known)
    unique = {e.content: e for e in (*special, *entries) if e.content not in own}
    return sorted(filterfalse(is_whole, unique.values()), key=lambda entry: entry.id or 0)


def listing_fix(bundle: Bundle) -> Fix | None:
    if not (entries := unlisted_tokens(bundle)):
        return None
    tokens = [entry.content for entry in entries]
    what = quote(tokens[0]) if len(tokens) == 1 else counted(len(tokens), "token")
    return Fix(
        summary=f"List {what} among the added tokens of {TOKENIZER}; its readers then give the "
        "ids that transformers gives.",
        title=f"Add {what} to {TOKENIZER}",
        edits=partial(_edits, bundle, entries),
        may_change=Aspect.IDS | Aspect.SIZE | Aspect.DECODED,
        only_ids={entry.id or 0 for entry in entries},
        probes=[text for token in spread(tokens, 12) for text in in_context(token)],
        one_answer=True,
    )


def _edits(bundle: Bundle, entries: list[TokenEntry]) -> Iterator[Edit]:
    special = {
        *effective_roles(bundle).values(),
        *(e.content for e in extra_special_tokens(bundle)),
    }
    listed = [added_token(e.content, e.id, e.flags, special=e.content in special) for e in entries]
    if isinstance(bundle.tokenizer.get("added_tokens"), list):
        yield from (AppendItem(TOKENIZER, ("added_tokens",), each) for each in listed)
    else:
        yield SetValue(TOKENIZER, ("added_tokens",), listed)
