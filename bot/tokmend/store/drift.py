"""Keep each distinct vocabulary once, and tell when a fine-tune's ids have left its base's."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache

from sqlalchemy import Connection, exists, select

from tokmend.core.findings import ID_BLOCK, TokenizerIdentity
from tokmend.core.text import counted, quote
from tokmend.store.schema import repos, tokenizer_comparisons, tokenizers


def main_tokenizer(identities: Iterable[TokenizerIdentity]) -> TokenizerIdentity | None:
    """Return the tokenizer at the root or, failing that, in the first folder."""
    return min(identities, key=lambda identity: identity.folder, default=None)


@lru_cache(maxsize=32)
def tokenizer_id(identity: TokenizerIdentity) -> str:
    parts = (identity.content_id, identity.size, identity.blocks, identity.added)
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:24]


def store_tokenizers(connection: Connection, identities: Iterable[TokenizerIdentity]) -> None:
    unseen = {tokenizer_id(identity): identity for identity in identities}
    for known in connection.scalars(select(tokenizers.c.id).where(tokenizers.c.id.in_(unseen))):
        del unseen[known]
    columns = [column.name for column in tokenizers.c if column.name != "id"]
    rows = [
        {"id": key} | {column: getattr(identity, column) for column in columns}
        for key, identity in unseen.items()
    ]
    if rows:
        connection.execute(tokenizers.insert(), rows)


def compare_with_bases(connection: Connection) -> None:
    """Compare each pair of a fine-tune's and its base's tokenizer that is new."""
    base, done = repos.alias("base"), tokenizer_comparisons
    compared = exists().where(
        done.c.tokenizer_id == repos.c.tokenizer_id, done.c.base_tokenizer_id == base.c.tokenizer_id
    )
    pairs = (
        select(repos.c.tokenizer_id, base.c.tokenizer_id)
        .join_from(repos, base, base.c.key == repos.c.base_key)
        .where(repos.c.tokenizer_id != base.c.tokenizer_id, ~compared)
        .distinct()
    )
    for own, of_base in connection.execute(pairs).all():
        drift = describe_drift(_load(connection, own), _load(connection, of_base))
        row = {"tokenizer_id": own, "base_tokenizer_id": of_base, "drift": drift}
        connection.execute(done.insert(), row)


def _load(connection: Connection, key: str) -> TokenizerIdentity:
    row = connection.execute(select(tokenizers).where(tokenizers.c.id == key)).one()
    added = tuple((number, text) for number, text in row.added)
    return TokenizerIdentity("", row.content_id, row.size, tuple(row.blocks), row.base_size, added)


def describe_drift(own: TokenizerIdentity, base: TokenizerIdentity) -> str | None:
    """Say how the base's ids have changed, if they have. Added tokens are no drift."""
    return _vocabulary_drift(own, base) or _added_token_drift(own, base)


def _vocabulary_drift(own: TokenizerIdentity, base: TokenizerIdentity) -> str | None:
    pairs = list(zip(own.blocks, base.blocks, strict=False))
    shared = min(own.base_size, base.base_size)
    if own.base_size != base.base_size:
        # The last block of the shorter vocabulary differs merely by ending sooner.
        pairs = pairs[: shared // ID_BLOCK]
    if differing := [index for index, (ours, theirs) in enumerate(pairs) if ours != theirs]:
        first, last = differing[0] * ID_BLOCK, min((differing[-1] + 1) * ID_BLOCK, shared) - 1
        return f"the vocabulary differs from the base's between ids {first:,} and {last:,}"
    if own.size < base.base_size:
        return f"it has {counted(own.size, 'token')} where the base has {base.size:,}"
    return None


def _added_token_drift(own: TokenizerIdentity, base: TokenizerIdentity) -> str | None:
    texts, ids = dict(own.added), {text: number for number, text in own.added}
    changes = []
    for number, text in base.added:
        if ids.get(text, number) != number:
            changes.append(f"{quote(text)} is id {ids[text]}, and {number} in the base")
        elif texts.get(number, text) != text:
            changes.append(f"id {number} is {quote(texts[number])}, and {quote(text)} in the base")
        elif number not in texts and number >= own.base_size:
            changes.append(f"{quote(text)}, id {number} in the base, is missing")
    if len(changes) > 1:
        return f"{changes[0]} ({counted(len(changes), 'added token')} changed)"
    return changes[0] if changes else None
