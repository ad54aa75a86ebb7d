from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from tokmend.core.folders import TOKENIZER, TOKENIZER_CONFIG
from tokmend.core.text import listed
from tokmend.jsonedit.edits import SetValue
from tokmend.loaders.disagreement import Reach
from tokmend.loaders.results import loader_results
from tokmend.rules import Aspect, Bundle, Evidence, Fix, FixLevel, Loaders, Problem, Severity, rule
from tokmend.rules.classes._aligning import aligning_fix
from tokmend.rules.classes._variants import differences, possible_recipes, rebuilt, variant
from tokmend.tokenizer.classes import LLAMA, TokenizerClass, class_place, resolved_class
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.probes import PLAIN_TEXTS
from tokmend.tokenizer.steps import sequence, steps
from tokmend.tokenizer.tokens import pipeline_added_tokens

_FLAG = "add_prefix_space"
_WORD = "the"
_SCHEMES = {
    "always": "adds a space at the start and after special tokens",
    "first": "adds a space only at the start",
    "never": "adds no space",
}
_ADVICE = "Find out which form the model was trained on, and make both files say so."


@rule(Severity.NOTE, fix=FixLevel.RECOMMENDED)
def prefix_space_conflict(bundle: Bundle) -> Iterator[Problem]:
    """Loaders disagree about the space before a text, or after a special token.

    ## What it finds
    `add_prefix_space` or `legacy`, as written or as the class assumes it, contradicts the Prepend,
    Metaspace or ByteLevel step of tokenizer.json. It also finds the classic Llama file, which
    transformers 5 rebuilds with another treatment of a leading space.

    ## Who is hurt
    Anyone who trains with one loader and serves with another: the first word of a text or turn
    gets other ids. Nearly every descendant of Llama 2 has this, and most tolerate it.

    ## Example
    `"legacy": false` beside a normalizer that prepends `▁`: `<s>the` has a `▁` in one loader only.

    ## Fix
    Where real loaders differ on ordinary text or chats, it gives them all the reference's form,
    which is recommended. It writes that form into tokenizer.json or, if the file has it, into the
    flags, and declares `PreTrainedTokenizerFast` if the class would build another.
    """
    if not bundle.has(TOKENIZER) or has_remote_tokenizer(bundle):
        return
    in_file = _scheme_in_file(bundle)
    if in_file is None or not pipeline(bundle):
        return
    key, wanted = _scheme_in_config(bundle, in_file)
    rebuilding = resolved_class(bundle, 5)
    in_v5 = _in_v5(bundle, rebuilding) if rebuilding and rebuilding.recipes else []
    if wanted != in_file:
        config = bundle.tokenizer_config
        setting = f"is {str(config.get(key)).lower()}" if config.has(key) else "is off by default"
        obeying = _with_scheme(bundle, wanted)
        evidence = in_v5 or list(differences(bundle, obeying, _texts(bundle), f"a loader of {key}"))
        yield Problem(
            *((TOKENIZER_CONFIG, (key,)) if config.exists else (TOKENIZER, ("pre_tokenizer",))),
            f"{key} {setting}, but tokenizer.json {_SCHEMES[in_file]}",
            evidence=evidence[:2],
            fix=_fix(bundle, in_file, is_rebuilt=bool(in_v5)),
            advice=_ADVICE,
            alters=[Loaders("transformers")],
            predicted=True,
        )
    elif rebuilding and in_v5:
        yield Problem(
            *class_place(bundle),
            f"in transformers 5, {rebuilding.name} places the prefix space otherwise than "
            f"tokenizer.json, which {_SCHEMES[in_file]}",
            evidence=in_v5[:2],
            fix=_fix(bundle, in_file, is_rebuilt=True),
            advice=_ADVICE,
            alters=[Loaders("transformers", since=(5,))],
            predicted=True,
        )


