"""Find the BOS, EOS and pad ids in a model's configs that are not its tokenizer's."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from tokmend.jsonedit.pointers import is_id
from tokmend.rules import Bundle
from tokmend.tokenizer.chat.markers import turn_end
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.config_ids import IdSetting, id_settings
from tokmend.tokenizer.framing import framing
from tokmend.tokenizer.model_config import (
    config_value,
    own_config,
)
from tokmend.tokenizer.tokens import roles_in, token_table

_MARKER = re.compile(r"<.+>|\[.+\]|__.+__", re.S)


@dataclass(frozen=True)
class WrongId:
    setting: IdSetting
    # The first wrong one, if the setting is a list.
    id: int


def wrong_ids(bundle: Bundle, role: str, right: int | None) -> Iterator[WrongId]:
    """Yield each place that gives a role a wrong id. `right` is the id of the role's token."""
    settings = id_settings(bundle, role)
    wrong: dict[tuple[int, ...], int] = {}
    for setting in settings:
        decides = setting is settings[0]
        # A nested config often holds its class's defaults, which `generate` never sees.
        is_default = len(setting.path) > 1 and all(
            is_token_id(bundle, token_id) for token_id in setting.ids
        )
        if is_default and not decides and role != "pad":
            continue
        if (found := _wrong_id(bundle, role, right, setting, decides)) is not None:
            wrong.setdefault(setting.ids, found)
    for setting in dict.fromkeys([*settings, *_nested(bundle, role)]):
        if setting.ids in wrong:
            yield WrongId(setting, wrong[setting.ids])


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
    unusable = [token_id for token_id in setting.ids if not is_token_id(bundle, token_id)]
    if not unusable and (right in setting.ids or (role == "bos" and right is None)):
        return None
    if role == "eos" and decides and _misses_turn_end(bundle, setting):
        return None
    if not any(is_special_id(bundle, token_id) for token_id in setting.ids):
        return setting.ids[0]
    if unusable:
        return unusable[0]
    return None if right is None or _is_accepted(bundle, role, setting) else setting.ids[0]


def _misses_turn_end(bundle: Bundle, setting: IdSetting) -> bool:
    end = turn_end(bundle)
    return end is not None and not set(end.closing_ids) & set(setting.ids)


def is_token_id(bundle: Bundle, token_id: int) -> bool:
    table = token_table(bundle)
    return 0 <= token_id <= table.max_id + len(table.appended)


def is_special_id(bundle: Bundle, token_id: int) -> bool:
    table = token_table(bundle)
    if (token := table.token_of(token_id)) is None:
        return token_id in table.appended.values()
    if token in table.added or token in effective_roles(bundle).values():
        return True
    return bool(_MARKER.fullmatch(token)) and not token.startswith("<0x")


def _is_accepted(bundle: Bundle, role: str, setting: IdSetting) -> bool:
    """Tell whether there is a known reason to name another special token than the role's."""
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
        if all(
            table.token_of(token_id) in tokens_that_never_end(bundle) for token_id in setting.ids
        ):
            return False
        return turn_end(bundle) is not None or setting != id_settings(bundle, role)[0]
    # Some models start a text with the token that ends one.
    starts = {
        *all_stop_ids(bundle),
        *(setting.ids[0] for setting in id_settings(bundle, "decoder_start")),
    }
    return setting.ids[0] in starts | before


def _ids_around(bundle: Bundle) -> tuple[set[int | None], set[int | None]]:
    """Return the ids that loaders put before a text, and after it."""
    if added := framing(bundle):
        return {i for _, i in added.before}, {i for _, i in added.after}
    # A class that has these roles frames each text with them.
    roles, table = effective_roles(bundle), token_table(bundle)
    return {table.id_of(roles.get("cls_token", ""))}, {table.id_of(roles.get("sep_token", ""))}


def tokens_that_never_end(bundle: Bundle) -> set[str]:
    """Return the tokens whose role rules out that they end a text."""
    roles = effective_roles(bundle)
    taken = {roles[role] for role in ("bos_token", "unk_token") if role in roles}
    return taken - {roles.get("pad_token"), roles.get("eos_token")}


def all_stop_ids(bundle: Bundle) -> set[int | None]:
    named = token_table(bundle).id_of(effective_roles(bundle).get("eos_token", ""))
    return {
        named,
        *(token_id for setting in id_settings(bundle, "eos") for token_id in setting.ids),
    }
