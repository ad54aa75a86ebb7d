"""The edits that rename tokens in each kind of file."""

import re
from collections.abc import Iterator
from typing import Any

from tokmend.changes.operations.rename.plan import Plan
from tokmend.changes.round_trips import would_split_words
from tokmend.core import folders
from tokmend.core.folders import TOKENIZER, TOKENIZER_CONFIG
from tokmend.jsonedit.edits import Edit, RenameKey, SetValue, Splice
from tokmend.jsonedit.pointers import JsonPath
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.chat.templates import ChatTemplate, all_templates
from tokmend.tokenizer.classes import default_roles
from tokmend.tokenizer.formats import formats_in
from tokmend.tokenizer.formats.sentencepiece import SentencepieceFile
from tokmend.tokenizer.steps import steps
from tokmend.tokenizer.token_edits import SPECIAL, addition_edits
from tokmend.tokenizer.tokens import pipeline_added_tokens

_CONFIGS = (
    TOKENIZER_CONFIG,
    *folders.PROCESSOR_CONFIGS,
    folders.SPECIAL_TOKENS_MAP,
    folders.ADDED_TOKENS,
    folders.MODEL_CONFIG,
    folders.GENERATION_CONFIG,
)
# The keys under which a config's strings are tokens, and not labels or settings.
_TOKEN_KEY = re.compile(r"token(?!izer)|^(src|tgt)_lang$|^language$|^never_split$|^stop_strings$")
_DEEPEST = 8


def text_edits(bundle: Bundle, plan: Plan) -> Iterator[Edit]:
    """For every file but the sentencepiece models."""
    for held in formats_in(bundle):
        table = None if isinstance(held, SentencepieceFile) else held.vocabulary()
        if names := {old: new for old, new in plan.names.items() if table and old in table.ids}:
            yield from held.rename_edits(names)
    if bundle.has(TOKENIZER):
        yield from _in_pipeline(bundle, plan)
    for name in _CONFIGS:
        yield from _in_config(plan, name, (), bundle.json(name).data)
    for role, token in default_roles(bundle).items():
        # Left to its default, the class would add the old name as a new token.
        if token in plan.names:
            yield SetValue(TOKENIZER_CONFIG, (role,), plan.names[token])
    # A name that is only in the vocabulary would be cut into pieces before the model sees it.
    fresh = {new: plan.ids[old] for old, new in plan.names.items() if old in plan.unregistered}
    flags = SPECIAL | {"single_word": would_split_words(bundle, fresh)}
    yield from addition_edits(bundle, fresh, flags)
    for template in all_templates(bundle):
        yield from _in_template(plan, template)


def _in_pipeline(bundle: Bundle, plan: Plan) -> Iterator[Edit]:
    places: list[JsonPath] = [("model", "unk_token"), ("padding", "pad_token")]
    places += [(*entry.path, "content") for entry in pipeline_added_tokens(bundle)]
    for path, step in steps(bundle, "post_processor"):
        places += [(*path, "sep", 0), (*path, "cls", 0)]
        for key in ("single", "pair"):
            places += [(*path, key, i, "SpecialToken", "id") for i in range(len(step.get(key, ())))]
        for label, special in step.get("special_tokens", {}).items():
            entry = (*path, "special_tokens", label)
            places += [
                (*entry, "id"),
                *((*entry, "tokens", i) for i in range(len(special["tokens"]))),
            ]
            if label in plan.names:
                yield RenameKey(TOKENIZER, entry, plan.names[label])
    for path in places:
        if isinstance(token := bundle.tokenizer.get(*path), str) and token in plan.names:
            yield SetValue(TOKENIZER, path, plan.names[token])


def _in_config(plan: Plan, file: str, path: JsonPath, value: Any) -> Iterator[Edit]:
    if isinstance(value, str) and value in plan.names and path[-1] != "__type":
        if any(_TOKEN_KEY.search(str(step)) for step in path):
            yield SetValue(file, path, plan.names[value])
    elif isinstance(value, dict | list) and len(path) < _DEEPEST and path != ("vocab",):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            # A table from token to id, such as added_tokens.json or Whisper's languages.
            is_table = file == folders.ADDED_TOKENS or child == plan.ids.get(str(key), -1)
            if isinstance(key, str) and key in plan.names and is_table:
                yield RenameKey(file, (*path, key), plan.names[key])
            yield from _in_config(plan, file, (*path, key), child)


def _in_template(plan: Plan, template: ChatTemplate) -> Iterator[Edit]:
    text = template.text
    if template.path and plan.rename_in(text) != text:
        yield SetValue(template.file, template.path, plan.rename_in(text))
    elif not template.path:
        for match in plan.occurrences(text):
            start = len(text[: match.start()].encode())
            end = start + len(match[0].encode())
            yield Splice(template.file, start, end, plan.names[match[0]].encode())
