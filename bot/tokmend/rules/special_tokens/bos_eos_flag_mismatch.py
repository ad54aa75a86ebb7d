from collections.abc import Iterator, Sequence

from tokmend.core.folders import TOKENIZER, TOKENIZER_CONFIG
from tokmend.jsonedit.edits import SetValue
from tokmend.loaders.reference import trained_major
from tokmend.rules import (
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Loaders,
    Problem,
    Severity,
    quote,
    recommended_if,
    rule,
)
from tokmend.rules.special_tokens._prompt_end import appended_eos
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.classes import GENERIC, config_text, effective_roles, resolved_class
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.framing import (
    TEXT,
    Conflict,
    flag_conflicts,
    framing,
    obeying,
    obeying_edits,
    role_token,
)
from tokmend.tokenizer.model_config import has_remote_tokenizer
from tokmend.tokenizer.model_kind import ModelKind, model_kind
from tokmend.tokenizer.steps import step_types

_LLAMA_3_BOS = "<|begin_of_text|>"
_ADVICE = "Find out which form the model was trained on, and make the flags and the file agree."


@rule(Severity.WARNING, fix=FixLevel.RECOMMENDED)
def bos_eos_flag_mismatch(bundle: Bundle) -> Iterator[Problem]:
    """`add_bos_token` or `add_eos_token` contradicts the post-processor.

    ## What it finds
    A flag in tokenizer_config.json, or the class's default for it, that differs from what
    tokenizer.json adds to a text. It is a note if no loader obeys the flag, since the model was
    then trained without it. So is a Llama tokenizer whose BOS neither the post-processor nor the
    chat template writes. An EOS after a causal model's prompts is `prompt-ends-in-eos`.

    ## Who is hurt
    The Llama, Gemma, Cohere and GPT-NeoX classes of transformers 4 obey the flags; other loaders
    obey the file. A model then misses its BOS, or last-token pooling reads the wrong token.

    ## Example
    An embedding model with `"add_eos_token": true` whose post-processor adds only `<s>`.

    ## Fix
    It writes the flags into the post-processor or, for a model that was trained under
    transformers 5, the post-processor into the flags. Every loader then adds the same tokens,
    which is recommended if they are the reference's. A flag that no loader obeys has no fix.
    Adding Llama 3's lost BOS is unsafe, and so is adding an EOS for a model that may be prompted.
    """
    if not bundle.has(TOKENIZER) or has_remote_tokenizer(bundle):
        return
    conflicts = [
        found for found in flag_conflicts(bundle) if not _is_for_other_rules(bundle, found)
    ]
    if conflicts:
        yield _flag_problem(bundle, sorted(conflicts, key=lambda conflict: not conflict.written))
    elif lost := _lost_bos(bundle):
        assert lost.token
        yield Problem(
            TOKENIZER,
            ("post_processor",),
            f"nothing adds the BOS {quote(lost.token[0])}: the post-processor is only ByteLevel",
            evidence=_evidence(bundle, [lost]),
            fix=_obey_flags(bundle, [lost], is_lost=True)
            if lost.token[0] == _LLAMA_3_BOS
            else None,
            advice="Add it in the post-processor, or set add_bos_token to false if none is meant.",
            severity=Severity.NOTE,
        )


def _is_for_other_rules(bundle: Bundle, conflict: Conflict) -> bool:
    """`prompt-ends-in-eos` takes an appended EOS; `special-token-missing`, a role without an id."""
    if conflict.role == "eos" and appended_eos(bundle):
        return True
    is_named = f"{conflict.role}_token" in effective_roles(bundle)
    return conflict.wanted and is_named and not conflict.token


def _flag_problem(bundle: Bundle, conflicts: Sequence[Conflict]) -> Problem:
    found, first = resolved_class(bundle, 4), conflicts[0]
    obeyed = bool(found and found.obeys_flags)
    fix = None
    if obeyed:
        # A flag that asks for a token which does not exist cannot be obeyed.
        can_obey = trained_major(bundle) != 5 and all(
            conflict.token or not conflict.wanted for conflict in conflicts
        )
        fix = _obey_flags(bundle, conflicts) if can_obey else _correct_flags(conflicts)
    in_config = bundle.tokenizer_config.exists
    return Problem(
        *((TOKENIZER_CONFIG, (first.key,)) if in_config else (TOKENIZER, ("post_processor",))),
        "; ".join(map(_describe, conflicts)),
        count=len(conflicts),
        evidence=_evidence(bundle, conflicts) if obeyed else (),
        fix=fix,
        advice=_ADVICE if obeyed else "The class ignores the flag; make it say what the file does.",
        severity=None if obeyed else Severity.NOTE,
        predicted=obeyed,
        # The slow GPT-2 class obeys add_bos_token too.
        alters=[Loaders("transformers", below=(5,), slow=None if obeyed else True)],
    )


