from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from tokmend.core.folders import TOKENIZER, Base
from tokmend.core.text import listed
from tokmend.jsonedit.edits import Edit
from tokmend.jsonedit.pointers import JsonPath
from tokmend.loaders.built_in import BuiltInPieces
from tokmend.loaders.compare import other_ids
from tokmend.loaders.corpus.examples import built_in_examples
from tokmend.processes.guard import StepError
from tokmend.rules import (
    LOAD_FAILURE,
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Loaders,
    Needs,
    Problem,
    SetValue,
    Severity,
    counted,
    quote,
    rule,
)
from tokmend.rules.lineage._comparing import (
    BaseProbes,
    as_loaded,
    renumbered,
    shares_vocabulary,
)
from tokmend.rules.lineage._restoring import (
    cure,
    differing_parts,
    matching_decoder,
    matching_flags,
    renumbering,
)
from tokmend.rules.registry import all_rules
from tokmend.tokenizer.bundle import UnreadableError
from tokmend.tokenizer.classes import GENERIC
from tokmend.tokenizer.declaring import generic_edits, is_replaceable
from tokmend.tokenizer.formats import base_vocabulary, main_format, pipeline, working_pipeline
from tokmend.tokenizer.formats.sentencepiece import (
    SentencepieceFile,
    load_sentencepiece,
    sentencepiece_names,
)
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.probes import ORDINARY_TEXTS
from tokmend.tokenizer.steps import differing_values
from tokmend.tokenizer.tokens import place_of, token_table

# The rules that name a cause of a difference in each part. Their finding is the better one.
_CAUSES = {
    "normalizer": ("casing-mismatch", "metaspace-dialect", "spaces-lost"),
    "pre_tokenizer": ("metaspace-dialect", "spaces-lost", "tekken-regex"),
    "post_processor": ("missing-post-processor", "post-processor-id-mismatch"),
    "model": (
        *("bpe-dropout", "byte-fallback-lost", "damaged-merges", "invalid-merge"),
        *("merge-with-space", "unk-token-missing"),
    ),
    "ids": ("added-token-id-mismatch", "duplicate-token", "token-name-conflict", "vocab-holes"),
}
_ADVICE = "Unless the model was trained with this tokenizer, take the base's and add your tokens."


@rule(Severity.WARNING, FixLevel.RECOMMENDED, needs=Needs.BASE)
def differs_from_base(bundle: Bundle) -> Iterator[Problem]:
    """A derived model has its base's vocabulary, but gives other ids than the base.

    ## What it finds
    Ordinary text that encodes differently, a BOS or EOS that is no longer added, or a shared token
    with another id. The manual says [how the base is found](checking.md#which-repo-is-the-base).
    Added tokens, a new template
    and a retrained or pruned vocabulary are no finding. Nor is a difference whose cause another
    rule reports in one of the two, unless only the base holds its repair.

    ## Who is hurt
    Everyone, silently: the model gets ids that it was not pretrained on. If it was fine-tuned
    after the change, it has learnt them in part.

    ## Example
    SmolLM2 splits numbers into digits. Saving it with transformers 5 drops that step.

    ## Fix
    Takes the fewest parts of the base's tokenizer.json that make the two agree, with their flags
    in the config, and keeps the folder's own tokens. So the repair of a base reaches its
    descendants. It is recommended only if the reference gave the base's ids already. A private or
    gated base gives no fix.
    """
    origin, base = bundle.origin, bundle.base
    if not (origin and base and base_vocabulary(bundle)):
        return
    with _in_base(base):
        if not base_vocabulary(base):
            raise UnreadableError("there is no vocabulary that tokmend can read")
    if any(isinstance(main_format(side), SentencepieceFile) for side in (bundle, base)):
        problem = _compare_piece_models(bundle, base, origin)
    else:
        problem = _compare_pipelines(bundle, base, origin)
    if problem:
        yield replace(problem, fix=None if origin.confidential else problem.fix, advice=_ADVICE)


@contextmanager
def _in_base(base: Bundle) -> Iterator[None]:
    try:
        yield
    except UnreadableError as error:
        raise UnreadableError(f"in the base, {str(error).removeprefix(base.whose)}") from None


def _compare_piece_models(bundle: Bundle, base: Bundle, origin: Base) -> Problem | None:
    """A class may shift a sentencepiece model's ids, so it is compared only with its like."""
    names = [sentencepiece_names(side) for side in (bundle, base)]
    if not all(names):
        raise UnreadableError("only one of it and its base has a sentencepiece model")
    files = SentencepieceFile(bundle, names[0][0]), SentencepieceFile(base, names[1][0])
    ours, theirs = (file.vocabulary() for file in files)
    if not (ours and theirs and shares_vocabulary(ours, theirs)):
        return None
    if moved := renumbered(ours.ids, theirs.ids):
        return Problem(ours.file, (), _moved(moved, origin), len(moved), moved[:3])
    own, original = (BuiltInPieces(load_sentencepiece(file.bundle, file.file)) for file in files)
    own_texts = built_in_examples(bundle, own, original)
    shared = min(ours.count, theirs.count)
    shown = [
        found
        for found in other_ids(own, [original], (*ORDINARY_TEXTS, *own_texts))
        if all(isinstance(i, int) and i < shared for i in (*found.actual, *(found.expected or ())))
    ]
    message = f"it differs from {_named(origin)}, so text gets other ids"
    return Problem(ours.file, (), message, evidence=shown[:2]) if shown else None


