from collections.abc import Iterator
from dataclasses import replace

from tokmend.core.folders import TOKENIZER, TOKENIZER_CONFIG
from tokmend.core.loaders import TRANSFORMERS
from tokmend.core.text import listed
from tokmend.jsonedit.edits import SetValue
from tokmend.loaders.disagreement import Reach
from tokmend.loaders.results import loader_results, result_of
from tokmend.loaders.saved_by import saved_by
from tokmend.rules import (
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Loaders,
    Needs,
    Problem,
    Severity,
    recommended_if,
    rule,
)
from tokmend.rules.classes._aligning import aligning_fix, loses_flags
from tokmend.rules.classes._departures import (
    PREFIX_SCHEMES,
    class_departures,
    departs_whatever_the_settings,
    model_class,
    prefix_scheme,
)
from tokmend.tokenizer.classes import LLAMA, class_place, resolved_class
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.probes import PLAIN_TEXTS
from tokmend.tokenizer.steps import steps
from tokmend.tokenizer.tokens import pipeline_added_tokens

_FLAG = "add_prefix_space"
_V5 = Loaders("transformers", since=(5,))
_WORD = "the"
_ADVICE = "Find out which form the model was trained on, and make both files say so."


@rule(Severity.NOTE, fix=FixLevel.RECOMMENDED, uses=Needs.LOADERS)
def prefix_space_conflict(bundle: Bundle) -> Iterator[Problem]:
    """Loaders disagree about the space before a text, or after a special token.

    ## What it finds
    `add_prefix_space` or `legacy`, as written or as the class assumes it, contradicts the Prepend,
    Metaspace or ByteLevel step of tokenizer.json. With the real loaders it also finds the classic
    Llama file, which transformers 5 rebuilds with another treatment of a leading space.

    ## Who is hurt
    Anyone who trains with one loader and serves with another: the first word of a text or turn
    gets other ids. Nearly every descendant of Llama 2 has this, and most tolerate it.

    ## Example
    `"legacy": false` beside a normalizer that prepends `▁`: `<s>the` has a `▁` in one loader only.

    ## Fix
    Where real loaders differ on ordinary text or chats, it gives them the reference's form. It
    writes that form into tokenizer.json or, if the file has it, into the flags. If no flag makes
    the class build it, the fix declares `PreTrainedTokenizerFast`. That is unsafe for a class that
    obeys `add_bos_token` and `add_eos_token`, since the generic one does not.
    """
    if not bundle.has(TOKENIZER) or has_remote_tokenizer(bundle):
        return
    in_file = prefix_scheme(bundle)
    if in_file is None or not pipeline(bundle):
        return
    key, wanted = _scheme_in_config(bundle, in_file)
    class_in_v5, in_v5 = _in_v5(bundle)
    if wanted != in_file:
        config = bundle.tokenizer_config
        setting = f"is {str(config.get(key)).lower()}" if config.has(key) else "is off by default"
        releases = filter(TRANSFORMERS.covers, bundle.options.runtimes)
        shown = (
            class_departures(bundle, loader, _texts(bundle), loader.spec) for loader in releases
        )
        evidence = in_v5 or next(filter(None, shown), [])
        yield Problem(
            *((TOKENIZER_CONFIG, (key,)) if config.exists else (TOKENIZER, ("pre_tokenizer",))),
            f"{key} {setting}, but tokenizer.json {PREFIX_SCHEMES[in_file]}",
            evidence=evidence[:2],
            fix=_fix(bundle, in_file, is_rebuilt=bool(in_v5)),
            advice=_ADVICE,
            alters=[TRANSFORMERS],
            predicted=True,
        )
    elif in_v5:
        lacks_flag = _wants_legacy_flag(bundle, in_file)
        yield Problem(
            *((TOKENIZER_CONFIG, ("legacy",)) if lacks_flag else class_place(bundle)),
            f"in transformers 5, {class_in_v5} places the prefix space otherwise than "
            f"tokenizer.json, which {PREFIX_SCHEMES[in_file]}",
            evidence=in_v5[:2],
            fix=_fix(bundle, in_file, is_rebuilt=True),
            advice=_ADVICE,
            alters=[_V5],
            predicted=True,
        )


def _fix(bundle: Bundle, in_file: str, *, is_rebuilt: bool) -> Fix | None:
    found = filter(None, (result.disagreement for result in loader_results(bundle)))
    if all(apart.generic or apart.reach is Reach.EDGE for apart in found):
        return None
    aligned = aligning_fix(bundle, "transformers 5")
    # Where version 5 lost the flag, the file is the only record of the trained form.
    if aligned and Aspect.IDS in aligned.may_change and not _lost_legacy_flag(bundle):
        return aligned
    if is_rebuilt and _wants_legacy_flag(bundle, in_file):
        return Fix(
            title="Put a space after special tokens in every loader",
            summary=f"Set legacy to true; transformers 5 then puts a space after a special token, "
            f"as {TOKENIZER} does.",
            edits=[SetValue(TOKENIZER_CONFIG, ("legacy",), True)],
            reveals=("prefix-space-conflict",),
            level=FixLevel.RECOMMENDED,
        )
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
            # A space that most models tolerate is not worth the flags that go with the class.
            level=recommended_if(not loses_flags(bundle)),
            summary=f"{aligned.summary} {told}".strip(),
            edits=lambda: [*edits, *(edit for edit in aligned.list_edits() if edit not in edits)],
        )
    title = "Place the prefix space alike in every loader"
    return (
        Fix(title=title, summary=told, edits=edits, level=FixLevel.RECOMMENDED) if edits else None
    )


def _wants_legacy_flag(bundle: Bundle, in_file: str) -> bool:
    """Tell whether the class needs `legacy` to put the file's space after special tokens."""
    found = resolved_class(bundle, 5)
    is_llama = found is not None and found.name == LLAMA
    config = bundle.tokenizer_config
    return is_llama and in_file == "always" and config.exists and config.get("legacy") is not True


def _lost_legacy_flag(bundle: Bundle) -> bool:
    """Tell whether transformers 5 saved the step that it builds for `legacy`, but not the flag."""
    saved_step = bundle.tokenizer.get("pre_tokenizer", "prepend_scheme")
    has_flag = bundle.tokenizer_config.has("legacy")
    return saved_step == "always" and not has_flag and saved_by(bundle).major == 5


def _scheme_in_config(bundle: Bundle, in_file: str) -> tuple[str, str]:
    """Return the deciding key of tokenizer_config.json, and the scheme that it asks for."""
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
    special = [token.content for token in pipeline_added_tokens(bundle) if token.flag("special")]
    return [_WORD, *(token + _WORD for token in special[1:2] or special)]


def _in_v5(bundle: Bundle) -> tuple[str | None, list[Evidence]]:
    """Return the class that transformers 5 picks, and the texts whose prefix space it moves."""
    for runtime in filter(_V5.covers, bundle.options.runtimes):
        if result_of(bundle, runtime).disagreement and (name := model_class(bundle, runtime)):
            texts = [*_texts(bundle), *([f" {_WORD}"] if name == LLAMA else [])]
            evidence = class_departures(bundle, runtime, texts, "transformers 5")
            # A class that splits plain text otherwise is for `class-rebuilds-pipeline`.
            if evidence and not departs_whatever_the_settings(bundle, runtime, PLAIN_TEXTS):
                return name, evidence
    return None, []
