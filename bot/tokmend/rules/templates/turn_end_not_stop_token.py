import re
from collections.abc import Iterator
from typing import Any

from tokmend.jsonedit.edits import AppendItem, Edit, SetValue
from tokmend.jsonedit.pointers import JsonPath, is_id
from tokmend.rules import Bundle, Evidence, Fix, Problem, Safety, Severity, quote, rule
from tokmend.rules.templates._usable import is_embedder, usable_chat
from tokmend.tokenizer.bundle import JsonFile
from tokmend.tokenizer.chat.markers import TurnEnd, markers_in, turn_end
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.classes import effective_roles
from tokmend.tokenizer.formats import main_format
from tokmend.tokenizer.model_config import config_value
from tokmend.tokenizer.tokens import token_table

_KEY = "eos_token_id"
_END_OF_TEXT = re.compile(r"</s>|eos|end.?of.?(text|sentence)|im_end|eo[tm]_id", re.IGNORECASE)
_NEVER_GENERATES = re.compile(r"For\w*(Classification|Reward|Embedding|QuestionAnswering)|Reward")


@rule(Severity.WARNING, Safety.UNSAFE)
def turn_end_not_stop_token(bundle: Bundle) -> Iterator[Problem]:
    """Generation does not stop on the token that ends the assistant's turn.

    ## What it finds
    The token that the chat template writes after the assistant's text is not in `eos_token_id` of
    generation_config.json or, without that file, of config.json. Models that do not generate, and
    task models with a terminator of their own, are left alone. It is a note when the folder looks
    like a base model, and when it has no stop list and `eos_token` is another token.

    ## Who is hurt
    `generate`, pipelines and servers run on to the length limit, and the model writes new turns.

    ## Example
    The template ends each turn with `<|im_end|>`, and `eos_token_id` is only `<|endoftext|>`.

    ## Fix
    Unsafe: appends the token's id to `eos_token_id`, so generation stops there too.
    """
    end = turn_end(bundle) if usable_chat(bundle) else None
    if not end or not _generates(bundle):
        return
    file, path = _stop_setting(bundle)
    own = main_format(bundle).stop_list()
    path, stops = own or (path, _ids(file.get(*path)))
    if set(stops) & set(end.closing_ids) or _stops_on_text(bundle, end):
        return
    eos = effective_roles(bundle).get("eos_token")
    eos_closes = eos is not None and token_table(bundle).id_of(eos) in end.closing_ids
    if not stops and file.name != bundle.generation_config.name:
        if eos is not None and not eos_closes:
            yield _not_eos(bundle, end, eos)
    elif not _has_own_terminator(bundle, stops):
        yield Problem(
            main_format(bundle).file if own else file.name,
            path,
            f"the chat template ends a turn with {quote(end.token)} (id {end.id}), "
            f"which is not in {_KEY}",
            evidence=[Evidence(end.text, f"stops on {stops}", f"stops on {[*stops, end.id]}")],
            fix=None if own else _fix(file, path, end),
            advice=f"Make {_KEY} a list of ids that includes {end.id}.",
            severity=Severity.NOTE if not eos_closes and _looks_like_base_model(bundle) else None,
        )


def _generates(bundle: Bundle) -> bool:
    if is_embedder(bundle):
        return False
    architectures = bundle.config.get("architectures") if bundle.config.readable else None
    return not _NEVER_GENERATES.search(str(architectures)[:200])


def _stop_setting(bundle: Bundle) -> tuple[JsonFile, JsonPath]:
    if bundle.generation_config.exists:
        return bundle.generation_config, (_KEY,)
    at_top = bundle.config.get(_KEY) is not None
    return bundle.config, (_KEY,) if at_top else config_value(bundle, _KEY)[0]


def _ids(value: Any) -> list[int]:
    return list(filter(is_id, value if isinstance(value, list) else [value]))


def _stops_on_text(bundle: Bundle, end: TurnEnd) -> bool:
    strings = bundle.generation_config.get("stop_strings")
    return end.token in (strings if isinstance(strings, list) else [strings])


def _has_own_terminator(bundle: Bundle, stops: list[int]) -> bool:
    """Whether it stops only on added tokens that neither a chat nor a document ends with."""
    known = {
        *effective_roles(bundle).values(),
        *markers_in(bundle, " ".join(chat_probe_texts(bundle))),
    }
    tokens = [token_table(bundle).added_by_id.get(stop) for stop in stops]
    own = [token and token not in known and not _END_OF_TEXT.search(token) for token in tokens]
    return bool(own) and all(own)


def _looks_like_base_model(bundle: Bundle) -> bool:
    """Base models ask for greedy decoding up to a fixed length; chat models sample."""
    config = bundle.generation_config
    return config.get("do_sample") is False and config.has("max_new_tokens")


def _not_eos(bundle: Bundle, end: TurnEnd, eos: str) -> Problem:
    return Problem(
        bundle.tokenizer_config.name,
        ("eos_token",),
        f"the chat template ends a turn with {quote(end.token)}, but eos_token is {quote(eos)} "
        "and no config has a stop list",
        evidence=[Evidence(end.text, f"stops on {eos}", f"stops on {end.token}")],
        advice=f"List id {end.id} under {_KEY} in the model's generation_config.json.",
        severity=Severity.NOTE,
    )


def _fix(file: JsonFile, path: JsonPath, end: TurnEnd) -> Fix | None:
    value = file.get(*path)
    edit: Edit
    if isinstance(value, list) and all(map(is_id, value)):
        edit = AppendItem(file.name, path, end.id)
    elif value is None or is_id(value):
        edit = SetValue(file.name, path, [*_ids(value), end.id])
    else:
        return None
    return Fix(
        summary=f"Add {end.id} to {_KEY}, so that generation also stops on {quote(end.token)}.",
        edits=[edit],
    )
