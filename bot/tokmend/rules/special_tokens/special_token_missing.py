from collections.abc import Iterator

from tokmend.rules import (
    TOKENIZER,
    TRANSFORMERS,
    Aspect,
    Bundle,
    Fix,
    FixLevel,
    Loaders,
    Prediction,
    Problem,
    SetValue,
    Severity,
    counted,
    is_id,
    listed,
    main_format,
    quote,
    rule,
    token_table,
)
from tokmend.rules._listing import listing_fix
from tokmend.tokenizer.chat.templates import all_templates
from tokmend.tokenizer.classes import (
    class_place,
    default_roles,
    loaded_class,
    resolved_class,
    wordpiece_unknown,
)
from tokmend.tokenizer.embedding_size import row_count
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.model_config import config_value, has_remote_tokenizer
from tokmend.tokenizer.names import contested_names, known_vocabulary
from tokmend.tokenizer.steps import model_type
from tokmend.tokenizer.token_edits import is_marker
from tokmend.tokenizer.tokens import (
    ROLES,
    assigned_ids,
    extra_special_tokens,
    role_tokens,
    roles_in,
)

_ADVICE = "Name a token that the vocabulary has, or give a reserved one this name with `rename`."


@rule(Severity.ERROR, fix=FixLevel.RECOMMENDED)
def special_token_missing(bundle: Bundle) -> Iterator[Problem]:
    """A token that the config names as special is not in the tokenizer.

    ## What it finds
    A role token, such as `eos_token`, or an additional special token that is neither in the
    vocabulary nor among the added tokens. A role token that only tokenizer_config.json adds is
    reported too, since readers of tokenizer.json lack it. A token that only the class assumes is
    a warning for BOS, EOS and PAD, and a note otherwise. Remote code is not judged.

    ## Who is hurt
    Users of transformers, which appends the token with a new id. Its embedding is untrained or
    absent, so padding crashes the model or generation never stops.

    ## Example
    `"pad_token": "[PAD]"` with a vocabulary that has only `<pad>`.

    ## Fix
    A token that only the config adds is listed in tokenizer.json. A role gets the token that the
    other file names for it, or that differs only in case and brackets, if the model's config has no
    other id for the role. A BOS or EOS that has no embedding row gives way to the token whose id
    that config names. Otherwise the author has to pick the token.
    """
    if has_remote_tokenizer(bundle) or not known_vocabulary(bundle):
        return
    table = token_table(bundle)
    missing = [entry for entry in _named(bundle) if entry.content in table.appended]
    missing += [entry for entry in role_tokens(bundle).values() if _only_in_config(bundle, entry)]
    defaults = {} if _slow_class(bundle) else default_roles(bundle)
    assumed = {role: token for role, token in defaults.items() if table.id_of(token) is None}
    if not (missing or assumed):
        return
    explained = contested_names(bundle) | _models_unknown_token(bundle)
    if missing := [entry for entry in missing if entry.content not in explained]:
        yield _named_problem(bundle, missing)
    explained |= table.appended.keys()
    if assumed := {role: token for role, token in assumed.items() if token not in explained}:
        yield _assumed_problem(bundle, assumed)


def _slow_class(bundle: Bundle) -> str | None:
    found = resolved_class(bundle, 4)
    return found.name if found and not found.fast else None


def _named(bundle: Bundle) -> list[TokenEntry]:
    roles = role_tokens(bundle)
    if (slow := _slow_class(bundle)) is None:
        return [*roles.values(), *extra_special_tokens(bundle)]
    # Slow classes number language codes and the like by themselves, and CTC has no BOS or EOS.
    unused = ("bos_token", "eos_token") if "CTC" in slow else ()
    return [entry for role, entry in roles.items() if role not in unused]


def _only_in_config(bundle: Bundle, entry: TokenEntry) -> bool:
    table = token_table(bundle)
    if not main_format(bundle).standalone or entry.content not in table.added:
        return False
    return entry.content not in table.base.ids and entry.content not in assigned_ids(bundle)


def _models_unknown_token(bundle: Bundle) -> set[str]:
    """If that is absent, `unk-token-missing` reports it. A BPE model may never need it."""
    token = bundle.tokenizer.get("model", "unk_token") or wordpiece_unknown(bundle)
    return {token} if isinstance(token, str) and model_type(bundle) != "BPE" else set()


