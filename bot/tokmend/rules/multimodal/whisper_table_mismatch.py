import re
from collections.abc import Iterator
from typing import Any

from tokmend.core.text import listed, shorten
from tokmend.jsonedit.edits import SetValue
from tokmend.jsonedit.pointers import JsonPath, follow, is_id
from tokmend.rules import Bundle, Evidence, Fix, FixLevel, Problem, Severity, recommended_if, rule
from tokmend.tokenizer.architecture import has_head
from tokmend.tokenizer.classes import config_text
from tokmend.tokenizer.formats import base_vocabulary
from tokmend.tokenizer.tokens import token_table

_LANGUAGE = re.compile(r"<\|[a-z]{2,3}\|>")
_TASKS = ("translate", "transcribe")
_LANGUAGES, _NO_TIMESTAMPS = "lang_to_id", "no_timestamps_token_id"
_FORCED = "forced_decoder_ids"
_SINGLE_IDS = {
    _NO_TIMESTAMPS: "<|notimestamps|>",
    "decoder_start_token_id": "<|startoftranscript|>",
    "prev_sot_token_id": "<|startofprev|>",
}
# The English-only models have GPT-2's vocabulary, in which this is the id of <|endoftext|>.
_ENGLISH_END_OF_TEXT = 50256
# `generate` stops reading these in config.json once it has a file of its own.
_GENERATION_KEYS = (
    *("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id"),
    *("max_length", "forced_decoder_ids", "suppress_tokens", "begin_suppress_tokens"),
)


@rule(Severity.WARNING, FixLevel.RECOMMENDED)
def whisper_table_mismatch(bundle: Bundle) -> Iterator[Problem]:
    """Whisper's tables of languages and tasks are missing, or are not the tokenizer's.

    ## What it finds
    A multilingual Whisper whose generation_config.json lacks `lang_to_id`, `task_to_id` or
    `no_timestamps_token_id`, and any Whisper in which these, `decoder_start_token_id` or
    `prev_sot_token_id` give other ids than the tokenizer.

    ## Who is hurt
    Without the tables, `generate` raises on `language`, `task` or `return_timestamps`. With wrong
    ids, the model is asked for another language or task than the caller named.

    ## Example
    The tables of large-v2 beside the tokenizer of large-v3, which has one more language.

    ## Fix
    Recommended: writes the ids that the tokenizer has. With the tables, `generate` detects the
    language. It is unsafe if it creates the file, or if `forced_decoder_ids` holds a replaced id.
    """
    if config_text(bundle, "model_type") != "whisper" or not base_vocabulary(bundle):
        return
    file = bundle.generation_config
    if not (file.exists or has_head(bundle, "ForConditionalGeneration")):
        return
    wanted = _tables(bundle)
    wrong = dict(_wrong_ids(bundle, wanted))
    required = (_NO_TIMESTAMPS, *((_LANGUAGES, "task_to_id") if _is_multilingual(bundle) else ()))
    missing: dict[JsonPath, Any] = {
        (key,): wanted[key] for key in required if wanted.get(key) and not file.get(key)
    }
    if not (first := next(iter(wrong or missing), None)):
        return
    keys = listed(list(dict.fromkeys(str(path[0]) for path in wrong or missing)))
    yield Problem(
        file.name if file.exists else bundle.config.name,
        first if file.exists else (),
        f"the tokenizer has other ids than {keys}" if wrong else f"Whisper has no {keys}",
        count=len(wrong | missing),
        evidence=[
            Evidence(str(path[-1]), str(file.get(*path)), shorten(str(value), 200))
            for path, value in (wrong | missing).items()
        ],
        fix=_fix(bundle, wrong | missing),
        advice=f"Copy {file.name} from the model that this one was tuned from.",
    )


def _tables(bundle: Bundle) -> dict[str, Any]:
    """Return what the tokenizer says, by the key in generation_config.json."""
    table = token_table(bundle)
    tokens = sorted(table.added.items(), key=lambda entry: entry[1])
    tasks = {task: table.id_of(f"<|{task}|>") for task in _TASKS}
    return {
        _LANGUAGES: {token: token_id for token, token_id in tokens if _LANGUAGE.fullmatch(token)},
        "task_to_id": {task: token_id for task, token_id in tasks.items() if token_id is not None},
        **{key: table.id_of(token) for key, token in _SINGLE_IDS.items()},
    }


def _wrong_ids(bundle: Bundle, wanted: dict[str, Any]) -> Iterator[tuple[JsonPath, int]]:
    """A fine-tune may list fewer languages than its tokenizer has, or give one a second name."""
    for key, value in wanted.items():
        places = value.items() if isinstance(value, dict) else [(None, value)]
        for name, token_id in places:
            path = (key,) if name is None else (key, name)
            if token_id is not None and bundle.generation_config.get(*path) not in (None, token_id):
                yield path, token_id


def _is_multilingual(bundle: Bundle) -> bool:
    declared = bundle.generation_config.get("is_multilingual")
    if isinstance(declared, bool):
        return declared
    return token_table(bundle).id_of("<|endoftext|>") != _ENGLISH_END_OF_TEXT


def _fix(bundle: Bundle, values: dict[JsonPath, Any]) -> Fix | None:
    file, rows = bundle.generation_config, bundle.config.get("vocab_size")
    # Then it is the tokenizer that belongs to another model.
    if isinstance(rows, int) and _tables(bundle)[_NO_TIMESTAMPS] not in range(rows):
        return None
    if (_LANGUAGES,) in values and not file.has("is_multilingual"):
        values = {("is_multilingual",): True, **values}
    if not file.exists:
        kept = {(key,): bundle.config.get(key) for key in _GENERATION_KEYS}
        values = {path: value for path, value in kept.items() if value is not None} | values
    # Nothing tells whether the forced ids went by the old tables, or were right all along.
    doubted = any(file.get(*path) in _forced_ids(bundle) for path in values)
    return Fix(
        title="Give Whisper the tokenizer's ids for languages and tasks",
        summary=f"Write the tokenizer's ids into {file.name}.",
        edits=[SetValue(file.name, path, value) for path, value in values.items()],
        # A new file would hide whatever else config.json says about generation.
        level=recommended_if(file.exists and not doubted),
        notes=[f"{_FORCED} holds an id of the old tables; see that it is right"] if doubted else [],
    )


def _forced_ids(bundle: Bundle) -> list[int]:
    pairs = bundle.generation_config.get(_FORCED)
    ids = (follow(pair, (1,), None) for pair in pairs) if isinstance(pairs, list) else ()
    return list(filter(is_id, ids))
