"""Values of the wrong type in config files, on which transformers raises."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

from tokmend.core.folders import MODEL_CONFIG, TOKENIZER
from tokmend.core.text import listed, printable, shorten
from tokmend.jsonedit.edits import RemoveValue, SetValue
from tokmend.jsonedit.pointers import JsonPath, is_id
from tokmend.rules import Bundle, Fix, FixLevel, Loaders, Problem, Severity, quote, recommended_if
from tokmend.tokenizer.bundle import JsonFile
from tokmend.tokenizer.classes import config_text, loaded_class, release
from tokmend.tokenizer.config_values import TOKEN_FLAGS, is_respelling, retyped
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.tokens import ROLES, config_added_tokens, role_tokens, special_token_files

_SWITCH = "true or false"
_BERT_SWITCHES = ("do_lower_case", "strip_accents", "tokenize_chinese_chars")
_MODEL_NUMBERS = ("bos_token_id", "eos_token_id", "pad_token_id", "vocab_size")
_MOST_FAULTS = 10_000


class _Fault(NamedTuple):
    file: JsonFile
    path: JsonPath
    wanted: str


def config_failures(bundle: Bundle) -> Iterator[Problem]:
    """One problem for each file."""
    config = bundle.tokenizer_config
    if config.exists and (not config.readable or has_remote_tokenizer(bundle)):
        return
    faults = [*islice(_tokenizer_faults(bundle), _MOST_FAULTS), *_model_faults(bundle)]
    for name in dict.fromkeys(fault.file.name for fault in faults):
        yield _problem(bundle, [fault for fault in faults if fault.file.name == name])


def added_token_failure(bundle: Bundle) -> Problem | None:
    """Flags that are absent or of the wrong type among the added tokens of tokenizer.json."""
    file = bundle.tokenizer
    tokens = file.get("added_tokens") if file.readable else None
    entries = enumerate(tokens) if isinstance(tokens, list) else ()
    found = (
        fault
        for index, entry in entries
        for fault in _flag_faults(file, ("added_tokens", index), entry)
    )
    if not (faults := list(islice(found, _MOST_FAULTS))):
        return _absent_flags(bundle, tokens) if isinstance(tokens, list) else None
    problem = _problem(bundle, faults)
    message = problem.message.replace("transformers", "tokenizers", 1)
    return replace(problem, message=message, breaks=[Loaders("tokenizers")], predicted=False)


def _absent_flags(bundle: Bundle, tokens: list[Any]) -> Problem | None:
    """Return the token's flags from tokenizer_config.json, or else the library's defaults."""
    config = config_added_tokens(bundle) if bundle.tokenizer_config.readable else ()
    described = {entry.content: entry.flags for entry in config}
    edits, is_known = [], True
    for index, token in enumerate(tokens[:_MOST_FAULTS]):
        if isinstance(token, dict) and isinstance(content := token.get("content"), str):
            known = {**(described.get(content) or {}), **token}
            flags = {"normalized": not known.get("special"), **known}
            absent = [flag for flag in TOKEN_FLAGS if flag not in token]
            path = "added_tokens", index
            edits += [SetValue(TOKENIZER, (*path, f), flags.get(f, False)) for f in absent]
            is_known &= "special" in known
    if not edits:
        return None
    fix = Fix(
        title="Let tokenizers load the tokenizer",
        summary="Give the added tokens their absent flags, as tokenizer_config.json has them or "
        "else by default.",
        edits=edits,
        level=recommended_if(is_known),
    )
    *path_of_token, flag = edits[0].path
    message = f"tokenizers cannot load the tokenizer: an added token lacks {quote(str(flag))}"
    breaks = [Loaders("tokenizers")]
    return Problem(TOKENIZER, tuple(path_of_token), message, len(edits), fix=fix, breaks=breaks)


def _problem(bundle: Bundle, faults: list[_Fault]) -> Problem:
    file, path, wanted = faults[0]
    only_5 = file.name == MODEL_CONFIG
    action = "use" if path == ("model_max_length",) else "load"
    key = next(step for step in reversed(path) if isinstance(step, str))
    subject = key if key == path[-1] else f"each of {key}"
    keys = listed(list(dict.fromkeys(str(fault.path[0]) for fault in faults)))
    return Problem(
        file.name,
        path,
        f"transformers{' 5' * only_5} cannot {action} the tokenizer: {subject} must be {wanted}",
        count=len(faults),
        fix=_fix(bundle, faults, keys),
        advice=f"Correct {keys}.",
        severity=Severity.WARNING if only_5 else None,
        breaks=[Loaders("transformers", since=(5,) if only_5 else ())],
        explains=["max-length-wrong"]
        if any(fault.path == ("model_max_length",) for fault in faults)
        else [],
        predicted=True,
    )


def _fix(bundle: Bundle, faults: list[_Fault], keys: str) -> Fix | None:
    edits, is_safe = [], True
    if all(len(path) == 1 and file.get(*path) is None for file, path, _ in faults):
        return Fix(
            summary=f"Remove the null under {keys}, so that transformers loads the tokenizer.",
            title="Let transformers load the tokenizer",
            edits=[RemoveValue(file.name, path) for file, path, _ in faults],
            level=FixLevel.SAFE,
        )
    for file, path, _ in faults:
        if not (meant := retyped(bundle, file.name, path, file.get(*path))):
            return _first_token_fix(faults)
        edits.append(SetValue(file.name, path, meant[0]))
        is_safe &= is_respelling(file.get(*path))
    value = printable(shorten(json.dumps(edits[0].value, ensure_ascii=False)))
    what = (
        f"{keys} as {value}"
        if len(edits[0].path) == len(edits) == 1
        else f"the values of {keys} in the right type"
    )
    return Fix(
        summary=f"Write {what}, so that transformers loads the tokenizer.",
        title="Let transformers load the tokenizer",
        edits=edits,
        level=FixLevel.SAFE if is_safe else FixLevel.RECOMMENDED,
    )


def _first_token_fix(faults: list[_Fault]) -> Fix | None:
    """People list several stop tokens under `eos_token`, as `eos_token_id` lets them."""
    file, path, _ = faults[0]
    tokens = file.get(*path)
    if len(faults) > 1 or path[0] not in ROLES or not isinstance(tokens, list):
        return None
    if not (tokens and isinstance(tokens[0], str)):
        return None
    return Fix(
        summary=f"Keep only {quote(tokens[0])} as {path[0]}; check that it is the one you mean.",
        title="Let transformers load the tokenizer",
        edits=[SetValue(file.name, path, tokens[0])],
    )


def _tokenizer_faults(bundle: Bundle) -> Iterator[_Fault]:
    config = bundle.tokenizer_config
    yield from _added_token_faults(config)
    if (name := config.get("tokenizer_class")) and not isinstance(name, str):
        yield _Fault(config, ("tokenizer_class",), "the name of a class")
    for side in ("padding_side", "truncation_side"):
        if config.get(side, default="left") not in ("left", "right"):
            yield _Fault(config, (side,), '"left" or "right"')
    for file in special_token_files(bundle):
        if file.readable:
            yield from _special_token_faults(bundle, file)
    if isinstance(config.get("model_max_length"), str | list | dict):
        yield _Fault(config, ("model_max_length",), "a number")
    found = (
        loaded_class(bundle)
        if any(isinstance(config.get(k), str) for k in _BERT_SWITCHES)
        else None
    )
    is_bert = found and found.fast and _BERT_SWITCHES[-1] in found.defaults
    for key in ("split_special_tokens", *(_BERT_SWITCHES if is_bert else ())):
        if isinstance(config.get(key), str):
            yield _Fault(config, (key,), _SWITCH)


def _added_token_faults(config: JsonFile) -> Iterator[_Fault]:
    key = "added_tokens_decoder"
    if not isinstance(table := config.get(key, default={}), dict):
        yield _Fault(config, (key,), "an object from id to token")
        return
    for token_id, token in table.items():
        yield from _flag_faults(config, (key, token_id), token)


def _flag_faults(file: JsonFile, path: JsonPath, token: Any) -> Iterator[_Fault]:
    for flag in TOKEN_FLAGS if isinstance(token, dict) else ():
        if not isinstance(token.get(flag, False), bool):
            yield _Fault(file, (*path, flag), _SWITCH)


def _special_token_faults(bundle: Bundle, file: JsonFile) -> Iterator[_Fault]:
    for role in ROLES:
        value = file.get(role)
        # special_tokens_map.json may replace the value before it is used.
        if isinstance(value, int | float | list) and role not in role_tokens(bundle):
            wanted = "a token's text, not its id" if is_id(value) else "one token's text"
            yield _Fault(file, (role,), wanted)
    key = "additional_special_tokens"
    if isinstance(tokens := file.get(key), str):
        yield _Fault(file, (key,), "a list of tokens")
    for index, token in enumerate(tokens) if isinstance(tokens, list) else ():
        if not isinstance(token, str | dict):
            yield _Fault(file, (key, index), "a token's text")


def _model_faults(bundle: Bundle) -> Iterator[_Fault]:
    config = bundle.config
    written = [k for k in _MODEL_NUMBERS if config.readable and isinstance(config.get(k), str)]
    if written and config_text(bundle, "model_type") in release(5).architectures:
        yield from (_Fault(config, (key,), "a number") for key in written)