def _named_problem(bundle: Bundle, missing: list[TokenEntry]) -> Problem:
    table, first = token_table(bundle), missing[0]
    count = len({entry.content for entry in missing})
    rest = f" ({counted(count, 'token')} in all)" if count > 1 else ""
    new_id = table.appended.get(first.content)
    effect = "transformers appends it with a new id" if new_id else "that file's readers lack it"
    evidence = Prediction.of(TRANSFORMERS, first.content, (new_id or 0,))
    return Problem(
        first.file,
        first.path,
        f"{first.path[0]} {quote(first.content)} is not in {table.base.file}, so {effect}{rest}",
        count=count,
        evidence=[evidence] if new_id else [],
        fix=_naming_fix(bundle, missing) if new_id else listing_fix(bundle),
        explains=[] if new_id else ["added-token-only-in-config"],
        advice=_ADVICE if new_id else f"List it among the added tokens of {TOKENIZER}.",
        alters=[Loaders("transformers")],
    )


def _naming_fix(bundle: Bundle, missing: list[TokenEntry]) -> Fix | None:
    meant = {entry.content: _meant(bundle, entry) for entry in missing}
    if None in meant.values():
        return None
    files = (bundle.tokenizer_config, bundle.special_tokens_map)
    wrong = [entry for file in files for entry in roles_in(file).values() if entry.content in meant]
    changes = listed([f"{entry.path[0]} to {quote(meant[entry.content])}" for entry in missing])
    return Fix(
        summary=f"Set {changes}; transformers then appends no token that the model never learned.",
        title=f"Set {changes}",
        edits=[SetValue(entry.file, entry.content_path, meant[entry.content]) for entry in wrong],
        may_change=~Aspect.LENGTH,
        level=FixLevel.RECOMMENDED,
        ids_are_the_defect=True,
        unusable_ids=set(token_table(bundle).appended.values()),
    )


def _meant(bundle: Bundle, entry: TokenEntry) -> str | None:
    """Return the one token of the vocabulary that the other files leave for a role."""
    table, role = token_table(bundle), str(entry.path[0])
    if role not in ROLES or any(
        entry.content in template.text for template in all_templates(bundle)
    ):
        return None
    others = (
        roles_in(file).get(role) for file in (bundle.tokenizer_config, bundle.special_tokens_map)
    )
    found = {other.content for other in others if other and table.id_of(other.content) is not None}
    if not found:
        markers = filter(is_marker, {**table.base.ids, **table.added})
        found = {token for token in markers if _letters(token) == _letters(entry.content) != ""}
    declared = config_value(bundle, f"{role}_id")[1]
    if not found and role in ("bos_token", "eos_token") and is_id(declared):
        found = _by_config_id(bundle, entry, declared)
    if len(found) != 1:
        return None
    # A model that names the appended id was trained with it.
    return None if declared == table.appended.get(entry.content, -1) else found.pop()


def _by_config_id(bundle: Bundle, entry: TokenEntry, declared: int) -> set[str]:
    """Return the token at the id in the model's config, if the named one cannot be trained."""
    table, rows = token_table(bundle), row_count(bundle)
    token = table.token_of(declared)
    if not (token in table.added and rows and rows[0] <= table.appended.get(entry.content, -1)):
        return set()
    # A class's default id may be that of a token with another job.
    taken = {role.content for role in role_tokens(bundle).values()}
    return {token} - taken if is_marker(token) else set()


def _letters(token: str) -> str:
    return token.strip("<>[]| ").lower()


def _assumed_problem(bundle: Bundle, assumed: dict[str, str]) -> Problem:
    found = loaded_class(bundle)
    assert found
    used = [role for role in assumed if role in ("bos_token", "eos_token", "pad_token")]
    role = used[0] if used else next(iter(assumed))
    return Problem(
        *class_place(bundle),
        f"{found.name} assumes the {role} {quote(assumed[role])}, which is not in the vocabulary, "
        "so transformers appends it with a new id",
        count=len(set(assumed.values())),
        advice=f"Set {', '.join(assumed)} in tokenizer_config.json, to null if there is none.",
        severity=Severity.WARNING if used else Severity.NOTE,
        alters=[Loaders("transformers")],
    )
