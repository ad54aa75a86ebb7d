from collections.abc import Iterator, Sequence

from tokmend.core.folders import TOKENIZER, TOKENIZER_CONFIG
from tokmend.rules import (
    Aspect,
    Bundle,
    Evidence,
    Fix,
    Loaders,
    Problem,
    Safety,
    Severity,
    quote,
    rule,
)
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
from tokmend.tokenizer.steps import step_types

_LLAMA_3_BOS = "<|begin_of_text|>"
_ADVICE = "Find out which form the model was trained on, and make the flags and the file agree."


@rule(Severity.WARNING, fix=Safety.UNSAFE)
def bos_eos_flag_mismatch(bundle: Bundle) -> Iterator[Problem]:
    """`add_bos_token` or `add_eos_token` contradicts the post-processor.

    ## What it finds
    A flag in tokenizer_config.json that differs from what tokenizer.json adds to a text. It is a
    note when the flag is only the class's default. The rule also finds a Llama-style tokenizer
    whose post-processor is only ByteLevel, so that nothing adds its BOS.

    ## Who is hurt
    The Llama, Gemma, Cohere and GPT-NeoX classes of transformers 4 obey the flags; other loaders
    obey the file. A model then misses its BOS, or last-token pooling reads the wrong token.

    ## Example
    An embedding model with `"add_eos_token": true` whose post-processor adds only `<s>`.

    ## Fix
    Unsafe. It writes the flags into the post-processor, so every loader adds the same tokens.
    There is none where it would take away a token that every loader adds today.
    """
    if not bundle.has(TOKENIZER) or has_remote_tokenizer(bundle):
        return
    # A role token without an id is for `special-token-missing` to report.
    conflicts = [
        each
        for each in flag_conflicts(bundle)
        if each.token or not each.wanted or f"{each.role}_token" not in effective_roles(bundle)
    ]
    if written := [each for each in conflicts if each.written]:
        yield _flag_problem(bundle, written)
    elif conflicts:
        yield _flag_problem(bundle, conflicts)
    elif lost := _lost_bos(bundle):
        assert lost.token
        yield Problem(
            TOKENIZER,
            ("post_processor",),
            f"nothing adds the BOS {quote(lost.token[0])}: the post-processor is only ByteLevel",
            evidence=_evidence(bundle, [lost]),
            fix=_fix(bundle, [lost]) if lost.token[0] == _LLAMA_3_BOS else None,
            advice="Add it in the post-processor, or set add_bos_token to false if none is meant.",
        )


def _flag_problem(bundle: Bundle, conflicts: Sequence[Conflict]) -> Problem:
    found, first = resolved_class(bundle, 4), conflicts[0]
    obeyed = bool(found and found.obeys_flags)
    is_intent = first.written and (obeyed or all(each.wanted for each in conflicts))
    in_config = bundle.tokenizer_config.exists
    # The slow GPT-2 class obeys add_bos_token too.
    hurt = Loaders("transformers", below=(5,), slow=None if obeyed else True)
    return Problem(
        *((TOKENIZER_CONFIG, (first.key,)) if in_config else (TOKENIZER, ("post_processor",))),
        "; ".join(map(_describe, conflicts)),
        count=len(conflicts),
        evidence=_evidence(bundle, conflicts),
        fix=_fix(bundle, conflicts) if is_intent else None,
        advice=_ADVICE,
        severity=None if first.written else Severity.NOTE,
        alters=[hurt],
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
    if bos[0] != _LLAMA_3_BOS and config_text(bundle, "model_type") not in ("llama", None):
        return None
    # Some chat models give the role to the marker that opens each turn.
    if not framing(bundle) or any(text.count(bos[0]) > 1 for text in chat_probe_texts(bundle)):
        return None
    return Conflict("bos", wanted=True, written=False, token=bos)


def _evidence(bundle: Bundle, conflicts: Sequence[Conflict]) -> list[Evidence]:
    loaded, current = pipeline(bundle), framing(bundle)
    assert loaded and current
    ids = loaded.encode(TEXT, special=False)
    actual, expected = current.around(ids), obeying(current, conflicts).around(ids)
    return [Evidence(TEXT, actual, expected)] if actual != expected else []


def _fix(bundle: Bundle, conflicts: Sequence[Conflict]) -> Fix | None:
    if not (edits := obeying_edits(bundle, conflicts)):
        return None
    changes = (f"{'add' if c.wanted else 'stop adding'} {c.role.upper()}" for c in conflicts)
    return Fix(
        summary=f"Make the post-processor {' and '.join(changes)}; every text's ids change "
        "accordingly in the loaders that follow tokenizer.json.",
        edits=edits,
        may_change=Aspect.FRAMING,
    )
