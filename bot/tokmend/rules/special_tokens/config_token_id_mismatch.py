from collections.abc import Iterator

from tokmend.core.folders import GENERATION_CONFIG
from tokmend.jsonedit.edits import SetValue
from tokmend.jsonedit.pointers import JsonPath, is_id
from tokmend.rules import Bundle, Fix, FixLevel, Needs, Problem, Severity, quote, rule
from tokmend.rules.special_tokens._wrong_ids import (
    WrongId,
    all_stop_ids,
    is_special_id,
    is_token_id,
    tokens_that_never_end,
    wrong_ids,
)
from tokmend.tokenizer.architecture import COUNT_FROM_PAD, architecture_of, has_head
from tokmend.tokenizer.chat.markers import turn_end
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.config_ids import IdSetting, id_settings, roles_in_use
from tokmend.tokenizer.config_values import retyped
from tokmend.tokenizer.model_config import (
    config_value,
    has_remote_tokenizer,
    is_adapter,
    may_draw_on,
    own_config,
)
from tokmend.tokenizer.model_kind import ModelKind, is_decoder_only, may_write_text, model_kind
from tokmend.tokenizer.model_needs import head_looks_for_padding
from tokmend.tokenizer.names import contested_names, known_vocabulary
from tokmend.tokenizer.stops import INHERITED_NOTE, STOP_KEY, eos_id, stop_edit, stop_settings
from tokmend.tokenizer.tokens import role_tokens, token_table

_EFFECTS = {
    "bos": "generation without a prompt starts from that token",
    "eos": "generation stops at that token",
    "pad": "the model takes that token for padding",
}


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED, uses=Needs.ADAPTED_MODEL)
def config_token_id_mismatch(bundle: Bundle) -> Iterator[Problem]:
    """A BOS, EOS or pad id in the model's config is not the tokenizer's.

    ## What it finds
    An id in config.json or generation_config.json that is negative, beyond the vocabulary, an
    ordinary piece of text, or another than that of the token with the role. Further stop tokens
    are fine, and so are a BOS id where the tokenizer has no BOS, the token that is really put
    before or after a text, and a nested config's default that `generate` never sees. Where a chat
    template ends turns, `turn-end-not-stop-token` judges the stop list. An adapter's own EOS is
    held against its base's stop list. It also finds text in place of an id in
    generation_config.json, and such a file without the EOS that config.json names.

    A model that generates and does not stop on its EOS is an error. Another token's id for padding
    is a note, unless the model goes by it: a classifier on a decoder, RoBERTa and its kin, or a
    model that would fill finished answers with an ordinary word.

    ## Who is hurt
    With a wrong EOS id, everyone who generates: the model stops at the wrong token, or never. With
    another wrong id, code that takes it from the model's config, such as padding in training: it
    gets a token that means something else.

    ## Example
    `"eos_token_id": 50256`, left over from GPT-2, with a tokenizer of 32,000 tokens.

    ## Fix
    It sets the id of the token that has the role, wherever the wrong one stands; a usable stop
    token is kept beside it. A negative id for a role that the tokenizer lacks becomes null. There
    is no fix for the pad id of RoBERTa and its kin, whose positions depend on it, nor where
    config.json's pad id would become the EOS.
    """
    yield from _written_as_text(bundle)
    yield from _against_inherited_stops(bundle)
    yield from _lost_stop_list(bundle)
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
        if faults := list(wrong_ids(bundle, role, right)):
            yield _problem(bundle, role, right, faults)


def _written_as_text(bundle: Bundle) -> Iterator[Problem]:
    """In config.json, this stops transformers 5, and `load-failure` reports it."""
    file = bundle.generation_config
    texts: dict[JsonPath, str] = {}
    for key in (f"{role}_token_id" for role in _EFFECTS if file.readable):
        if isinstance(value := file.get(key), str):
            texts[key,] = value
        elif isinstance(value, list):
            texts |= {(key, at): item for at, item in enumerate(value) if isinstance(item, str)}
    if not texts:
        return
    meant = {path: retyped(bundle, file.name, path, text) for path, text in texts.items()}
    usable = {
        path: found[0]
        for path, found in meant.items()
        if found and (found[0] is None or is_id(found[0]))
    }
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
        explains=["turn-end-not-stop-token"] if any(key == STOP_KEY for key, *_ in texts) else [],
    )


def _against_inherited_stops(bundle: Bundle) -> Iterator[Problem]:
    """Find an adapter that was trained to end with another token than its base stops on."""
    if not (is_adapter(bundle) and bundle.base and known_vocabulary(bundle)) or turn_end(bundle):
        return
    inherited = next((stops for stops in stop_settings(bundle) if stops.inherited_from), None)
    entry, eos = role_tokens(bundle).get("eos_token"), eos_id(bundle)
    if not (inherited and entry and may_write_text(bundle)) or eos is None or eos in inherited.ids:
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
            severity=Severity.ERROR,
        )


