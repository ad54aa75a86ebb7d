from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from tokmend.core.errors import RefusedError
from tokmend.core.folders import TOKENIZER
from tokmend.core.loaders import TRANSFORMERS_4
from tokmend.loaders.following import built_by, following_edits
from tokmend.loaders.results import result_of
from tokmend.processes.guard import StepError
from tokmend.rules import Bundle, Edit, Fix, FixLevel, Loaders, Problem, Severity, quote, rule
from tokmend.tokenizer.bundle import UnreadableError
from tokmend.tokenizer.classes import (
    GENERIC,
    class_name,
    class_place,
    is_known_class,
    registered_class,
    release,
    resolve_v5,
    resolved_class,
    unset_roles,
)
from tokmend.tokenizer.declaring import declare, generic_edits
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.steps import flatten_steps
from tokmend.tokenizer.tokens import pipeline_added_tokens

_V5 = Loaders("transformers", since=(5,))


@rule(Severity.WARNING, fix=FixLevel.SAFE)
def unknown_class(bundle: Bundle) -> Iterator[Problem]:
    """The declared class does not exist, and the repo does not bring it.

    ## What it finds
    A `tokenizer_class` that transformers does not know, with no `auto_map` that points to the
    repo's own code.

    ## Who is hurt
    Transformers 4 refuses to load the tokenizer. Transformers 5 falls back to its generic class,
    which lacks the special tokens that the intended class assumes.

    ## Example
    `LLaMATokenizer`, an early spelling of `LlamaTokenizer`.

    ## Fix
    It corrects a name that is wrong only in its letter case or in a `Fast` ending. That is safe
    if transformers 5 gives the same results with the real class as with its fallback, and
    recommended if it still gives the reference's ids. `AutoTokenizer` becomes the generic class
    or, without a tokenizer.json, that of the model type. Any other name becomes the class that
    transformers 5 falls back to, which is recommended, unless the repo has tokenizer code.
    """
    name = class_name(bundle)
    if not name or is_known_class(name, 4) or has_remote_tokenizer(bundle):
        return
    known = {known.lower(): known for known in sorted(release(4).names)}
    typed = name.strip().lower()
    stem = typed.removesuffix("fast")
    meant = known.get(typed) or known.get(f"{stem}fast") or known.get(stem)
    if stem == "autotokenizer":
        yield _auto_problem(bundle)
        return
    if not meant and is_known_class(name, 5):
        return
    similar = get_close_matches(typed[:100], known, n=1, cutoff=0.9)
    hint = f" The closest known name is {known[similar[0]]}." if similar else ""
    falls_back = _generic_can_load(bundle)
    hurt = "transformers 4" if falls_back else "transformers"
    yield Problem(
        *class_place(bundle),
        f"{hurt} cannot load the tokenizer: there is no class {quote(name)}",
        fix=_fix(bundle, meant) if meant else _fallback_fix(bundle),
        advice=f"Name a class of transformers, or add an auto_map for the repo's own.{hint}",
        breaks=[TRANSFORMERS_4 if falls_back else Loaders("transformers")],
        predicted=True,
    )


def _auto_problem(bundle: Bundle) -> Problem:
    """AutoTokenizer looks for the class that it is to use, finds itself, and starts again."""
    meant = GENERIC if bundle.has(TOKENIZER) else registered_class(bundle, 4)
    fix = Fix(
        title="Let transformers load the tokenizer",
        summary=f"Declare {meant}, so that transformers loads the tokenizer.",
        edits=list(declare(bundle, meant or "")),
        level=FixLevel.RECOMMENDED,
    )
    return Problem(
        *class_place(bundle),
        "transformers cannot load the tokenizer: AutoTokenizer picks a class, and is none itself",
        fix=fix if meant else None,
        advice="Name the class that the model was trained with.",
        breaks=[Loaders("transformers")],
        predicted=True,
    )


def _generic_can_load(bundle: Bundle) -> bool:
    return bundle.has(TOKENIZER) or bundle.has("tokenizer.model")


def _fallback_fix(bundle: Bundle) -> Fix | None:
    """Declare what transformers 5 uses anyway, unless the class's code only lacks an auto_map."""
    fallback = resolved_class(bundle, 5)
    if not (fallback and is_known_class(fallback.name, 4)) or bundle.has_other("*token*.py"):
        return None
    releases = filter(_V5.covers, bundle.options.runtimes)
    working = next((runtime for runtime in releases if result_of(bundle, runtime).works), None)
    if not (bundle.has(TOKENIZER) or (working and bundle.has("tokenizer.model"))):
        return None

    def edits() -> list[Edit]:
        if fallback.name != GENERIC:
            return list(declare(bundle, fallback.name))
        written = following_edits(bundle, working) if working and not bundle.has(TOKENIZER) else []
        declared = generic_edits(apply_edits(bundle, written))
        return [*written, *(edit for edit in declared if edit not in written)]

    return Fix(
        title="Load in transformers 4",
        summary=f"Declare {fallback.name}, which transformers 5 already uses for this folder, "
        "so that transformers 4 loads it too.",
        edits=edits,
        level=FixLevel.RECOMMENDED,
    )


def _fix(bundle: Bundle, meant: str) -> Fix:
    edits = list(declare(bundle, meant))
    summary = f"Spell the class {meant}, so that transformers 4 loads it"
    try:
        is_safe = _same_in_v5(bundle, meant)
    except (UnreadableError, StepError, RefusedError):
        is_safe = False
    loaded = release(4).find(meant)
    if loaded and loaded.pads_left and not bundle.tokenizer_config.has("padding_side"):
        summary += " (the class pads on the left)"
    names_inputs = bundle.tokenizer_config.has("model_input_names")
    if loaded and "token_type_ids" in loaded.input_names and not names_inputs:
        summary += " (the class also returns token_type_ids)"
    effect = (
        "; transformers 5 then uses that class's pipeline and special tokens, not its fallback's"
    )
    return Fix(
        title="Load in transformers 4",
        summary=f"{summary}{'' if is_safe else effect}.",
        edits=edits,
        level=FixLevel.SAFE if is_safe else FixLevel.RECOMMENDED,
        ids_are_the_defect=True,
    )


def _same_in_v5(bundle: Bundle, meant: str) -> bool:
    """Tell whether transformers 5 builds the same tokenizer with that class as with its fallback.

    A step that the class drops may act on any text, so the probe texts of a proof cannot tell.
    """
    new = resolve_v5(bundle, meant)
    if new is None or new == resolved_class(bundle, 5) or not _generic_can_load(bundle):
        return True
    special = {token.content for token in pipeline_added_tokens(bundle) if token.flag("special")}
    if not (pipeline(bundle) and set(unset_roles(bundle, new).values()) <= special):
        return False
    sides = bundle, apply_edits(bundle, list(declare(bundle, meant)))
    for runtime in filter(_V5.covers, bundle.options.runtimes):
        before, after = (built_by(files, runtime) for files in sides)
        return bool(before and after and _acting_parts(before) == _acting_parts(after))
    return False


def _acting_parts(built: dict[str, Any]) -> list[dict[str, Any]]:
    """List a tokenizer's steps and its model's options, without those that move no id."""
    idle = {"trim_offsets", "vocab", "merges"}
    if built["model"].get("byte_fallback"):
        idle.add("unk_token")
    parts = [built["model"]]
    for component in ("normalizer", "pre_tokenizer"):
        parts += (step for _, step in flatten_steps((component,), built[component]))
    return [{key: part[key] for key in part.keys() - idle if part[key]} for part in parts]