def _describe(conflict: Conflict) -> str:
    value = str(conflict.wanted).lower() + ("" if conflict.written else " by default")
    if conflict.wanted and not conflict.token:
        return f"{conflict.key} is {value}, but there is no {conflict.role}_token"
    side = "before" if conflict.role == "bos" else "after"
    added = "nothing" if conflict.wanted else "a token"
    return f"{conflict.key} is {value}, but tokenizer.json adds {added} {side} a text"


def _lost_bos(bundle: Bundle) -> Conflict | None:
    if bundle.tokenizer_config.has("add_bos_token"):
        return None
    if set(step_types(bundle, "post_processor")) != {"ByteLevel"}:
        return None
    found, bos = resolved_class(bundle, 4), role_token(bundle, "bos")
    if not bos or bos == role_token(bundle, "eos") or (found and found.name != GENERIC):
        return None
    # Other families often have a BOS that only their chat template writes, or that none does.
    if bos[0] != _LLAMA_3_BOS and config_text(bundle, "model_type") != "llama":
        return None
    if not framing(bundle) or any(bos[0] in text for text in chat_probe_texts(bundle)):
        return None
    return Conflict("bos", wanted=True, written=False, token=bos)


def _evidence(bundle: Bundle, conflicts: Sequence[Conflict]) -> list[Evidence]:
    loaded, current = pipeline(bundle), framing(bundle)
    assert loaded and current
    ids = loaded.encode(TEXT, special=False)
    in_file, by_flags = current.around(ids), obeying(current, conflicts).around(ids)
    if in_file == by_flags:
        return []
    if trained_major(bundle) == 5 and flag_conflicts(bundle):
        return [Evidence(TEXT, by_flags, in_file, "transformers 4")]
    return [Evidence(TEXT, in_file, by_flags)]


def _obey_flags(
    bundle: Bundle, conflicts: Sequence[Conflict], *, is_lost: bool = False
) -> Fix | None:
    if not (edits := obeying_edits(bundle, conflicts)):
        return None
    if bundle.tokenizer_config.exists:
        # Converters read the flags, and know no class's defaults.
        unwritten = (conflict for conflict in conflicts if not conflict.written)
        edits += [
            SetValue(TOKENIZER_CONFIG, (conflict.key,), conflict.wanted) for conflict in unwritten
        ]
    changes = " and ".join(
        f"{'add' if conflict.wanted else 'stop adding'} {conflict.role.upper()}"
        for conflict in conflicts
    )
    # Last-token pooling wants an EOS, but a model that may be prompted does not.
    may_be_prompted = model_kind(bundle) in (ModelKind.CAUSAL, ModelKind.UNKNOWN)
    adds_eos = any(conflict.role == "eos" and conflict.wanted for conflict in conflicts)
    return Fix(
        title=f"{changes[0].upper()}{changes[1:]} in every loader",
        summary=f"Make the post-processor {changes}; every text's ids change "
        "accordingly in the loaders that follow tokenizer.json.",
        edits=edits,
        may_change=Aspect.FRAMING,
        level=recommended_if(not is_lost and not (adds_eos and may_be_prompted)),
        ids_are_the_defect=is_lost,
    )


def _correct_flags(conflicts: Sequence[Conflict]) -> Fix:
    settings = " and ".join(
        f"{conflict.key} to {str(not conflict.wanted).lower()}" for conflict in conflicts
    )
    return Fix(
        title="Add the same tokens around a text in every loader",
        summary=f"Set {settings}; transformers 4 then adds what tokenizer.json adds.",
        edits=[
            SetValue(TOKENIZER_CONFIG, (conflict.key,), not conflict.wanted)
            for conflict in conflicts
        ],
        level=FixLevel.RECOMMENDED,
    )
