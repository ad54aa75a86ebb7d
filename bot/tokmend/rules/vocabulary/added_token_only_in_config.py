from collections.abc import Iterator

from tokmend.rules import (
    TOKENIZER,
    Bundle,
    Evidence,
    FixLevel,
    Loaders,
    Problem,
    Severity,
    counted,
    quote,
    rule,
)
from tokmend.rules._listing import listing_fix, unlisted_tokens
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.tokens import declared_tokens


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def added_token_only_in_config(bundle: Bundle) -> Iterator[Problem]:
    """A config declares added tokens that tokenizer.json lacks.

    ## What it finds
    An entry of `added_tokens_decoder` or added_tokens.json that transformers loads at its declared
    id, while tokenizer.json alone cuts the token into pieces. If the token has a role,
    `special-token-missing` reports it instead. A token of the vocabulary that the config only names
    as special, or that only loses its boundaries, is a note unless it changes a chat.

    ## Who is hurt
    Servers and ports that read only tokenizer.json. They give the model a marker in pieces that it
    was not trained on, and cannot decode the id when the model writes it.

    ## Example
    `<|image_pad|>` is id 345 in tokenizer_config.json, and 13 pieces under tokenizer.json.

    ## Fix
    It lists the tokens in tokenizer.json, with the config's flags. Transformers gives the same ids
    as before, and readers of that file then give them too.
    """
    if not (entries := unlisted_tokens(bundle)) or not (loaded := pipeline(bundle)):
        return
    split = [
        entry for entry in entries if entry.id not in loaded.encode(entry.content, special=False)
    ]
    is_declared = any(entry in split for entry in declared_tokens(bundle))
    first, last = entries[0], entries[-1]
    which = f"{quote(first.content)} (id {first.id})"
    if entries[1:]:
        which = f"{counted(len(entries), 'added token')}, from {which} to id {last.id}"
    yield Problem(
        TOKENIZER,
        ("added_tokens",),
        f"{TOKENIZER} lacks {which}, which {first.file} declares",
        count=len(entries),
        evidence=[
            Evidence(entry.content, loaded.ids_or_error(entry.content), (entry.id or 0,))
            for entry in split[:4]
        ],
        fix=listing_fix(bundle),
        severity=None if is_declared else Severity.NOTE,
        predicted=not split,
        alters=[Loaders("transformers")],
    )
