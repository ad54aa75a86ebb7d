from collections.abc import Iterator

from tokmend.rules import (
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Problem,
    SetValue,
    Severity,
    quote,
    rule,
    token_table,
)
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.names import known_vocabulary

_KEY = "do_lower_case"


@rule(Severity.NOTE, fix=FixLevel.UNSAFE)
def lowercased_special_token(bundle: Bundle) -> Iterator[Problem]:
    """sentence-transformers lower-cases a text before the tokenizer can match its special tokens.

    ## What it finds
    `do_lower_case` in sentence_bert_config.json, beside a special or added token that has capitals
    and is not matched in lower case.

    ## Who is hurt
    Users of sentence-transformers before version 6 who write such a token into a text, as when
    they join a title and an abstract with `[SEP]`.

    ## Example
    `a [SEP] b` reaches the tokenizer as `a [sep] b`, which is cut into `[`, `sep` and `]`.

    ## Fix
    Unsafe. It turns the setting off, if the tokenizer lower-cases by itself. Texts that hold such
    a token then get other ids.
    """
    config = bundle.sentence_config
    if not config.readable or config.get(_KEY) is not True or not known_vocabulary(bundle):
        return
    roles = effective_roles(bundle)
    tokens = dict.fromkeys([roles.get("sep_token"), *roles.values(), *token_table(bundle).added])
    split = [found for token in tokens if token and (found := _when_lowercased(bundle, token))]
    if not split:
        return
    fix = Fix(
        title="Leave lower-casing to the tokenizer",
        summary=f"Set {_KEY} to false in {config.name}. The tokenizer still lower-cases, after it "
        "has matched the special tokens.",
        edits=[SetValue(config.name, (_KEY,), False)],
    )
    yield Problem(
        config.name,
        (_KEY,),
        f"sentence-transformers before 6 lower-cases each text, so {quote(split[0].text)} in a "
        "text is cut into pieces",
        count=len(split),
        evidence=split[:1],
        fix=fix if _tokenizer_lowercases(bundle) else None,
        advice="Lower-case in the tokenizer's normalizer instead.",
    )


def _when_lowercased(bundle: Bundle, token: str) -> Evidence | None:
    """Show what the token becomes in lower case. None if it keeps its id."""
    token_id = token_table(bundle).id_of(token)
    if token == token.lower() or token_id is None:
        return None
    loaded = pipeline(bundle)
    ids = loaded.encode(token.lower(), special=False) if loaded else "several ids"
    if ids == (token_id,):
        return None
    return Evidence(token, ids, (token_id,), "sentence-transformers")


def _tokenizer_lowercases(bundle: Bundle) -> bool:
    if loaded := pipeline(bundle):
        return "A" not in loaded.normalize("A")
    return bundle.tokenizer_config.get(_KEY) is True
