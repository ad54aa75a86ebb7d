from collections.abc import Iterator

from tokmend.jsonedit.edits import by_key
from tokmend.rules import Bundle, Loaders, Problem, Severity, counted, quote, rule
from tokmend.rules.special_tokens._names import name_conflicts


@rule(Severity.ERROR)
def token_name_conflict(bundle: Bundle) -> Iterator[Problem]:
    """One id has different text in different files.

    ## What it finds
    An entry of `added_tokens_decoder` or added_tokens.json whose id belongs to another token in
    tokenizer.json, in the vocabulary or in the other of the two. It usually follows a rename that
    missed a file. A table that lists only some of the added tokens is fine.

    ## Who is hurt
    Transformers keeps the old token and appends the new name with an id that was never trained.
    If that is the EOS or a chat marker, the model neither reads nor writes it.

    ## Example
    Id 2 is `<|im_end|>` in tokenizer_config.json and still `</s>` in tokenizer.json.

    ## Fix
    None, because the author has to pick the name. `tokmend rename` then applies it everywhere.
    """
    for file, conflicts in by_key(name_conflicts(bundle), lambda each: each.entry.file).items():
        first = conflicts[0]
        rest = f", and {counted(len(conflicts) - 1, 'other id')} too" if conflicts[1:] else ""
        yield Problem(
            file,
            first.entry.path,
            f"id {first.entry.id} has two names{rest}: {quote(first.entry.content)} here and "
            f"{quote(first.other_name)} in {first.other_file}",
            count=len(conflicts),
            advice="Pick one name for each id, and use it in every file.",
            alters=[Loaders("transformers")],
        )