def _compare_pipelines(bundle: Bundle, base: Bundle, origin: Base) -> Problem | None:
    ours = token_table(bundle)
    with _in_base(base):
        theirs = token_table(base)
    if not shares_vocabulary(ours.base, theirs.base):
        return None
    if moved := renumbered(ours.base.ids | ours.added, theirs.base.ids | theirs.added):
        edits = renumbering(bundle, moved)
        fix = _fix(f"ids of {counted(len(moved), 'token')}", edits, origin) if edits else None
        place = place_of(bundle, moved[0].text)
        problem = Problem(*place, _moved(moved, origin), len(moved), moved[:3], fix)
        return None if _has_other_cause(bundle, base, ["ids"], problem) else problem
    return _encoding_problem(bundle, base, origin)


def _encoding_problem(bundle: Bundle, base: Bundle, origin: Base) -> Problem | None:
    own = as_loaded(bundle)
    with _in_base(base):
        original = as_loaded(base)
        if not (wanted := pipeline(original)):
            return None
    probes, loaded = BaseProbes.of(own, original, wanted), working_pipeline(own)
    shown = list(probes.differences(loaded)) if loaded else []
    if loaded and not shown:
        return None
    parts = differing_parts(own, original)
    needed = cure(own, parts, probes) if main_format(bundle).standalone else []
    if not (loaded or needed):
        raise UnreadableError(f"{TOKENIZER} does not load")
    shown = sorted(shown, key=lambda found: (found.text not in ORDINARY_TEXTS, len(found.text)))[:2]
    what = listed([str(edit.path[-1]) for edit in needed])
    effect = "text gets other ids" if loaded else "it does not load"
    cause = f"it differs from {_named(origin)}" + (f" in its {what}" if what else "")
    path = _innermost(own, needed[0]) if needed else ()
    decoder = matching_decoder(own, original, needed, probes, shown) if needed else ()
    edits = [*needed, *decoder, *matching_flags(bundle, base, needed)]
    problem = Problem(
        main_format(bundle).file,
        path,
        f"{cause}, so {effect}",
        evidence=shown,
        fix=_restoring(bundle, what, edits, origin) if edits else None,
        severity=None if loaded else Severity.ERROR,
        explains=() if loaded else (LOAD_FAILURE,),
    )
    if "pattern" in path:
        # A class that builds the base's pattern differs from the file for the same cause.
        symptoms = ("unreachable-tokens", "class-rebuilds-pipeline")
        problem = replace(problem, explains=symptoms, alters=[Loaders("transformers", since=(5,))])
    steps = [str(edit.path[0]) for edit in needed or parts]
    return None if _has_other_cause(bundle, base, steps, problem) else problem


def _innermost(bundle: Bundle, restored: SetValue) -> JsonPath:
    """Point into a step if only one of its values differs from the base's."""
    if restored.path[0] == "model":
        return restored.path
    own = bundle.tokenizer.get(*restored.path)
    first, *others = differing_values(restored.path, own, restored.value)
    return restored.path if others else first


def _has_other_cause(bundle: Bundle, base: Bundle, parts: Sequence[str], found: Problem) -> bool:
    """Whether the base has a defect there that the folder lacks, or the folder a reported one."""
    options = bundle.options
    for name in dict.fromkeys(name for part in parts for name in _CAUSES[part]):
        own, of_base = _problems(bundle, name), _problems(base, name)
        if of_base and not own:
            return True
        is_reported = options.select is None or name in options.select
        if (
            own
            and not of_base
            and is_reported
            and (any(other.fix for other in own) or not found.fix)
        ):
            return True
    return False


def _problems(bundle: Bundle, name: str) -> list[Problem]:
    """The errors and warnings of another rule."""
    other = all_rules()[name]
    with suppress(UnreadableError, StepError):
        return [p for p in other.check(bundle) if (p.severity or other.severity) > Severity.NOTE]
    return []


def _restoring(bundle: Bundle, what: str, edits: list[Edit], origin: Base) -> Fix:
    """Transformers 5 would drop the restored step again, unless it runs the file as it is."""
    rebuilds = "class-rebuilds-pipeline"
    if not _problems(apply_edits(bundle, edits), rebuilds) or _problems(bundle, rebuilds):
        return _fix(what, edits, origin)
    if not is_replaceable(bundle):
        return replace(_fix(what, edits, origin), reveals=(rebuilds,))
    also = f" Declare {GENERIC}, so that transformers 5 keeps it."
    return _fix(what, [*edits, *generic_edits(bundle)], origin, also)


def _fix(what: str, edits: Sequence[Edit], origin: Base, also: str = "") -> Fix:
    return Fix(
        title=f"Take the {what} from the base model",
        summary=f"Take the {what} from {_named(origin)}, so that text gets the same ids.{also}",
        edits=edits,
        may_change=Aspect.IDS | Aspect.FRAMING | Aspect.DECODED,
        level=FixLevel.RECOMMENDED,
        ids_are_the_defect=True,
    )


def _moved(moved: list[Evidence], origin: Base) -> str:
    first, more = moved[0], len(moved) - 1
    also = f", and {counted(more, 'more token')} moved" if more else ""
    ids = first.actual[0], first.expected and first.expected[0]
    return f"{quote(first.text)} has id {ids[0]}, but {ids[1]} in {_named(origin)}{also}"


def _named(origin: Base) -> str:
    return origin.name if origin.relation == "copy" else f"its base {quote(origin.name, 200)}"
