"""Sum up a tokenizer's ids, so that repos can be compared without their files."""

import hashlib

from tokmend.core.findings import ID_BLOCK, TokenizerIdentity
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.tokens import token_table
from tokmend.tokenizer.vocabulary import Vocabulary


def identify(bundle: Bundle) -> TokenizerIdentity | None:
    """The folder is left empty, so that the result can be reused for any folder."""
    try:
        table = token_table(bundle)
    except UnreadableError:
        return None
    base = table.base
    added = sorted((i, text) for text, i in table.added.items() if 0 <= i < 2**32)
    return TokenizerIdentity(
        folder="",
        content_id=bundle.content_id(base.file),
        size=table.size,
        blocks=bundle.fact(base.file, identify, lambda: _blocks(base)),
        base_size=base.count,
        added=tuple((i, text.encode(errors="backslashreplace").decode()) for i, text in added),
    )


def _blocks(base: Vocabulary) -> tuple[str, ...]:
    ordered = base.listed
    if ordered is None:
        ordered = [base.tokens.get(token_id, "") for token_id in range(base.count)]
    runs = (
        "\0".join(ordered[start : start + ID_BLOCK]) for start in range(0, base.count, ID_BLOCK)
    )
    encoded = (run.encode(errors="backslashreplace") for run in runs)
    return tuple(hashlib.blake2b(run, digest_size=6).hexdigest() for run in encoded)
