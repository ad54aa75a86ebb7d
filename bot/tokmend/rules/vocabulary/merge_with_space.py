from collections.abc import Iterator
from typing import Any

from tokmend.rules import (
    LOAD_FAILURE,
    TOKENIZER,
    Bundle,
    Edit,
    Fix,
    FixLevel,
    Loaders,
    Problem,
    RemoveValue,
    SetValue,
    Severity,
    counted,
    quote,
    rule,
)
from tokmend.tokenizer.formats import suspect_merges
from tokmend.tokenizer.merges import MergeRules, Pair, holds_space, is_header, recover_pairs
from tokmend.tokenizer.steps import steps

_MERGES = ("model", "merges")


@rule(Severity.ERROR, fix=FixLevel.SAFE)
def merge_with_space(bundle: Bundle) -> Iterator[Problem]:
    """A merge is written as one string, but one of its parts holds a space.

    ## What it finds
    A BPE tokenizer that keeps spaces in its tokens, saved by tokenizers before 0.20. That format
    joins a merge's parts with a space, so the file cannot be read back.

    ## Who is hurt
    Everyone: no version loads the file. Through 0.19 the message is "data did not match any
    variant of untagged enum ModelWrapper", which people wrongly blame on `"post_processor": null`.

    ## Example
    `"a  b"` may be `["a ", "b"]` or `["a", " b"]`.

    ## Fix
    Safe: writes every merge as a pair, which needs tokenizers 0.20. Where both readings are in the
    vocabulary, the earlier merges are replayed to find the one that training made. There is no fix
    when the replay has no single answer, or when the pipeline replaces every space, since the
    spaces then stand for other characters that were lost.
    """
    found, rules = suspect_merges(bundle) or (None, None)
    if not (
        found and rules and found.file == TOKENIZER and isinstance(merges := found.entries, list)
    ):
        return
    spaced = [index for index, merge in enumerate(merges) if holds_space(merge, rules)]
    if not spaced:
        return
    fix, advice = _remedy(bundle, merges, rules)
    yield Problem(
        TOKENIZER,
        (*_MERGES, spaced[0]),
        f"the file does not load: a part holds a space in {counted(len(spaced), 'merge')}, "
        f"such as {quote(merges[spaced[0]])}",
        count=len(spaced),
        fix=fix,
        advice=advice,
        explains=[LOAD_FAILURE],
        breaks=[Loaders("tokenizers")],
    )


def _remedy(bundle: Bundle, merges: list[Any], rules: MergeRules) -> tuple[Fix | None, str]:
    if _replaces_spaces(bundle):
        return None, (
            "No space reaches this model, so these were other characters, probably no-break "
            "spaces that an editor replaced. Restore the file from its source."
        )
    pairs: dict[int, Pair] = {}
    for index, pair in recover_pairs(merges, rules):
        if pair is None or rules.fault(*pair):
            return None, (
                f"Merge {index}, {quote(merges[index])}, has no one valid reading. "
                "Save the tokenizer again from its source, with tokenizers 0.20 or later."
            )
        pairs[index] = pair

    def edits() -> Iterator[Edit]:
        for index, merge in enumerate(merges):
            if is_header(merge):
                yield RemoveValue(TOKENIZER, (*_MERGES, index))
            elif isinstance(merge, str):
                yield SetValue(TOKENIZER, (*_MERGES, index), list(pairs[index]))

    recovered = f"Each of {counted(len(pairs), 'merge')} has exactly one reading."
    summary = "Write the merges as pairs, which tokenizers 0.20 and later load."
    return Fix(
        title="Make tokenizer.json load",
        summary=summary,
        level=FixLevel.SAFE,
        edits=edits,
        prove=lambda _: [recovered],
    ), ""


def _replaces_spaces(bundle: Bundle) -> bool:
    return any(
        step.get("type") == "Metaspace"
        or (step.get("pattern") == {"String": " "} and step.get("content") == "▁")
        for component in ("normalizer", "pre_tokenizer")
        for _, step in steps(bundle, component)
    )
