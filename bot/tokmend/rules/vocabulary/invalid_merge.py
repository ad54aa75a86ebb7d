import json
from collections.abc import Iterator
from typing import Any

from tokmend.core.text import printable, shorten
from tokmend.rules import LOAD_FAILURE, Bundle, Loaders, Problem, Severity, counted, rule
from tokmend.tokenizer.formats import suspect_merges
from tokmend.tokenizer.merges import MergeRules, Merges, as_pair, holds_space, is_header

# fastBPE and subword-nmt use the name merges.txt for tables whose parts are not tokens.
_LEAST_VALID_SHARE = 0.75
_ADVICE = "Restore the vocabulary and its merges from their source; they must change together."


@rule(Severity.ERROR)
def invalid_merge(bundle: Bundle) -> Iterator[Problem]:
    """A BPE merge is malformed, or names a token that the vocabulary lacks.

    ## What it finds
    A merge without exactly two parts; a part or a result that is not in the vocabulary; strings
    mixed with pairs; `merges` that is not a list. Without a tokenizer.json, merges.txt is checked
    against vocab.json.

    ## Who is hurt
    Everyone: the file does not load. Through tokenizers 0.19 the message only says "untagged enum
    ModelWrapper".

    ## Example
    A token was renamed or removed in the vocabulary, and the merge that makes it was left.

    ## Fix
    None. Dropping a merge changes how ordinary text is encoded, so the author has to decide.
    """
    if suspect := suspect_merges(bundle):
        yield from _in_list(*suspect) if suspect[0].path else _in_lines(*suspect)


def _in_list(found: Merges, rules: MergeRules) -> Iterator[Problem]:
    merges = found.entries
    faults = _faults(merges, rules) if isinstance(merges, list) else {}
    spaced = {index for index in faults if holds_space(merges[index], rules)}
    if not isinstance(merges, list):
        path, message, count = [], "model.merges is not a list", 1
    elif invalid := [index for index in faults if index not in spaced]:
        path, count = invalid[:1], len(invalid)
        message = _message(merges[invalid[0]], faults[invalid[0]], count)
    elif len(set(map(type, merges))) > 1 and not spaced:
        path = [next(i for i, merge in enumerate(merges) if type(merge) is not type(merges[0]))]
        message, count = "the merges mix strings and pairs", 1
    else:
        return
    yield Problem(
        found.file,
        (*found.path, *path),
        f"the file does not load: {message}",
        count=count,
        advice=_ADVICE,
        explains=[LOAD_FAILURE],
        breaks=[Loaders("tokenizers")],
    )


def _in_lines(found: Merges, rules: MergeRules) -> Iterator[Problem]:
    if found.usual_pairs and rules.accept_all(found.usual_pairs):
        return
    lines = found.entries
    faults = _faults(lines, rules)
    if faults and len(faults) <= max(1, len(lines) * (1 - _LEAST_VALID_SHARE)):
        index, fault = next(iter(faults.items()))
        yield Problem(
            found.file,
            (),
            _message(lines[index], fault, len(faults)),
            count=len(faults),
            advice=_ADVICE,
            breaks=[Loaders("transformers", slow=False)],
            line=index + 1,
        )


def _faults(merges: list[Any], rules: MergeRules) -> dict[int, str]:
    faults = {}
    for index, merge in enumerate(merges):
        pair = as_pair(merge)
        fault = rules.fault(*pair) if pair else "it does not have exactly two parts"
        if fault and not is_header(merge):
            faults[index] = fault
    return faults


def _message(merge: Any, fault: str, count: int) -> str:
    shown = printable(shorten(json.dumps(merge, ensure_ascii=False)))
    others = f" ({counted(count, 'merge')} are invalid)" if count > 1 else ""
    return f"the merge {shown} is invalid, as {fault}{others}"
