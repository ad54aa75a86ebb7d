"""The added tokens that only a config declares, and the fix that lists them in tokenizer.json."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tokmend.core.findings import FixLevel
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
    pipeline_added_tokens,
    role_tokens,
    token_table,
)


@derived
def unlisted_tokens(bundle: Bundle) -> list[TokenEntry]:
    """By id. Empty unless listing them gives every added token the id that it declares."""
    if not bundle.has(TOKENIZER) or has_remote_tokenizer(bundle):
        return []
    own, known = assigned_ids(bundle), token_table(bundle).base.ids
    # Naming a token of the vocabulary as special makes transformers match it whole too.
    named = [*role_tokens(bundle).values(), *extra_special_tokens(bundle)]
    special = [
        replace(e, id=known[e.content])
        for e in named
        if e.content not in own and e.content in known
    ]
    unique = {
        token.content: token for token in (*special, *declared_tokens(bundle)) if token.content
    }
    entries = sorted((e for e in unique.values() if e.content not in own), key=_id)
    if not entries or not working_pipeline(bundle) or contested_names(bundle):
        return []
    listed = [*pipeline_added_tokens(bundle), *entries]
    outside = sorted(_id(token) for token in listed if token.content not in known)
    first = token_table(bundle).base.count
    holds = all(known.get(token.content, token.id) == token.id for token in listed)
    return entries if holds and outside == list(range(first, first + len(outside))) else []


def _id(entry: TokenEntry) -> int:
    return entry.id or 0


def listing_fix(bundle: Bundle) -> Fix | None:
    if not (entries := unlisted_tokens(bundle)):
        return None
    tokens = [entry.content for entry in entries]
    what = quote(tokens[0]) if len(tokens) == 1 else counted(len(tokens), "token")
    effect = "its readers then give the ids that transformers gives"
    if shifted := _renumbered(bundle):
        effect = "the later tokens then load at the ids that they declare, in every loader"
    moved = pipeline_added_tokens(bundle) if shifted else []
    return Fix(
        summary=f"List {what} among the added tokens of {TOKENIZER}; {effect}.",
        title=f"Add {what} to {TOKENIZER}",
        edits=partial(_edits, bundle),
        may_change=Aspect.IDS | Aspect.SIZE | Aspect.DECODED,
        only_ids=set(map(_id, (*moved, *entries))),
        probes=[text for token in spread(tokens, 12) for text in in_context(token)],
        level=FixLevel.RECOMMENDED,
        ids_are_the_defect=bool(shifted),
    )


def _edits(bundle: Bundle) -> Iterator[Edit]:
    special = {
        *effective_roles(bundle).values(),
        *(e.content for e in extra_special_tokens(bundle)),
    }
    entries = unlisted_tokens(bundle)
    new = [added_token(e.content, e.id, e.flags, special=e.content in special) for e in entries]
    old = bundle.tokenizer.get("added_tokens")
    if isinstance(old, list) and not _renumbered(bundle):
        yield from (AppendItem(TOKENIZER, ("added_tokens",), entry) for entry in new)
    elif new:
        # Tokens are numbered in the order of the list.
        ordered = sorted([*(old or ()), *new], key=lambda entry: entry["id"])
        yield SetValue(TOKENIZER, ("added_tokens",), ordered)


def _renumbered(bundle: Bundle) -> set[int]:
    """The ids that listed tokens have taken from those that are missing before them."""
    own = assigned_ids(bundle)
    return {
        own[e.content] for e in pipeline_added_tokens(bundle) if own.get(e.content, e.id) != e.id
    }
