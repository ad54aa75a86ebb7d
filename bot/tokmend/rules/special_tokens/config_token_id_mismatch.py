import re
from collections.abc import Iterator
from dataclasses import dataclass

from tokmend.core.folders import GENERATION_CONFIG
from tokmend.jsonedit.edits import SetValue
from tokmend.jsonedit.pointers import JsonPath, is_id
from tokmend.rules import Bundle, Fix, FixLevel, Needs, Problem, Severity, quote, rule
from tokmend.tokenizer.architecture import COUNT_FROM_PAD, architecture_of, generates
from tokmend.tokenizer.chat.markers import turn_end
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.config_ids import IdSetting, id_settings, roles_in_use
from tokmend.tokenizer.config_values import retyped
from tokmend.tokenizer.framing import framing
from tokmend.tokenizer.model_config import (
    config_value,
    has_remote_tokenizer,
    is_adapter,
    may_draw_on,
    own_config,
)
from tokmend.tokenizer.names import contested_names, known_vocabulary
from tokmend.tokenizer.stops import INHERITED_NOTE, STOP_KEY, eos_id, stop_edit, stop_settings
from tokmend.tokenizer.tokens import role_tokens, roles_in, token_table

_MARKER = re.compile(r"<.+>|\[.+\]|__.+__", re.S)
_EFFECTS = {
    "bos": "generation without a prompt starts from that token",
    "eos": "generation stops at that token",
    "pad": "the model takes that token for padding",
}


@dataclass(frozen=True)
class _Fault:
    setting: IdSetting
    id: int


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED, uses=Needs.ADAPTED_MODEL)
def config_token_id_mismatch(bundle: Bundle) -> Iterator[Problem]:
    """A BOS, EOS or pad id in the model's config is not the tokenizer's.

    ## What it finds
    An id in config.json or generation_config.json that is negative, beyond the vocabulary, an
    ordinary piece of text, or another than that of the token with the role. Further stop tokens
    are fine, and so are a BOS id where the tokenizer has no BOS, the token that is really put
    before or after a text, and a nested config's default that `generate` never sees. Padding with
    a stop token is a note. Where a chat template ends turns, `turn-end-not-stop-token` judges the
    stop list. An adapter's own EOS is held against its base's stop list. It also finds
    text in place of an id in generation_config.json.

    ## Who is hurt
    With a wrong EOS id, everyone who generates: the model stops at the wrong token, or never. With
    another wrong id, code that takes it from the model's config, such as padding in training: it
    gets a token that means something else.

    ## Example
    `"eos_token_id": 50256`, left over from GPT-2, with a tokenizer of 32,000 tokens.

    ## Fix
    Unsafe. It sets the id of the token that has the role, wherever the wrong one stands; a usable
    stop token is kept beside it. A negative id for a role that the tokenizer lacks becomes null.
    There is no fix for the pad id of RoBERTa and its kin, whose positions depend on it, nor
    where config.json's pad id would become the EOS.
    """
    yield from _written_as_text(bundle)
    yield from _against_inherited_stops(bundle)
    if not any(id_settings(bundle, role) for role in _EFFECTS):
        return
    if has_remote_tokenizer(bundle) or not known_vocabulary(bundle):
        return
    for role in roles_in_use(bundle):
        token = effective_roles(bundle).get(f"{role}_token")
        right = token_table(bundle).id_of(token) if token else None
        # Other rules report a role token that is empty, absent or named in two ways.
        if token is not None and (right is None or token in contested_names(bundle)):
            continue
        if faults := list(_faults(bundle, role, right)):
            yield _problem(bundle, role, right, faults)


def _written_as_text(bundle: Bundle) -> Iterator[Problem]:
    """In config.json, this stops transformers 5, and `load-failure` reports it."""
    file = bundle.generation_config
    texts: dict[JsonPath, str] = {}
    for key in (f"{role}_token_id" for role in _EFFECTS if file.readable):
        if isinstance(value := file.get(key), str):
            texts[key,] = value
        elif isinstance(value, list):
            texts |= {(key, i): each for i, each in enumerate(value) if isinstance(each, str)}
    if not texts:
        return
    meant = {path: retyped(bundle, file.name, path, text) for path, text in texts.items()}
    usable = {path: e[0] for path, e in meant.items() if e and (e[0] is None or is_id(e[0]))}
    edits = [SetValue(file.name, path, value) for path, value in usable.items()]
    fix = Fix(
        title="Let the model generate",
        summary=f"Write the token ids of {file.name} as numbers, so that `generate` accepts them.",
        edits=edits,
        reveals=("config-token-id-mismatch", "turn-end-not-stop-token"),
        level=FixLevel.RECOMMENDED,
    )
    path, text = next(iter(texts.items()))
    yield Problem(
        file.name,
        path,
        f"{path[0]} holds the text {quote(text)}, but `generate` needs a number",
        count=len(texts),
        fix=fix if len(edits) == len(texts) else None,
        advice="Write the token's id, without quotes.",
        explains=["turn-end-not-stop-token"] * any(each[0] == STOP_KEY for each in texts),
    )


