from collections.abc import Iterator, Sequence
from typing import Any

from tokmend.core.folders import SENTENCE_CONFIG, TOKENIZER, TOKENIZER_CONFIG
from tokmend.core.loaders import TRANSFORMERS
from tokmend.jsonedit.edits import Edit, SetValue
from tokmend.jsonedit.pointers import JsonPath
from tokmend.loaders.built_in import BuiltIn, with_parts
from tokmend.loaders.compare import other_ids
from tokmend.rules import (
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Loaders,
    Prediction,
    Problem,
    Severity,
    rule,
)
from tokmend.tokenizer.casing import is_cased
from tokmend.tokenizer.classes import class_name, class_place, resolved_class
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.steps import steps

_LOWER, _ACCENTS, _CHINESE = "do_lower_case", "strip_accents", "tokenize_chinese_chars"
_TEXTS = ("The Quick Brown Fox", "café naïve", "你好世界")
_LEARNED = "a fine-tune may have learned the old ids"


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def casing_mismatch(bundle: Bundle) -> Iterator[Problem]:
    """Text is lower-cased for a cased model, or by only some of its loaders.

    ## What it finds
    For the BERT family: `do_lower_case`, which is true unless it is set, differs from the
    normalizer in tokenizer.json, or lower-cases text for a vocabulary with capitalised words. The
    same goes for `strip_accents` and `tokenize_chinese_chars` where they override the file.

    ## Who is hurt
    Users of transformers, where the config overrides the file. A cased model never sees its
    capitalised words, which costs most in tasks such as naming entities.

    ## Example
    A cased BERT whose tokenizer_config.json leaves `do_lower_case` out.

    ## Fix
    It makes every file follow the vocabulary's casing or, if that is unclear, the config. That is
    recommended if the reference keeps its ids. Otherwise it is unsafe: a model that was fine-tuned
    with the mistake has learned it, and should keep it.
    """
    if (options := _options(bundle)) is None:
        return
    loaded = pipeline(bundle)
    lowers = bool(options[_LOWER])
    file_lowers = loaded.normalize("A") == "a" if loaded else lowers
    if lowers != file_lowers or (lowers and is_cased(bundle)):
        yield _casing_problem(bundle, options, file_lowers)
    elif normalizer := _bert_normalizer(bundle):
        yield from _other_options(bundle, options, normalizer[1])


def _options(bundle: Bundle) -> dict[str, Any] | None:
    """Return the normalizer's settings after loading; None if the class leaves the file alone."""
    config, found = bundle.tokenizer_config, resolved_class(bundle, 4)
    if found and found.fast and _CHINESE in found.defaults:
        return {
            k: config.get(k, default=found.defaults.get(k)) for k in (_LOWER, _ACCENTS, _CHINESE)
        }
    # With no class to go by, a BERT class is what anyone would load such a file with.
    if found or class_name(bundle) or has_remote_tokenizer(bundle) or not config.has(_LOWER):
        return None
    defaults = {_LOWER: True, _ACCENTS: None, _CHINESE: True}
    options = {key: config.get(key, default=value) for key, value in defaults.items()}
    return options if _bert_normalizer(bundle) else None


def _bert_normalizer(bundle: Bundle) -> tuple[JsonPath, dict[str, Any]] | None:
    return next(
        (s for s in steps(bundle, "normalizer") if s[1].get("type") == "BertNormalizer"), None
    )


def _place(bundle: Bundle, key: str) -> tuple[str, JsonPath]:
    return (TOKENIZER_CONFIG, (key,)) if bundle.tokenizer_config.exists else class_place(bundle)


def _with_options(bundle: Bundle, options: dict[str, Any]) -> Pipeline:
    accents = options[_ACCENTS]
    normalizer = {
        "type": "BertNormalizer",
        "clean_text": True,
        "handle_chinese_chars": bool(options[_CHINESE]),
        "strip_accents": None if accents is None else bool(accents),
        "lowercase": bool(options[_LOWER]),
    }
    return with_parts(bundle, normalizer=normalizer, post_processor=None)


