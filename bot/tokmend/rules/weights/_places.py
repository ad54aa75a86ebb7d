"""Where a finding about a token points."""

from tokmend.jsonedit.pointers import JsonPath
from tokmend.rules import Bundle
from tokmend.tokenizer.tokens import config_added_tokens, pipeline_added_tokens, token_table


def place_of(bundle: Bundle, token: str) -> tuple[str, JsonPath]:
    """The entry that gives a token its id."""
    base = token_table(bundle).base
    if token in base.ids:
        return base.file, base.path_of(token)
    for entry in (*pipeline_added_tokens(bundle), *config_added_tokens(bundle)):
        if entry.content == token:
            return entry.file, entry.path
    return bundle.added_tokens.name, (token,)
