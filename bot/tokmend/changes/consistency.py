"""Complete a fix, so that the folder agrees with itself afterwards."""

from collections.abc import Iterator
from dataclasses import replace

from tokmend.core.folders import SENTENCE_CONFIG, TOKENIZER, TOKENIZER_CONFIG
from tokmend.core.loaders import AUTO_TOKENIZER
from tokmend.jsonedit.edits import Edit, SetValue
from tokmend.jsonedit.pointers import is_id
from tokmend.loaders.observing import preload, usage_of
from tokmend.rules.base import Aspect, Fix
from tokmend.tokenizer.architecture import usable_positions
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.model_config import model_config, model_file
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.saved_lengths import TRUNCATION_LENGTH

_LIMIT = "model_max_length"
# transformers writes about 1e30 for "no limit".
_NO_LIMIT = 10**9
_CLASS_KEYS = ("tokenizer_class", "model_type", "auto_map", "model_input_names")
_INPUT_IDS, _TYPE_IDS = "input_ids", "token_type_ids"


def completed(before: Bundle, fix: Fix) -> Fix:
    """Return the fix with its edits worked out, and with those that must follow from them."""
    edits = fix.list_edits()
    after, fix = apply_edits(before, edits), replace(fix, edits=edits)
    if any(file.exists and not file.readable for file in (after.tokenizer_config, after.config)):
        return fix
    for edit, sentence, aspect in (*_one_limit(before, after), *_same_inputs(before, after)):
        edits = [*edits, edit]
        summary = f"{fix.summary} {sentence}"
        title = fix.title or fix.summary.removesuffix(".")
        fix = replace(
            fix, edits=edits, title=title, summary=summary, may_change=fix.may_change | aspect
        )
    return fix


def _one_limit(before: Bundle, after: Bundle) -> Iterator[tuple[Edit, str, Aspect]]:
    """Where a fix writes a length limit in one file, a higher one in the other comes down to it."""
    # sentence-transformers has a limit of its own, which only tokenizer.json follows.
    if model_file(after, SENTENCE_CONFIG).exists:
        return
    if not all(
        files.tokenizer.readable and files.tokenizer_config.readable for files in (before, after)
    ):
        return
    old_cut, cut = (files.tokenizer.get(*TRUNCATION_LENGTH) for files in (before, after))
    old_limit, limit = (files.tokenizer_config.get(_LIMIT) for files in (before, after))
    if not is_id(cut):
        return
    # A model without a fixed number of positions needs no limit in its config.
    if type(limit) not in (int, float) or limit > _NO_LIMIT:
        if not usable_positions(after):
            return
        old_limit = limit = _NO_LIMIT
    if cut != old_cut and limit == old_limit > cut:
        sentence = f"Set {_LIMIT} to the same limit."
        yield SetValue(TOKENIZER_CONFIG, (_LIMIT,), cut), sentence, Aspect.NOTHING
    elif limit != old_limit and cut == old_cut > limit:
        sentence = f"Lower the truncation in {TOKENIZER} to the same limit."
        yield SetValue(TOKENIZER, TRUNCATION_LENGTH, int(limit)), sentence, Aspect.LENGTH


def _same_inputs(before: Bundle, after: Bundle) -> Iterator[tuple[Edit, str, Aspect]]:
    """Name the model's inputs if the fix would set the releases of transformers apart on them."""
    releases = list(filter(AUTO_TOKENIZER.covers, before.options.runtimes))

    def inputs(files: Bundle) -> set[frozenset[str]]:
        usages = (usage_of(files, release) for release in releases)
        return {frozenset(usage.model_inputs) for usage in usages if usage and usage.model_inputs}

    if len(releases) < 2 or len(earlier := inputs(before)) > 1:
        return
    # Loading the edited files now would push a large tokenizer out before its own trial.
    if all(usage_of(before, release) for release in releases) and _keeps_class(before, after):
        return
    preload(after)
    if len(later := inputs(after)) < 2:
        return
    if earlier:
        (names,) = earlier
    else:
        segments = model_config(after).get("type_vocab_size")
        names = frozenset.union(*later) - ({_TYPE_IDS} if segments in (None, 0, 1) else set())
    # transformers takes the first name for the ids.
    ordered = sorted(names, key=lambda name: (name != _INPUT_IDS, name))
    sentence = "Name the model's inputs, so that transformers 4 and 5 return the same ones."
    yield SetValue(TOKENIZER_CONFIG, ("model_input_names",), ordered), sentence, Aspect.NOTHING


def _keeps_class(before: Bundle, after: Bundle) -> bool:
    """Tell whether all that picks the class, and with it the model's inputs, is as it was."""

    def deciding(files: Bundle) -> list[object]:
        configs = (file for file in (files.tokenizer_config, files.config) if file.readable)
        values = [file.get(key) for file in configs for key in _CLASS_KEYS]
        return [files.names(), files.has(TOKENIZER) and files.content_id(TOKENIZER), values]

    return deciding(before) == deciding(after)