def _casing_problem(bundle: Bundle, options: dict[str, Any], file_lowers: bool) -> Problem:
    lowers, text = bool(options[_LOWER]), _TEXTS[0]
    setting = str(lowers).lower() + ("" if bundle.tokenizer_config.has(_LOWER) else " by default")
    if lowers != file_lowers:
        contrast = f"tokenizer.json {'lower-cases text' if file_lowers else 'keeps case'}"
        evidence = _predictions(bundle, _with_options(bundle, options), [text])
    elif loaded := pipeline(bundle):
        contrast, cased = (
            "the vocabulary is cased",
            _with_options(bundle, options | {_LOWER: False}),
        )
        evidence = [Evidence(text, loaded.encode(text, special=False), cased.encode(text))]
    else:
        contrast, evidence = "the vocabulary is cased", [Evidence(text, text.lower(), text)]
    return Problem(
        *_place(bundle, _LOWER),
        f"{_LOWER} is {setting}, but {contrast}",
        evidence=evidence,
        fix=_casing_fix(bundle, lowers, file_lowers),
        advice="Make the normalizer and do_lower_case follow the vocabulary's casing.",
        alters=[Loaders("transformers")] if lowers != file_lowers else [],
    )


def _casing_fix(bundle: Bundle, lowers: bool, file_lowers: bool) -> Fix | None:
    cased = is_cased(bundle)
    # Unless the config speaks up, the file is the author's word.
    if not bundle.tokenizer_config.has(_LOWER) and not file_lowers:
        cased = True
    if cased is None and lowers == file_lowers:
        return None
    # Where the vocabulary does not tell, the config wins, as it does in transformers.
    wanted = lowers if cased is None else not cased
    edits: list[Edit] = [SetValue(TOKENIZER_CONFIG, (_LOWER,), wanted)] if lowers != wanted else []
    edits_file = file_lowers != wanted and bundle.has(TOKENIZER)
    if edits_file:
        if (normalizer := _bert_normalizer(bundle)) is None:
            return None
        edits.append(SetValue(TOKENIZER, (*normalizer[0], "lowercase"), wanted))
    if not wanted and bundle.sentence_config.readable and bundle.sentence_config.get(_LOWER):
        edits.append(SetValue(SENTENCE_CONFIG, (_LOWER,), False))
    action = "Lower-case text" if wanted else "Keep the case of text"
    return Fix(
        title=f"{action} in every loader",
        summary=f"{action} in every loader; capitals and accents get other ids, and {_LEARNED}.",
        edits=edits,
        may_change=Aspect.IDS if edits_file else Aspect.NOTHING,
        level=FixLevel.RECOMMENDED,
        ids_are_the_defect=lowers == file_lowers,
    )


def _other_options(
    bundle: Bundle, options: dict[str, Any], normalizer: dict[str, Any]
) -> Iterator[Problem]:
    in_file = {
        _ACCENTS: normalizer.get("strip_accents"),
        _CHINESE: normalizer.get("handle_chinese_chars"),
    }
    for key, value in in_file.items():
        if options[key] == value:
            continue
        overridden = _with_options(bundle, options | in_file | {key: options[key]})
        if evidence := _predictions(bundle, overridden, _TEXTS):
            is_set = bundle.tokenizer_config.get(key) is not None
            yield Problem(
                *_place(bundle, key),
                f"{'' if is_set else 'the default of '}{key} overrides tokenizer.json's normalizer",
                evidence=evidence,
                fix=None if is_set else _following_file(key, value),
                advice="Find out which the model was trained with, and make both files say so.",
                alters=[Loaders("transformers")],
            )


def _following_file(key: str, value: Any) -> Fix:
    return Fix(
        title="Normalize text alike in every loader",
        summary=f"Set {key} as tokenizer.json has it; transformers then gives that file's ids, "
        f"and {_LEARNED}.",
        edits=[SetValue(TOKENIZER_CONFIG, (key,), value)],
        level=FixLevel.RECOMMENDED,
    )


def _predictions(bundle: Bundle, built: Pipeline, texts: Sequence[str]) -> list[Evidence]:
    own = pipeline(bundle)
    assert own
    found = other_ids(BuiltIn(built, special=False), [BuiltIn(own, special=False)], texts)
    return [Prediction.of(TRANSFORMERS, item.text, item.actual, item.expected) for item in found]