def _against_inherited_stops(bundle: Bundle) -> Iterator[Problem]:
    """An adapter that was trained to end with another token than its base stops on."""
    if not (is_adapter(bundle) and bundle.base and known_vocabulary(bundle)) or turn_end(bundle):
        return
    inherited = next((each for each in stop_settings(bundle) if each.inherited_from), None)
    entry, eos = role_tokens(bundle).get("eos_token"), eos_id(bundle)
    if not (inherited and entry and generates(bundle)) or eos is None or eos in inherited.ids:
        return
    if entry.content != effective_roles(bundle.base).get("eos_token"):
        fix = Fix(
            title=f"Stop generation at {entry.content}",
            summary=f"Copy the base's {GENERATION_CONFIG}, and add id {eos} to its stop list.",
            edits=lambda: [stop_edit(bundle, inherited, eos)],
            notes=[INHERITED_NOTE],
        )
        yield Problem(
            entry.file,
            entry.path,
            f"the eos_token {quote(entry.content)} has id {eos}, "
            f"but {inherited.inherited_from} stops on {list(inherited.ids)}",
            fix=fix if may_draw_on(bundle, bundle.base.config) else None,
            advice=f"Pass eos_token_id={eos} to `generate`.",
        )


def _faults(bundle: Bundle, role: str, right: int | None) -> Iterator[_Fault]:
    settings = id_settings(bundle, role)
    wrong: dict[tuple[int, ...], int] = {}
    for setting in settings:
        decides = setting is settings[0]
        # A nested config often holds its class's defaults, which `generate` never sees.
        is_default = len(setting.path) > 1 and all(_exists(bundle, each) for each in setting.ids)
        if is_default and not decides and role != "pad":
            continue
        if (found := _wrong_id(bundle, role, right, setting, decides)) is not None:
            wrong.setdefault(setting.ids, found)
    for setting in dict.fromkeys([*settings, *_nested(bundle, role)]):
        if setting.ids in wrong:
            yield _Fault(setting, wrong[setting.ids])


def _nested(bundle: Bundle, role: str) -> Iterator[IdSetting]:
    path, value = (
        config_value(bundle, f"{role}_token_id") if own_config(bundle).readable else ((), None)
    )
    ids = tuple(value) if isinstance(value, list) else (value,)
    if all(map(is_id, ids)):
        yield IdSetting(own_config(bundle).name, path, ids, isinstance(value, list))


def _wrong_id(
    bundle: Bundle, role: str, right: int | None, setting: IdSetting, decides: bool
) -> int | None:
    unusable = [each for each in setting.ids if not _exists(bundle, each)]
    if not unusable and (right in setting.ids or (role == "bos" and right is None)):
        return None
    if role == "eos" and decides and _misses_turn_end(bundle, setting):
        return None
    if not any(_is_special(bundle, each) for each in setting.ids):
        return setting.ids[0]
    if unusable:
        return unusable[0]
    return None if right is None or _is_accepted(bundle, role, setting) else setting.ids[0]


def _misses_turn_end(bundle: Bundle, setting: IdSetting) -> bool:
    end = turn_end(bundle)
    return end is not None and not set(end.closing_ids) & set(setting.ids)


def _exists(bundle: Bundle, token_id: int) -> bool:
    table = token_table(bundle)
    return 0 <= token_id <= table.max_id + len(table.appended)


def _is_special(bundle: Bundle, token_id: int) -> bool:
    table = token_table(bundle)
    if (token := table.token_of(token_id)) is None:
        return token_id in table.appended.values()
    if token in table.added or token in effective_roles(bundle).values():
        return True
    return bool(_MARKER.fullmatch(token)) and not token.startswith("<0x")


def _is_accepted(bundle: Bundle, role: str, setting: IdSetting) -> bool:
    """Whether there is a known reason to name another special token than the role's."""
    table = token_table(bundle)
    # `role-token-conflict` reports files that disagree about the role.
    for file in (bundle.tokenizer_config, bundle.special_tokens_map):
        entry = roles_in(file).get(f"{role}_token") if file.readable else None
        if entry and table.id_of(entry.content) in setting.ids:
            return True
    if role == "pad":
        return False
    before, after = _ids_around(bundle)
    if role == "eos":
        if after & set(setting.ids):
            return True
        if all(table.token_of(each) in _misfits(bundle) for each in setting.ids):
            return False
        return turn_end(bundle) is not None or setting != id_settings(bundle, role)[0]
    # Some models start a text with the token that ends one.
    starts = {*_stop_ids(bundle), *(each.ids[0] for each in id_settings(bundle, "decoder_start"))}
    return setting.ids[0] in starts | before


