"""The fix that gives every loader the same ids where a class builds its own pipeline."""

from functools import partial

from tokmend.core.folders import TOKENIZER
from tokmend.core.loaders import AUTO_TOKENIZER, Runtime
from tokmend.loaders.following import following_edits
from tokmend.loaders.reference import reference, trained_major
from tokmend.loaders.results import result_of
from tokmend.rules import Aspect, Bundle, Fix, FixLevel, quote
from tokmend.tokenizer.classes import GENERIC, default_roles, resolved_class
from tokmend.tokenizer.declaring import generic_edits, is_replaceable
from tokmend.tokenizer.framing import flag_conflicts, obeying_edits
from tokmend.tokenizer.tokens import token_table

_LOST_FLAGS = (
    "in transformers 4, setting `add_bos_token` or `add_eos_token` no longer has an effect: a "
    "training script that does so must add the token itself"
)


def aligning_fix(bundle: Bundle, loader: str) -> Fix | None:
    """Move every loader to the ids of the reference. `loader` names the hurt ones for people."""
    runs_transformers = any(map(AUTO_TOKENIZER.covers, bundle.options.runtimes))
    if runs_transformers and (wanted := reference(bundle).runtime):
        reference_differs_from_file = result_of(bundle, wanted).departures
        if reference_differs_from_file and AUTO_TOKENIZER.covers(wanted):
            return _following(bundle, wanted)
    if trained_major(bundle) == 5:
        # The model may know the class's ids, and the generic class would take those away.
        return None
    return declaring_fix(bundle, loader)


def declaring_fix(bundle: Bundle, loader: str) -> Fix | None:
    """Declare the generic class, unless that would be ignored or take methods away."""
    return _declaring(bundle, loader) if is_replaceable(bundle) else None


def loses_flags(bundle: Bundle) -> bool:
    """Tell whether the generic class would ignore flags that the class of transformers 4 obeys."""
    old = resolved_class(bundle, 4)
    return old is not None and old.obeys_flags


def _following(bundle: Bundle, runtime: Runtime) -> Fix:
    return Fix(
        summary=f"Write the steps that {runtime.spec} builds into {TOKENIZER}, and declare "
        f"{GENERIC} if the class would not run them; every loader then gives its ids.",
        title=f"Give every loader the ids of transformers {runtime.version[0]}",
        edits=partial(following_edits, bundle, runtime),
        may_change=Aspect.IDS | Aspect.FRAMING | Aspect.DECODED,
        level=FixLevel.RECOMMENDED,
    )


def _declaring(bundle: Bundle, loader: str) -> Fix:
    conflicts = flag_conflicts(bundle) if loses_flags(bundle) else []
    # The old class followed the flags, and the generic one follows the post-processor.
    framing = obeying_edits(bundle, [conflict for conflict in conflicts if conflict.written])
    effects = [f"{loader} and use_fast=False then give the ids of tokenizer.json"]
    if framing:
        effects.append("the post-processor follows add_bos_token and add_eos_token")
    elif conflicts:
        effects.append("transformers 4 then adds the same BOS and EOS as tokenizer.json")
    if absent := [
        t for t in default_roles(bundle).values() if token_table(bundle).id_of(t) is None
    ]:
        effects.append(f"loading no longer appends {quote(absent[0])}")
    return Fix(
        summary=f"Declare {GENERIC} and write out the old class's tokens, inputs and padding "
        f"side: {'; '.join(effects)}.",
        edits=lambda: [*generic_edits(bundle), *framing],
        title=f"Make {loader} give the ids of {TOKENIZER}",
        may_change=Aspect.FRAMING if framing else Aspect.NOTHING,
        notes=[_LOST_FLAGS] if loses_flags(bundle) else (),
        level=FixLevel.RECOMMENDED,
    )
