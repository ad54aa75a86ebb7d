from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tokmend.jsonedit.pointers import follow
from tokmend.rules import (
    TOKENIZER,
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    JsonPath,
    Loaders,
    Problem,
    SetValue,
    Severity,
    counted,
    quote,
    rule,
)
from tokmend.tokenizer.formats import pipeline
from tokmend.tokenizer.pipeline import Pipeline
from tokmend.tokenizer.steps import steps
from tokmend.tokenizer.tokens import pipeline_added_tokens

_TEXT = "a"


@dataclass(frozen=True)
class _Emitted:
    """A token that the post-processor adds, and the place of the id that it adds it with."""

    token: str
    id: int
    path: JsonPath


@rule(Severity.ERROR, fix=FixLevel.RECOMMENDED)
def post_processor_id_mismatch(bundle: Bundle) -> Iterator[Problem]:
    """The post-processor adds a token with an id that is not that token's.

    ## What it finds
    An id in a `TemplateProcessing`, `BertProcessing` or `RobertaProcessing` step that differs from
    the token's id in the vocabulary. tokenizers never checks these. When the token is unknown and
    the id is another added token's, only the name is stale, and that is a warning.

    ## Who is hurt
    Everyone who encodes with special tokens: each text starts or ends with a wrong token, or with
    an id beyond the embedding table.

    ## Example
    A tokenizer was retrained from BERT's, and still adds `[CLS]` as 101 though it is now 2.

    ## Fix
    It writes each token's real id, which changes every encoding. A model that was trained with the
    stale ids has learnt them, so it is unsafe unless the reference already gives the real ones.
    There is no fix for a token that is not in the vocabulary.
    """
    if not (emitted := list(_emitted(bundle))) or not (loaded := pipeline(bundle)):
        return
    # An id that agrees with the declared one is for `added-token-id-mismatch` to report.
    declared = {(entry.content, entry.id) for entry in pipeline_added_tokens(bundle)}
    wrong = [
        added
        for added in emitted
        if loaded.id_of(added.token) != added.id and (added.token, added.id) not in declared
    ]
    if not wrong:
        return
    known = all(loaded.id_of(added.token) is not None for added in wrong)
    added_ids = {token_id for _, token_id in declared}
    only_renamed = all(
        added.id in added_ids and loaded.id_of(added.token) is None for added in wrong
    )
    fix = Fix(
        title=f"Add {wrong[0].token} with its real id",
        summary=f"Write the real id of {counted(len(wrong), 'token')}; every encoding changes.",
        edits=[SetValue(TOKENIZER, added.path, loaded.id_of(added.token)) for added in wrong],
        may_change=Aspect.FRAMING,
        level=FixLevel.RECOMMENDED,
        ids_are_the_defect=True,
    )
    yield Problem(
        TOKENIZER,
        wrong[0].path,
        _message(loaded, wrong[0]),
        count=len(wrong),
        evidence=[_evidence(loaded, {added.token for added in wrong})] if known else [],
        fix=fix if known else None,
        advice="Name a token of this vocabulary in the post-processor, with its id.",
        severity=Severity.WARNING if only_renamed else None,
        alters=[Loaders("transformers")],
    )


def _emitted(bundle: Bundle) -> Iterator[_Emitted]:
    for path, step in steps(bundle, "post_processor"):
        for role in ("cls", "sep"):
            if isinstance(token := follow(step, (role, 0)), str):
                yield _Emitted(token, follow(step, (role, 1)), (*path, role, 1))
        for name in _used_names(step):
            entry = ("special_tokens", name)
            tokens, ids = (_listed(follow(step, (*entry, key))) for key in ("tokens", "ids"))
            for index, token_id in enumerate(ids if tokens else ()):
                token = tokens[min(index, len(tokens) - 1)]
                yield _Emitted(token, token_id, (*path, *entry, "ids", index))


def _used_names(step: dict[str, Any]) -> list[str]:
    pieces = _listed(step.get("single")) + _listed(step.get("pair"))
    names = (follow(piece, ("SpecialToken", "id")) for piece in pieces)
    return list(dict.fromkeys(name for name in names if isinstance(name, str)))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _message(loaded: Pipeline, wrong: _Emitted) -> str:
    real, owner = loaded.id_of(wrong.token), loaded.token_of(wrong.id)
    stands_for = "no token" if owner is None else quote(owner)
    truth = "it is not in the vocabulary" if real is None else f"its id is {real}"
    adds = f"the post-processor adds {quote(wrong.token)} as id {wrong.id}"
    return f"{adds}, which is {stands_for}; {truth}"


def _evidence(loaded: Pipeline, stale: set[str]) -> Evidence:
    encoding = loaded.encoding(_TEXT)
    pieces = zip(encoding.tokens, encoding.ids, strict=False)
    wanted = (
        (loaded.id_of(token) or 0) if token in stale else token_id for token, token_id in pieces
    )
    return Evidence(_TEXT, tuple(encoding.ids), tuple(wanted))
