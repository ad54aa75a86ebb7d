import re
from collections.abc import Iterator
from dataclasses import replace

from tokmend.core.folders import VOCAB_TXT
from tokmend.core.text import printable
from tokmend.rules import (
    ENCODE_FAILURE,
    LOAD_FAILURE,
    TOKENIZER,
    Aspect,
    Bundle,
    Evidence,
    Fix,
    FixLevel,
    Loaders,
    Problem,
    SetValue,
    Severity,
    StepError,
    is_id,
    quote,
    rule,
    token_table,
)
from tokmend.rules.vocabulary._copying import copying_fix, outside_tokens
from tokmend.tokenizer.classes import wordpiece_unknown
from tokmend.tokenizer.formats import pipeline, working_pipeline
from tokmend.tokenizer.formats.piece_recipe import piece_roles
from tokmend.tokenizer.formats.sentencepiece import sentencepiece_model, sentencepiece_names
from tokmend.tokenizer.formats.tokenizer_json import tokenizer_vocabulary
from tokmend.tokenizer.formats.vocab_files import VocabTxt
from tokmend.tokenizer.model_config import config_value
from tokmend.tokenizer.probes import CONTROL_TEXTS, RARE_TEXTS
from tokmend.tokenizer.steps import is_byte_level, model_type
from tokmend.tokenizer.tokens import role_tokens, roles_in

_UNKNOWN = re.compile(r"[<\[]\|?unk(nown)?\|?[>\]]", re.IGNORECASE)
_UNSEEN_TEXTS = ("\u4000", "\ua66e", *RARE_TEXTS, *CONTROL_TEXTS, "a" * 200)
_ADVICE = "Name the token that the model was trained to read as unknown."


@rule(Severity.ERROR, fix=FixLevel.RECOMMENDED)
def unk_token_missing(bundle: Bundle) -> Iterator[Problem]:
    """The model has no usable unknown token, or a role token is an empty string.

    ## What it finds
    An `unk_token` that is not in `model.vocab` or vocab.txt (an added token does not count), or
    a Unigram `unk_id` that is null, out of range or another token's. Two lesser forms are warnings:
    a BPE model that names no unknown token and so drops unseen characters, and an empty string for
    a role other than `unk_token`. Byte-level BPE needs no unknown token.

    ## Who is hurt
    Everyone, on the first unseen character: encoding raises. With an empty `unk_token` in
    tokenizer_config.json, transformers recurses until the stack overflows.

    ## Example
    A WordPiece model names `[UNK]`, but it was trained without that special token.

    ## Fix
    It names the one token that can be meant, if there is exactly one. Unseen text then gets its id.
    """
    if bundle.has(TOKENIZER):
        yield from _in_model(bundle)
    elif (unknown := wordpiece_unknown(bundle)) and unknown not in VocabTxt(
        bundle, VOCAB_TXT
    ).vocabulary().ids:
        message = f"encoding fails on unseen text: the unknown token {quote(unknown)} is absent"
        evidence = Evidence(_UNSEEN_TEXTS[0], "Missing [UNK] token", loader="transformers")
        yield Problem(VOCAB_TXT, (), message, evidence=[evidence], advice=_ADVICE)
    yield from _empty_roles(bundle)


def _in_model(bundle: Bundle) -> Iterator[Problem]:
    key = "unk_id" if model_type(bundle) == "Unigram" else "unk_token"
    named, vocabulary = bundle.tokenizer.get("model", key), tokenizer_vocabulary(bundle)
    if is_id(named) and key == "unk_id":
        if not 0 <= named < vocabulary.count:
            message = f"the file does not load: unk_id {named} is outside the vocabulary"
            yield _problem(bundle, key, message, explains=LOAD_FAILURE)
        else:
            yield from _misplaced(bundle, named)
        return
    if (isinstance(named, str) and named in vocabulary.ids) or not working_pipeline(bundle):
        return
    if named is None and key == "unk_token":
        yield from _dropping(bundle)
    elif failure := _raising_text(bundle):
        cause = "is not set" if named is None else f"{quote(named)} is not in model.vocab"
        message = f"encoding fails on unseen text: the unknown token {cause}"
        yield _problem(bundle, key, message, failure, explains=ENCODE_FAILURE)


def _misplaced(bundle: Bundle, unk_id: int) -> Iterator[Problem]:
    vocabulary = tokenizer_vocabulary(bundle)
    token = (vocabulary.listed or ())[unk_id] if vocabulary.listed else ""
    if _UNKNOWN.fullmatch(token) or (meant := _unknown_token(bundle)) in (None, token):
        return
    loaded, text, right = pipeline(bundle), _UNSEEN_TEXTS[0], vocabulary.ids[str(meant)]
    actual = loaded.encode(text, special=False) if loaded else ()
    evidence = Evidence(text, actual, tuple(right if i == unk_id else i for i in actual))
    message = (
        f"unk_id {unk_id} is {quote(token)}, so unseen text becomes that token; "
        f"the unknown token {quote(meant)} has id {right}"
    )
    problem = _problem(bundle, "unk_id", message, evidence if unk_id in actual else None)
    # The classes of transformers 5 put in an unk_id of their own.
    yield replace(problem, alters=[Loaders("transformers", since=(5,))])


