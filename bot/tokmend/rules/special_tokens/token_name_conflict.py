from collections.abc import Iterator

from tokmend.core.folders import ADDED_TOKENS
from tokmend.jsonedit.edits import RenameKey, by_key
from tokmend.rules import (
    Aspect,
    Bundle,
    Edit,
    Fix,
    FixLevel,
    JsonPath,
    Loaders,
    Problem,
    SetValue,
    Severity,
    counted,
    quote,
    rule,
    token_table,
)
from tokmend.rules._doubt import RULES_ON_IDS
from tokmend.tokenizer.chat.templates import all_templates
from tokmend.tokenizer.formats import formats_in
from tokmend.tokenizer.formats.tokenizer_json import tokenizer_vocabulary
from tokmend.tokenizer.names import NameConflict, name_conflicts
from tokmend.tokenizer.tokens import (
    config_added_tokens,
    extra_tokens_in,
    legacy_added_tokens,
    pipeline_added_tokens,
    roles_in,
)

_MOST_MENDED = 50


@rule(Severity.ERROR, fix=FixLevel.RECOMMENDED)
def token_name_conflict(bundle: Bundle) -> Iterator[Problem]:
    """One id has different text in different files.

    ## What it finds
    An entry of `added_tokens_decoder` or added_tokens.json whose id belongs to another token in
    tokenizer.json, in the vocabulary or in the other of the two. It usually follows a rename that
    missed a file. A table that lists only some of the added tokens is fine. It is a note
    in an added_tokens.json that `added_tokens_decoder` overrides for every loader.

    ## Who is hurt
    Users of transformers, which keeps the old token and appends the new name with an id that was
    never trained. If that is the EOS or a chat marker, the model neither reads nor writes it.

    ## Example
    Id 2 is `<|im_end|>` in tokenizer_config.json and still `</s>` in tokenizer.json.

    ## Fix
    Where one JSON file has a name and at least two other files, or the chat template and a file,
    have the other, it corrects that file. Otherwise the author has to pick the name, and `tokmend
    rename` applies it everywhere.
    """
    for file, conflicts in by_key(
        name_conflicts(bundle), lambda conflict: conflict.entry.file
    ).items():
        first = conflicts[0]
        is_read = file != ADDED_TOKENS or not bundle.tokenizer_config.has("added_tokens_decoder")
        rest = f", and {counted(len(conflicts) - 1, 'other id')} too" if conflicts[1:] else ""
        yield Problem(
            file,
            first.entry.path,
            f"id {first.entry.id} has two names{rest}: {quote(first.entry.content)} here and "
            f"{quote(first.other_name)} in {first.other_file}",
            count=len(conflicts),
            advice="Pick one name for each id, and use it in every file.",
            fix=_fix(bundle, conflicts),
            explains=RULES_ON_IDS if is_read else (),
            severity=None if is_read else Severity.NOTE,
            alters=[Loaders("transformers")] if is_read else [],
        )


def _fix(bundle: Bundle, conflicts: list[NameConflict]) -> Fix | None:
    verdicts = [_odd_one_out(bundle, conflict) for conflict in conflicts[:_MOST_MENDED]]
    found = [verdict for verdict in verdicts if verdict]
    if len(found) < len(conflicts) or len({file for file, _, _ in found}) > 1:
        return None
    file, wrong, right = found[0]
    more = f", and {counted(len(found) - 1, 'other token')} likewise" if found[1:] else ""
    table = token_table(bundle)
    # Loading gave the second name of each id a new one.
    appended = {table.id_of(conflict.entry.content) for conflict in conflicts} - {
        conflict.entry.id for conflict in conflicts
    }
    return Fix(
        summary=f"Rename {quote(wrong)} to {quote(right)} in {file}, as the others have it{more}.",
        title=f"Name {quote(right)} alike in every file",
        edits=[edit for _, old, new in found for edit in _renamed(bundle, file, old, new)],
        may_change=~Aspect.LENGTH,
        level=FixLevel.RECOMMENDED,
        ids_are_the_defect=True,
        unusable_ids={token_id for token_id in appended if token_id is not None},
    )


def _odd_one_out(bundle: Bundle, conflict: NameConflict) -> tuple[str, str, str] | None:
    """Return the outvoted file, its name for the token, and the name that the others use."""
    names = conflict.entry.content, conflict.other_name
    for wrong, right in (names, names[::-1]):
        against, votes = _witnesses(bundle, wrong), _witnesses(bundle, right)
        if len(against) == 1 < len(votes) and (file := against.pop()).endswith(".json"):
            return file, wrong, right
    return None


def _witnesses(bundle: Bundle, name: str) -> set[str]:
    """Return the files that use a name. Chat templates count as one file of their own."""
    entries = [*pipeline_added_tokens(bundle), *config_added_tokens(bundle)]
    entries += legacy_added_tokens(bundle)
    for file in (bundle.tokenizer_config, bundle.special_tokens_map):
        entries += (*roles_in(file).values(), *extra_tokens_in(file))
    found = {entry.file for entry in entries if entry.content == name}
    tables = (source.vocabulary() for source in formats_in(bundle))
    found |= {table.file for table in tables if table and name in table.ids}
    return found | {"a template" for template in all_templates(bundle) if name in template.text}


def _renamed(bundle: Bundle, file: str, old: str, new: str, path: JsonPath = ()) -> Iterator[Edit]:
    """Replace a name wherever it is a whole key or value of a JSON file."""
    value = bundle.json(file).get(*path)
    if value == old:
        yield SetValue(file, path, new)
    elif path == ("model", "vocab"):
        table = tokenizer_vocabulary(bundle)
        if old in table.ids:
            place = table.path_of(old)
            yield SetValue(file, (*place, 0), new) if table.listed else RenameKey(file, place, new)
    elif isinstance(value, dict | list) and path != ("model", "merges"):
        for key in value if isinstance(value, dict) else range(len(value)):
            if key == old:
                yield RenameKey(file, (*path, key), new)
            yield from _renamed(bundle, file, old, new, (*path, key))
