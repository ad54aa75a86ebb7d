import json
from collections.abc import Iterator

import msgspec

from tokmend.core.folders import TEKKEN, TOKENIZER
from tokmend.jsonedit.edits import SetValue
from tokmend.jsonedit.pointers import follow
from tokmend.rules import Aspect, Bundle, Evidence, Fix, FixLevel, Problem, Severity, rule
from tokmend.tokenizer.bundle import UnreadableError
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.probes import STANDARD_TEXTS
from tokmend.tokenizer.steps import steps

_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_CASE_AWARE = (
    rf"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# Tekken keeps 1,000 ids for control tokens; the bytes follow in order, and then its merges.
_LANDMARKS = {"Ċ": 1010, ".": 1046, "Ġa": 1261, "Ġthe": 1278, "Ġof": 1307}
_TEXTS = ("'The'", "eBay sells NaOH by the mL", "getHTTPServer iPhone McDonald", *STANDARD_TEXTS)


class _Config(msgspec.Struct):
    pattern: str


class _Tekken(msgspec.Struct):
    config: _Config


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def tekken_regex(bundle: Bundle) -> Iterator[Problem]:
    """A Mistral tokenizer splits text by another pattern than it was trained with.

    ## What it finds
    A Split pattern in tokenizer.json that cuts some text otherwise than the one in tekken.json.
    Without that file, Mistral's Tekken vocabulary is known by its ids, and must have the pattern
    that tells upper case from lower. The warning that transformers prints plays no part: it also
    appears for sound models.

    ## Who is hurt
    Users of tokenizer.json, who get other ids than mistral-common gives, mostly in quoted and
    mixed-case words.

    ## Example
    A conversion leaves its default pattern in place, so `'The'` is cut as `'T`, `he`, `'`.

    ## Fix
    It writes Tekken's pattern. That is unsafe if the model may have been tuned with the wrong one.
    """
    patterns = {
        (*path, "pattern", "Regex"): follow(step, ("pattern", "Regex"))
        for path, step in steps(bundle, "pre_tokenizer")
        if step.get("type") == "Split" and isinstance(follow(step, ("pattern", "Regex")), str)
    }
    # Several Split steps are a design of their own, which one pattern cannot replace.
    if len(patterns) != 1:
        return
    ((path, pattern),) = patterns.items()
    wanted = _wanted_pattern(bundle, pattern)
    if wanted in (None, pattern) or not (loaded := pipeline(bundle)):
        return
    trials = (_with_pattern(bundle, loaded, pattern, str(tried)) for tried in (pattern, wanted))
    if evidence := _evidence(*trials):
        source = TEKKEN if bundle.has(TEKKEN) else "the Tekken vocabulary"
        yield Problem(
            TOKENIZER,
            path,
            f"the split pattern is not that of {source}, so words are cut in other places",
            evidence=[evidence],
            explains=["tekken-ids-differ"],
            fix=Fix(
                title="Split text as Tekken does",
                summary="Use Tekken's pattern; quoted and mixed-case words then get other ids.",
                edits=[SetValue(TOKENIZER, path, wanted)],
                may_change=Aspect.IDS,
                probes=_TEXTS,
                level=FixLevel.RECOMMENDED,
                ids_are_the_defect=True,
            ),
        )


def _wanted_pattern(bundle: Bundle, pattern: str) -> str | None:
    if bundle.has(TEKKEN):
        return bundle.fact(TEKKEN, _wanted_pattern, lambda: _read_pattern(bundle))
    vocabulary = bundle.tokenizer.get("model", "vocab")
    is_tekken = all(follow(vocabulary, (token,)) == i for token, i in _LANDMARKS.items())
    return _CASE_AWARE if is_tekken and r"\p{Lu}" not in pattern else None


def _read_pattern(bundle: Bundle) -> str:
    # A typed decoder steps over the vocabulary, which is most of the file's 15 MB.
    try:
        return msgspec.json.decode(bundle.content(TEKKEN), type=_Tekken).config.pattern
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise UnreadableError(f"{TEKKEN} has no readable pattern") from None


def _with_pattern(bundle: Bundle, loaded: Pipeline, old: str, new: str) -> Pipeline:
    step = json.dumps(bundle.tokenizer.get("pre_tokenizer")).replace(
        json.dumps(old), json.dumps(new)
    )
    return loaded.with_component("pre_tokenizer", json.loads(step))


def _evidence(loaded: Pipeline, right: Pipeline) -> Evidence | None:
    """Other ids if a text shows them; else other cuts, which a larger text would turn into ids."""
    other_cuts = None
    for text in _TEXTS:
        actual, expected = (variant.encode(text, special=False) for variant in (loaded, right))
        if actual != expected:
            return Evidence(text, actual, expected)
        if not other_cuts and (cuts := _cuts(loaded, text)) != (wanted := _cuts(right, text)):
            other_cuts = Evidence(text, cuts, wanted)
    return other_cuts


def _cuts(loaded: Pipeline, text: str) -> str:
    return "|".join(loaded.pieces(text))
