from collections.abc import Iterator

from tokmend.jsonedit.edits import SetValue
from tokmend.rules import Bundle, Fix, FixLevel, Problem, Severity, quote, rule
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.names import contested_names, known_vocabulary
from tokmend.tokenizer.tokens import role_tokens, roles_in, token_table


@rule(Severity.NOTE, fix=FixLevel.RECOMMENDED)
def role_token_conflict(bundle: Bundle) -> Iterator[Problem]:
    """tokenizer_config.json and special_tokens_map.json give one role to different tokens.

    ## What it finds
    A role such as `eos_token` whose text differs between the two files. A string in one and an
    object in the other are fine.

    ## Who is hurt
    The token depends on the reader. Transformers goes by special_tokens_map.json, unless
    tokenizer_config.json has an `added_tokens_decoder`; other runtimes read only one of the two.
    Transformers 4 and 5 settle it alike, so it is a note.

    ## Example
    A chat fine-tune whose `eos_token` became `<|im_end|>` in tokenizer_config.json alone.

    ## Fix
    It copies the token that transformers uses into the other file. Transformers then behaves as
    before, but readers of that other file change.
    """
    if not bundle.special_tokens_map.exists:
        return
    in_map = roles_in(bundle.special_tokens_map)
    for role, entry in roles_in(bundle.tokenizer_config).items():
        other = in_map.get(role)
        # An empty name is for `unk-token-missing` to report.
        if not (other and entry.content and other.content) or entry.content == other.content:
            continue
        if {entry.content, other.content} <= contested_names(bundle):
            continue
        used, unused = (entry, other) if role_tokens(bundle)[role] == entry else (other, entry)
        yield Problem(
            unused.file,
            unused.path,
            f"{role} is {quote(unused.content)} here, but transformers uses "
            f"{quote(used.content)} from {used.file}",
            fix=_fix(bundle, used, unused),
            advice="Name the same token in both files.",
        )


def _fix(bundle: Bundle, used: TokenEntry, unused: TokenEntry) -> Fix | None:
    if not known_vocabulary(bundle) or token_table(bundle).id_of(used.content) is None:
        return None
    return Fix(
        title=f"Name {used.content} as the {unused.path[0]} in every file",
        summary=f"Set {unused.path[0]} to {quote(used.content)} in {unused.file}; transformers "
        "behaves as before, and readers of that file get the same token.",
        edits=[SetValue(unused.file, unused.content_path, used.content)],
        level=FixLevel.RECOMMENDED,
    )
