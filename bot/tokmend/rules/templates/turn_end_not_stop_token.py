import re
from collections.abc import Iterator
from dataclasses import replace

from tokmend.core.errors import RefusedError
from tokmend.core.folders import GENERATION_CONFIG, MODEL_CONFIG, TOKENIZER_CONFIG
from tokmend.core.text import listed
from tokmend.jsonedit.edits import Edit, SetValue
from tokmend.rules import (
    ANY_FORMAT,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Needs,
    Problem,
    Severity,
    quote,
    recommended_if,
    rule,
)
from tokmend.rules.templates._usable import usable_chat
from tokmend.tokenizer.chat.markers import TurnEnd, markers_in, turn_end
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.config_ids import IdSetting
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.model_config import model_file
from tokmend.tokenizer.model_kind import may_write_text
from tokmend.tokenizer.stops import (
    INHERITED_NOTE,
    STOP_KEY,
    eos_id,
    role_edits,
    stop_edit,
    stop_settings,
)
from tokmend.tokenizer.tokens import token_table

_ROLE = "eos_token"
# Llama 3's lists begin with the end of a text, yet its makers moved `eos_token` to this.
_LLAMA_TURN_END = "<|eot_id|>"
_END_OF_TEXT = re.compile(r"</s>|eos|end.?of.?(text|sentence)|im_end|eo[tm]_id", re.IGNORECASE)


@rule(Severity.ERROR, FixLevel.RECOMMENDED, uses=Needs.ADAPTED_MODEL, formats=ANY_FORMAT)
def turn_end_not_stop_token(bundle: Bundle) -> Iterator[Problem]:
    """Some reader does not stop on the token that ends the assistant's turn.

    ## What it finds
    The token that the chat template writes after the assistant's text is missing from one of the
    three places that name stop tokens. Models that do not generate, and task models with a
    terminator of their own, are left alone. It is an error when `generate` itself never stops, and
    a warning when only other readers do not. It is a note for what looks like a base model, for a
    tokenizer without a stop list, and where `generate` stops and the other EOS has a job of its
    own: the template ends the chat with it, or it leads every stop list (but for Llama 3).

    ## Who is hurt
    Everyone who chats with the model: it runs on to the length limit and writes new turns.

    | Place | Its readers |
    |---|---|
    | `eos_token_id` of generation_config.json | `generate`, pipelines and most servers |
    | `eos_token_id` of config.json | the same without that file; exporters |
    | `eos_token` of the tokenizer | GGUF conversion, trainers and some servers |

    ## Example
    The template ends each turn with `<|im_end|>`, and `eos_token_id` is only `<|endoftext|>`.

    ## Fix
    Recommended, unless a note: adds the token to each stop list, and makes it `eos_token` unless
    the template writes that. Generation still stops where it did. An adapter has its base's stop
    list; a generation_config.json of its own is unsafe, since callers have to load it themselves.
    """
    end = turn_end(bundle) if usable_chat(bundle) else None
    if not end or not may_write_text(bundle):
        return
    settings = stop_settings(bundle)
    if _stops_on_text(bundle, end) or (settings and _has_own_terminator(bundle, settings[0].ids)):
        return
    wrong = [setting for setting in settings if set(end.closing_ids).isdisjoint(setting.ids)]
    eos = eos_id(bundle)
    # A format with its own stop list has no other reader of the role.
    wrong_role = eos not in (None, *end.closing_ids) and not main_format(bundle).stop_list()
    if not wrong and not wrong_role:
        return
    files = listed([setting.inherited_from or setting.file for setting in wrong])
    faults = [f"{_list_name(bundle)} of {files} lacks it"] if wrong else []
    if wrong_role:
        faults.append(f"{_ROLE} is {quote(effective_roles(bundle)[_ROLE])} (id {eos})")
    old = list(wrong[0].ids) if wrong else [eos]
    own = [setting for setting in wrong if not setting.inherited_from]
    is_minor = _is_minor(bundle, end, settings, wrong)
    fix = _fix(bundle, end, wrong, wrong_role)
    yield Problem(
        *((own[0].file, own[0].path) if own else (TOKENIZER_CONFIG, (_ROLE,))),
        f"the chat template ends a turn with {quote(end.token)} (id {end.id}), "
        f"but {', and '.join(faults)}",
        count=len(wrong) + wrong_role,
        evidence=[Evidence(end.text, f"stops on {old}", f"stops on {end.id}")],
        fix=fix and replace(fix, level=recommended_if(not is_minor and own == wrong)),
        advice=f"Make {quote(end.token)} the {_ROLE}, and list id {end.id} under {STOP_KEY}.",
        severity=Severity.NOTE if is_minor else None if settings[0] in wrong else Severity.WARNING,
    )