def _ids_around(bundle: Bundle) -> tuple[set[int | None], set[int | None]]:
    """Those that loaders put before a text, and after it."""
    if added := framing(bundle):
        return {i for _, i in added.before}, {i for _, i in added.after}
    # A class that has these roles frames each text with them.
    roles, table = effective_roles(bundle), token_table(bundle)
    return {table.id_of(roles.get("cls_token", ""))}, {table.id_of(roles.get("sep_token", ""))}


def _misfits(bundle: Bundle) -> set[str]:
    """The tokens whose job rules out that they end a text."""
    roles = effective_roles(bundle)
    taken = {roles[role] for role in ("bos_token", "unk_token") if role in roles}
    return taken - {roles.get("pad_token"), roles.get("eos_token")}


def _stop_ids(bundle: Bundle) -> set[int | None]:
    named = token_table(bundle).id_of(effective_roles(bundle).get("eos_token", ""))
    return {named, *(each for setting in id_settings(bundle, "eos") for each in setting.ids)}


def _problem(bundle: Bundle, role: str, right: int | None, faults: list[_Fault]) -> Problem:
    table, first = token_table(bundle), faults[0]
    token = table.token_of(first.id)
    if token is None:
        nature = "no token's id"
    else:
        nature = ("" if _is_special(bundle, first.id) else "the ordinary piece ") + quote(token)
    message = f"{role}_token_id {first.id} is {nature}"
    if right is not None and right not in first.setting.ids:
        message += f", but the {role}_token {quote(table.token_of(right))} has id {right}"
    harmless = role == "pad" and all(
        _is_special(bundle, each.id) and each.id in _stop_ids(bundle) for each in faults
    )
    return Problem(
        first.setting.file,
        first.setting.path,
        message,
        count=len(faults),
        fix=_unset(role, faults) if right is None else _fix(bundle, role, right, faults),
        advice="Find out which token the model was trained with in this role, and name it in "
        "every file.",
        severity=Severity.NOTE if harmless else None,
    )


def _fix(bundle: Bundle, role: str, right: int, faults: list[_Fault]) -> Fix | None:
    if role == "pad" and _pad_id_matters(bundle, right, faults):
        return None
    rows = config_value(bundle, "vocab_size")[1] if own_config(bundle).readable else None
    if isinstance(rows, int) and right >= rows:
        return None
    edits = [
        SetValue(
            each.setting.file, each.setting.path, _corrected(bundle, role, right, each.setting)
        )
        for each in faults
    ]
    token = quote(token_table(bundle).token_of(right))
    return Fix(
        summary=f"Make {role}_token_id name {token}, id {right}; {_EFFECTS[role]}.",
        title=f"Set {role}_token_id to {right}, the id of {token}",
        edits=edits,
        level=FixLevel.RECOMMENDED,
    )


def _unset(role: str, faults: list[_Fault]) -> Fix | None:
    """A negative id is an old way to say that there is no such token."""
    if not all(max(each.setting.ids) < 0 for each in faults):
        return None
    return Fix(
        title=f"Replace the negative {role}_token_id with null",
        summary=f"Set {role}_token_id to null, as the tokenizer has no {role}_token.",
        edits=[SetValue(each.setting.file, each.setting.path, None) for each in faults],
        level=FixLevel.RECOMMENDED,
    )


def _pad_id_matters(bundle: Bundle, right: int, faults: list[_Fault]) -> bool:
    if architecture_of(bundle) in COUNT_FROM_PAD:
        return True
    # Training leaves the embedding of config.json's pad id alone, which must not befall the EOS.
    works = any(
        each.setting.file != GENERATION_CONFIG and _exists(bundle, each.id) for each in faults
    )
    return works and right in _stop_ids(bundle)


def _corrected(bundle: Bundle, role: str, right: int, setting: IdSetting) -> int | list[int]:
    if role != "eos":
        return right
    table = token_table(bundle)
    # The model may well end its texts with the old token, unless that has a job of another kind.
    misfits = _misfits(bundle)
    kept = [
        each
        for each in setting.ids
        if (_exists(bundle, each) if setting.is_list else _is_special(bundle, each))
        and table.token_of(each) not in misfits
    ]
    ids = list(dict.fromkeys([*kept, right]))
    return ids if setting.is_list or len(ids) > 1 else right