def _unknown_token(bundle: Bundle) -> str | None:
    """Return the one token of `model.vocab` that the config, or else its name, points to."""
    ids = tokenizer_vocabulary(bundle).ids
    named = role_tokens(bundle).get("unk_token") if bundle.tokenizer_config.readable else None
    if named and named.content and named.content in ids:
        return named.content
    candidates = list(filter(_UNKNOWN.fullmatch, ids))
    return candidates[0] if len(candidates) == 1 else None


def _raising_text(bundle: Bundle) -> Evidence | None:
    loaded = pipeline(bundle)
    assert loaded
    for text in _UNSEEN_TEXTS:
        try:
            loaded.encode(text, special=False)
        except StepError as error:
            return Evidence(text, str(error)) if "unk" in str(error).lower() else None
    return None


def _dropping(bundle: Bundle) -> Iterator[Problem]:
    # Bytes that are missing from such models are for `incomplete-byte-alphabet` to report.
    if is_byte_level(bundle) or "<0x41>" in tokenizer_vocabulary(bundle).ids:
        return
    loaded = pipeline(bundle)
    for text in _UNSEEN_TEXTS[:2]:
        if loaded and len(loaded.encode(text * 3, special=False)) < 2:
            evidence = Evidence(text, loaded.encode(text, special=False))
            message = "the model names no unknown token, so unseen characters vanish"
            yield _problem(bundle, "unk_token", message, evidence, severity=Severity.WARNING)
            return


def _problem(
    bundle: Bundle,
    key: str,
    message: str,
    evidence: Evidence | None = None,
    *,
    explains: str | None = None,
    severity: Severity | None = None,
) -> Problem:
    return Problem(
        TOKENIZER,
        ("model", key),
        message,
        evidence=[evidence] if evidence else [],
        fix=_model_fix(bundle, key),
        advice=_ADVICE,
        severity=severity,
        explains=[explains] if explains else [],
    )


def _model_fix(bundle: Bundle, key: str) -> Fix | None:
    named = bundle.tokenizer.get("model", key)
    if any(entry.content == named for entry in outside_tokens(bundle)):
        return copying_fix(bundle)
    ids = tokenizer_vocabulary(bundle).ids
    if (token := _unknown_token(bundle)) is None:
        return None
    return Fix(
        summary=f"Make {quote(token)} the model's unknown token; unseen text gets id {ids[token]}.",
        edits=lambda: [
            SetValue(TOKENIZER, ("model", key), ids[token] if key == "unk_id" else token)
        ],
        may_change=Aspect.IDS,
        only_ids={ids[token]},
        title=f"Encode unseen characters as {printable(token)}",
        level=FixLevel.RECOMMENDED,
        ids_are_the_defect=True,
    )


def _empty_roles(bundle: Bundle) -> Iterator[Problem]:
    empty = [
        entry
        for file in (bundle.tokenizer_config, bundle.special_tokens_map)
        for entry in roles_in(file).values()
        if not entry.content
    ]
    if not empty:
        return
    roles = list(dict.fromkeys(str(entry.path[0]) for entry in empty))
    meant = {role: token for role in roles if (token := _meant_token(bundle, role))}
    names = ", ".join(f"{role} to {quote(token)}" for role, token in meant.items())
    fix = Fix(
        title=f"Give {', '.join(roles)} a token again",
        summary=f"Set {names}, as the other files have it.",
        edits=[
            SetValue(entry.file, entry.content_path, meant.get(str(entry.path[0])))
            for entry in empty
        ],
        may_change=Aspect.SETTINGS,
        reveals=("config-token-id-mismatch",),
        level=FixLevel.RECOMMENDED,
    )
    yield Problem(
        empty[0].file,
        empty[0].path,
        f"{', '.join(roles)} {'is an empty string' if len(roles) == 1 else 'are empty strings'}",
        count=len(roles),
        fix=fix if len(meant) == len(roles) else None,
        advice="Name the token, or write null if the model has none.",
        severity=None if "unk_token" in roles else Severity.WARNING,
    )


def _meant_token(bundle: Bundle, role: str) -> str | None:
    table = token_table(bundle)
    for name in sentencepiece_names(bundle)[:1]:
        model = sentencepiece_model(bundle, name)
        if model and (own := piece_roles(model).get(role)) and table.id_of(own) is not None:
            return own
    if role == "unk_token":
        candidates = list(filter(_UNKNOWN.fullmatch, {**table.base.ids, **table.added}))
        return candidates[0] if len(candidates) == 1 else None
    _, token_id = config_value(bundle, f"{role}_id")
    token = table.token_of(token_id) if is_id(token_id) else None
    # Early Llama copies have shifted ids in config.json too, so the name has to fit the role.
    usual = {"bos_token": "<s>", "eos_token": "</s>"}
    misfit = token and (_UNKNOWN.fullmatch(token) or token in usual.values())
    return token if token in table.added and (not misfit or token == usual.get(role)) else None