def _list_name(bundle: Bundle) -> str:
    return "the stop list" if main_format(bundle).stop_list() else STOP_KEY


def _is_minor(
    bundle: Bundle, end: TurnEnd, settings: list[IdSetting], wrong: list[IdSetting]
) -> bool:
    eos = eos_id(bundle)
    if not settings or eos in end.closing_ids:
        return not settings
    if settings[0] in wrong:
        # Base models ask for greedy decoding up to a fixed length; chat models sample.
        config = model_file(bundle, GENERATION_CONFIG)
        return config.get("do_sample") is False and config.has("max_new_tokens")
    ends_chat = eos in map(token_table(bundle).id_of, markers_in(bundle, end.text))
    leads = not wrong and all(setting.ids[0] == eos for setting in settings)
    return ends_chat or (leads and end.token != _LLAMA_TURN_END)


def _stops_on_text(bundle: Bundle, end: TurnEnd) -> bool:
    strings = model_file(bundle, GENERATION_CONFIG).get("stop_strings")
    return end.token in (strings if isinstance(strings, list) else [strings])


def _has_own_terminator(bundle: Bundle, stops: tuple[int, ...]) -> bool:
    """Whether it stops only on added tokens that neither a chat nor a document ends with."""
    known = {
        *effective_roles(bundle).values(),
        *markers_in(bundle, " ".join(chat_probe_texts(bundle))),
    }
    tokens = [token_table(bundle).added_by_id.get(stop) for stop in stops]
    own = [token and token not in known and not _END_OF_TEXT.search(token) for token in tokens]
    return bool(own) and all(own)


def _fix(bundle: Bundle, end: TurnEnd, wrong: list[IdSetting], wrong_role: bool) -> Fix | None:
    # Then it is the template that is wrong: a stop there would not be the end of anything.
    if any(text.startswith(end.token) for text in chat_probe_texts(bundle)):
        return None
    edits: list[Edit] = []
    try:
        for setting in wrong:
            # Beside generation_config.json, this one's readers take a single id.
            if (
                setting.file == MODEL_CONFIG
                and bundle.has(GENERATION_CONFIG)
                and not setting.is_list
            ):
                edits.append(SetValue(setting.file, setting.path, end.id))
            else:
                edits.append(stop_edit(bundle, setting, end.id))
    except RefusedError:
        return None
    changes = [f"add id {end.id} to {_list_name(bundle)}"] if wrong else []
    # A template that writes `eos_token` would change with it.
    if wrong_role and not _writes_role(bundle):
        edits += role_edits(bundle, _ROLE, end.token)
        changes.append(f"make it {_ROLE}")
    if not edits:
        return None
    return Fix(
        title=f"Stop generation at {end.token}",
        summary=f"Stop on {quote(end.token)}: {listed(changes)}.",
        edits=edits,
        notes=[INHERITED_NOTE] if any(setting.inherited_from for setting in wrong) else (),
    )


def _writes_role(bundle: Bundle) -> bool:
    chat = usable_chat(bundle)
    return chat is not None and _ROLE in chat.renderer.tokens
