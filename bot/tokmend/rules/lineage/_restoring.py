"""Take from the base what makes a tokenizer encode as the base does, and keep its own tokens."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.core.folders import TOKENIZER, TOKENIZER_CONFIG, VOCAB_JSON
from tokmend.jsonedit.edits import Edit, RemoveValue, SetValue
from tokmend.processes.guard import StepError, renew_allowance
from tokmend.rules import Bundle, Evidence
from tokmend.rules.lineage._comparing import BaseProbes
from tokmend.tokenizer.formats import formats_in, main_format, working_pipeline
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.tokens import token_table

_STEPS = ("normalizer", "pre_tokenizer", "post_processor")
_FLAGS: dict[str | int, tuple[str, ...]] = {
    "normalizer": ("do_lower_case", "strip_accents", "tokenize_chinese_chars"),
    "pre_tokenizer": ("add_prefix_space",),
    "post_processor": ("add_bos_token", "add_eos_token"),
}
_MODEL_OPTIONS = (
    *("byte_fallback", "ignore_merges", "dropout", "fuse_unk", "unk_token", "unk_id"),
    *("continuing_subword_prefix", "end_of_word_suffix", "max_input_chars_per_word"),
)


def differing_parts(own: Bundle, base: Bundle) -> list[SetValue]:
    """Return, for each part of tokenizer.json that differs, the edit that restores the base's."""
    paths = [*((step,) for step in _STEPS), *(("model", option) for option in _MODEL_OPTIONS)]
    found = []
    for path in paths:
        ours, theirs = own.tokenizer.get(*path), base.tokenizer.get(*path)
        # Releases of tokenizers write an unset option as null, false or "", or leave it out.
        if ours != theirs and (ours or theirs):
            found.append(
                SetValue(TOKENIZER, path, False if ours is True and not theirs else theirs)
            )
    return [*found, *_merges(own, base), *_scores(own, base)]


def cure(own: Bundle, parts: list[SetValue], probes: BaseProbes) -> list[SetValue]:
    """Find the fewest parts that remove every difference; none if even all of them do not."""

    def cures(edits: list[SetValue]) -> bool:
        loaded = _with(own, edits)
        return loaded is not None and not any(probes.differences(loaded))

    if alone := next(filter(cures, ([part] for part in parts)), None):
        return alone
    return _fewest(parts, cures) if len(parts) > 1 and cures(parts) else []


def matching_decoder(
    own: Bundle, base: Bundle, edits: list[SetValue], probes: BaseProbes, shown: list[Evidence]
) -> Iterator[SetValue]:
    """Take the base's decoder, if the restored ids would not decode as they do in the base."""
    decoder = base.tokenizer.get("decoder")
    if decoder != own.tokenizer.get("decoder") and (loaded := _with(own, edits)):
        wanted = [found.expected for found in shown if isinstance(found.expected, tuple)]
        with suppress(StepError):
            if any(loaded.decode(ids) != probes.base.decode(ids) for ids in wanted):
                yield SetValue(TOKENIZER, ("decoder",), decoder)


def matching_flags(own: Bundle, base: Bundle, edits: list[SetValue]) -> Iterator[Edit]:
    """Take the base's settings for the restored steps, since classes build the steps from them."""
    for key in dict.fromkeys(key for edit in edits for key in _FLAGS.get(edit.path[0], ())):
        ours, theirs = own.tokenizer_config.get(key), base.tokenizer_config.get(key)
        if ours is not None and theirs is None:
            yield RemoveValue(TOKENIZER_CONFIG, (key,))
        elif ours != theirs:
            yield SetValue(TOKENIZER_CONFIG, (key,), theirs)


def renumbering(own: Bundle, moved: list[Evidence]) -> list[Edit]:
    """Give ordinary tokens the base's ids again, if they only changed places among themselves."""
    table = token_table(own)
    wanted = {token.text: token.expected[0] for token in moved if token.expected}
    if {token.actual for token in moved} != {token.expected for token in moved}:
        return []
    copies = [held.vocabulary() for held in formats_in(own) if held.file in (TOKENIZER, VOCAB_JSON)]
    if table.base.listed is not None or not wanted.keys().isdisjoint(table.added):
        return []
    return [
        SetValue(copy.file, copy.path_of(token), i)
        for copy in filter(None, copies)
        for token, i in wanted.items()
        if copy.ids.get(token, i) != i
    ]


def _fewest(parts: list[SetValue], cures: Callable[[list[SetValue]], bool]) -> list[SetValue]:
    for part in list(parts):
        others = [other for other in parts if other is not part]
        if len(others) > 1 and cures(others):
            parts = others
    return parts


def _with(own: Bundle, edits: list[SetValue]) -> Pipeline | None:
    renew_allowance()
    try:
        return working_pipeline(apply_edits(own, edits))
    except RefusedError:
        return None


def _merges(own: Bundle, base: Bundle) -> Iterator[SetValue]:
    """Take the base's merges, and after them those that make the folder's own tokens."""
    ours, theirs = main_format(own).merges(), main_format(base).merges()
    if not (ours and theirs) or ours.entries == theirs.entries:
        return
    known, rules = token_table(base).base.ids, ours.rules(token_table(own).base.ids)
    extra = [pair for pair in ours.pairs() if rules.joined(*pair) not in known]
    pairs = [pair for pair in (*theirs.pairs(), *extra) if not rules.fault(*pair)]
    if pairs != ours.pairs():
        # Strings stay strings, which older releases need, unless a part holds a space.
        was_text = not ours.entries or isinstance(own.tokenizer.get(*ours.path, 0), str)
        as_text = was_text and not any(" " in left + right for left, right in pairs)
        written: list[Any] = [" ".join(pair) if as_text else list(pair) for pair in pairs]
        yield SetValue(TOKENIZER, ours.path, written)


def _scores(own: Bundle, base: Bundle) -> Iterator[SetValue]:
    ours, theirs = (side.tokenizer.get("model", "vocab") for side in (own, base))
    pieces, of_base = (token_table(side).base.listed for side in (own, base))
    if pieces and of_base and pieces[: len(of_base)] == of_base and ours[: len(theirs)] != theirs:
        yield SetValue(TOKENIZER, ("model", "vocab"), [*theirs, *ours[len(theirs) :]])