def _lost_stop_list(bundle: Bundle) -> Iterator[Problem]:
    """Find a generation_config.json that hides config.json's EOS from `generate`."""
    config, eos = own_config(bundle), eos_id(bundle) if known_vocabulary(bundle) else None
    if eos is None or not (bundle.generation_config.readable and config.readable):
        return
    if config.get(STOP_KEY) != eos or bundle.generation_config.get(STOP_KEY) is not None:
        return
    # A repo's own code may pass the id itself.
    if not is_decoder_only(bundle) or config.has("auto_map") or turn_end(bundle):
        return
    token = quote(token_table(bundle).token_of(eos))
    yield Problem(
        GENERATION_CONFIG,
        (STOP_KEY,),
        f"there is no {STOP_KEY}, so `generate` never stops: beside this file, it does not read "
        f"the id of {token} in {config.name}",
        fix=Fix(
            title=f"Stop generation at {token}",
            summary=f"Set {STOP_KEY} to {eos}, as in {config.name}; {_EFFECTS['eos']}.",
            edits=[SetValue(GENERATION_CONFIG, (STOP_KEY,), eos)],
            level=FixLevel.RECOMMENDED,
        ),
        severity=Severity.ERROR,
    )


def _problem(bundle: Bundle, role: str, right: int | None, faults: list[WrongId]) -> Problem:
    table, first = token_table(bundle), faults[0]
    token = table.token_of(first.id)
    if token is None:
        nature = "no token's id"
    else:
        nature = ("" if is_special_id(bundle, first.id) else "the ordinary piece ") + quote(token)
    message = f"{role}_token_id {first.id} is {nature}"
    if right is not None and right not in first.setting.ids:
        message += f", but the {role}_token {quote(table.token_of(right))} has id {right}"
    return Problem(
        first.setting.file,
        first.setting.path,
        message,
        count=len(faults),
        fix=_unset(role, faults) if right is None else _fix(bundle, role, right, faults),
        advice="Find out which token the model was trained with in this role, and name it in "
        "every file.",
        severity=_severity(bundle, role, right, faults),
    )


def _severity(bundle: Bundle, role: str, right: int | None, faults: list[WrongId]) -> Severity:
    if role == "pad" and all(_is_harmless_padding(bundle, fault.id) for fault in faults):
        return Severity.NOTE
    if role == "eos" and _never_stops(bundle, right, faults[0].setting):
        return Severity.ERROR
    return Severity.WARNING


def _never_stops(bundle: Bundle, eos: int | None, setting: IdSetting) -> bool:
    is_writer = may_write_text(bundle) and model_kind(bundle) is not ModelKind.UNKNOWN
    decides = setting == id_settings(bundle, "eos")[0] and not turn_end(bundle)
    return is_writer and decides and eos is not None and eos not in setting.ids


def _is_harmless_padding(bundle: Bundle, pad_id: int) -> bool:
    """The attention mask hides padding from most models, whatever id their config gives it."""
    if not is_token_id(bundle, pad_id) or head_looks_for_padding(bundle) or has_head(bundle, "CTC"):
        return False
    if architecture_of(bundle) in COUNT_FROM_PAD:
        return False
    # `generate` fills the answers that end early with it, and decoding drops only special tokens.
    is_visible = not is_special_id(bundle, pad_id) and token_table(bundle).token_of(pad_id)
    return not (is_visible and may_write_text(bundle))


def _fix(bundle: Bundle, role: str, right: int, faults: list[WrongId]) -> Fix | None:
    if role == "pad" and _pad_id_matters(bundle, right, faults):
        return None
    rows = config_value(bundle, "vocab_size")[1] if own_config(bundle).readable else None
    if isinstance(rows, int) and right >= rows:
        return None
    edits = [
        SetValue(
            fault.setting.file, fault.setting.path, _corrected(bundle, role, right, fault.setting)
        )
        for fault in faults
    ]
    token = quote(token_table(bundle).token_of(right))
    title = f"Set {role}_token_id to {right}, the id of {token}"
    action = f"Make {role}_token_id name {token}, id {right}"
    if any(edit.value not in (right, [right]) for edit in edits):
        title = f"Stop generation at {token}"
        action = f"Add {token}, id {right}, to the usable stop tokens in {STOP_KEY}"
    summary = f"{action}; {_EFFECTS[role]}."
    return Fix(title=title, summary=summary, edits=edits, level=FixLevel.RECOMMENDED)


def _unset(role: str, faults: list[WrongId]) -> Fix | None:
    """A negative id is an old way to say that there is no such token."""
    if not all(max(fault.setting.ids) < 0 for fault in faults):
        return None
    return Fix(
        title=f"Replace the negative {role}_token_id with null",
        summary=f"Set {role}_token_id to null, as the tokenizer has no {role}_token.",
        edits=[SetValue(fault.setting.file, fault.setting.path, None) for fault in faults],
        level=FixLevel.RECOMMENDED,
    )


def _pad_id_matters(bundle: Bundle, right: int, faults: list[WrongId]) -> bool:
    if architecture_of(bundle) in COUNT_FROM_PAD:
        return True
    if head_looks_for_padding(bundle):
        return False
    # Training leaves the embedding of config.json's pad id alone, which must not befall the EOS.
    works = any(
        fault.setting.file != GENERATION_CONFIG and is_token_id(bundle, fault.id)
        for fault in faults
    )
    return works and right in all_stop_ids(bundle)


def _corrected(bundle: Bundle, role: str, right: int, setting: IdSetting) -> int | list[int]:
    if role != "eos":
        return right
    table = token_table(bundle)
    # The model may well end its texts with the old token, unless that has a job of another kind.
    misfits = tokens_that_never_end(bundle)
    kept = [
        token_id
        for token_id in setting.ids
        if (is_token_id(bundle, token_id) if setting.is_list else is_special_id(bundle, token_id))
        and table.token_of(token_id) not in misfits
    ]
    ids = list(dict.fromkeys([*kept, right]))
    return ids if setting.is_list or len(ids) > 1 else right
