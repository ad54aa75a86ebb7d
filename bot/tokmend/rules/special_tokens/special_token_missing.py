from collections.abc import Iterator

from tokmend.core.folders import TOKENIZER
from tokmend.rules import Bundle, Evidence, Loaders, Problem, Severity, counted, quote, rule
from tokmend.rules.special_tokens._names import contested_names, known_vocabulary
from tokmend.tokenizer.classes import (
    class_place,
    default_roles,
    loaded_class,
    resolved_class,
    wordpiece_unknown,
)
from tokmend.tokenizer.entries import TokenEntry
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.steps import model_type
from tokmend.tokenizer.tokens import assigned_ids, extra_special_tokens, role_tokens, token_table

_ADVICE = "Name a token that the vocabulary has, or give a reserved one this name with `rename`."


@rule(Severity.ERROR)
def special_token_missing(bundle: Bundle) -> Iterator[Problem]:
    """A token that the config names as special is not in the tokenizer.

    ## What it finds
    A role token, such as `eos_token`, or an additional special token that is neither in the
    vocabulary nor among the added tokens. A role token that only tokenizer_config.json adds is
    reported too, since readers of tokenizer.json lack it. A token that only the class assumes is
    a warning for BOS, EOS and PAD, and a note otherwise. Remote code is not judged.

    ## Who is hurt
    Transformers appends the token with a new id. Its embedding is untrained or absent, so padding
    crashes the model or generation never stops.

    ## Example
    `"pad_token": "[PAD]"` with a vocabulary that has only `<pad>`.

    ## Fix
    None. The author has to pick the token that was meant.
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
    evidence = Evidence(first.content, (new_id or 0,), loader="transformers")
    return Problem(
        first.file,
        first.path,
        f"{first.path[0]} {quote(first.content)} is not in {table.base.file}, so {effect}{rest}",
        count=count,
        evidence=[evidence] if new_id else [],
        advice=_ADVICE if new_id else f"List it among the added tokens of {TOKENIZER}.",
        alters=[Loaders("transformers")],
    )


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