def _fix(bundle: Bundle, in_file: str, *, is_rebuilt: bool) -> Fix | None:
    found = (each.disagreement for each in loader_results(bundle))
    if not any(each and not each.generic and each.reach is not Reach.EDGE for each in found):
        return None
    aligned = aligning_fix(bundle, "transformers 5")
    if aligned and Aspect.IDS in aligned.may_change:
        return aligned
    config, flags = bundle.tokenizer_config, {_FLAG: in_file != "never"}
    flags |= {"legacy": in_file == "always"} if in_file != "never" else {}
    wrong = [key for key, value in flags.items() if config.get(key) is (not value)]
    if not wrong and _scheme_in_config(bundle, in_file)[1] != in_file:
        wrong = [_FLAG]
    edits = [SetValue(TOKENIZER_CONFIG, (key,), flags[key]) for key in wrong]
    told = f"Set {listed(wrong)} as {TOKENIZER} has it." if wrong else ""
    if is_rebuilt and aligned:
        return replace(
            aligned,
            summary=f"{aligned.summary} {told}".strip(),
            edits=lambda: [*edits, *(each for each in aligned.list_edits() if each not in edits)],
        )
    title = "Place the prefix space alike in every loader"
    return (
        Fix(title=title, summary=told, edits=edits, level=FixLevel.RECOMMENDED) if edits else None
    )


def _scheme_in_file(bundle: Bundle) -> str | None:
    """None for a tokenizer that does not mark spaces."""
    normalizers = [step for _, step in steps(bundle, "normalizer")]
    if any(step.get("type") == "Prepend" for step in normalizers):
        return "always"
    for _, step in steps(bundle, "pre_tokenizer"):
        if step.get("type") == "ByteLevel":
            return "always" if step.get(_FLAG) else "never"
        if step.get("type") == "Metaspace":
            scheme = "never" if step.get(_FLAG) is False else step.get("prepend_scheme", "always")
            return scheme if scheme in tuple(_SCHEMES) else None
    return "never" if any(step.get("content") == "▁" for step in normalizers) else None


def _scheme_in_config(bundle: Bundle, in_file: str) -> tuple[str, str]:
    """The deciding key of tokenizer_config.json, and the scheme that it asks for."""
    flag, legacy = bundle.tokenizer_config.get(_FLAG), bundle.tokenizer_config.get("legacy")
    if isinstance(flag, bool) and flag != (in_file != "never"):
        return _FLAG, "always" if flag else "never"
    old = resolved_class(bundle, 4)
    if any(step.get("type") == "ByteLevel" for _, step in steps(bundle, "pre_tokenizer")):
        # Transformers 4 writes its flag, set or not, into a ByteLevel step that stands alone.
        alone = bundle.tokenizer.get("pre_tokenizer", "type") == "ByteLevel"
        overrides = alone and old and old.fast and not bundle.tokenizer_config.has(_FLAG)
        return _FLAG, "never" if overrides and old and not old.defaults.get(_FLAG) else in_file
    if isinstance(legacy, bool) and in_file != "never":
        return "legacy", "always" if legacy else "first"
    return _FLAG, in_file


def _texts(bundle: Bundle) -> list[str]:
    special = [e.content for e in pipeline_added_tokens(bundle) if e.flag("special")]
    return [_WORD, *(token + _WORD for token in special[1:2] or special)]


def _in_v5(bundle: Bundle, rebuilding: TokenizerClass) -> list[Evidence]:
    """Only what the class's options could set right: the rest is another rule's."""
    built = (rebuilt(bundle, recipe) for recipe in possible_recipes(bundle, rebuilding))
    if (chosen := next(built)) is None:
        return []
    texts = [*_texts(bundle), *([f" {_WORD}"] if rebuilding.name == LLAMA else [])]
    evidence = list(differences(bundle, chosen, texts, "transformers 5"))
    candidates = filter(None, chain([chosen], built))
    is_option = (not any(differences(bundle, each, PLAIN_TEXTS, "")) for each in candidates)
    return evidence if evidence and any(is_option) else []


def _with_scheme(bundle: Bundle, scheme: str) -> Pipeline:
    def adjusted(step: dict[str, Any]) -> dict[str, Any]:
        if step.get("type") == "Metaspace":
            return step | {"prepend_scheme": scheme, _FLAG: scheme != "never"}
        return step | {_FLAG: scheme != "never"} if step.get("type") == "ByteLevel" else step

    splitters = [step for _, step in steps(bundle, "pre_tokenizer")]
    if not any(step.get("type") in ("Metaspace", "ByteLevel") for step in splitters):
        splitters.append({"type": "Metaspace", "replacement": "▁", "split": False})
    normalizers = (step for _, step in steps(bundle, "normalizer") if step.get("type") != "Prepend")
    return variant(
        bundle,
        normalizer=sequence("normalizer", normalizers),
        pre_tokenizer=sequence("pre_tokenizer", map(adjusted, splitters)),
    )
