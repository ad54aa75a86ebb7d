"""Give a role, such as that of padding, to a token."""

from collections.abc import Iterator
from functools import partial

from tokmend.changes.operations.tables import require_ids
from tokmend.core.errors import RefusedError
from tokmend.core.folders import MODEL_CONFIG, TOKENIZER, VOCAB_TXT
from tokmend.core.text import quote
from tokmend.jsonedit.edits import AppendItem, Edit, RemoveValue, SetValue
from tokmend.jsonedit.pointers import JsonPath, follow, is_id
from tokmend.tokenizer.architecture import COUNT_FROM_PAD, has_head
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.classes import config_text, effective_roles
from tokmend.tokenizer.embedding_size import row_count
from tokmend.tokenizer.framing import framing
from tokmend.tokenizer.operation import Aspect, Operation
from tokmend.tokenizer.probes import STANDARD_TEXTS
from tokmend.tokenizer.steps import steps
from tokmend.tokenizer.stops import role_edits
from tokmend.tokenizer.token_edits import special_edits
from tokmend.tokenizer.tokens import token_table

# The side of a text on which a post-processor adds the token of a role.
_SIDES = {"bos": "before", "cls": "before", "eos": "after", "sep": "after"}


def set_role(role: str, token: str, bundle: Bundle) -> Operation | None:
    """None if there is no such token, or if every file gives it the role already."""
    table, key = token_table(bundle), f"{role}_token"
    if (token_id := table.id_of(token)) is None:
        return None
    old = effective_roles(bundle).get(key)
    if role == "unk" and token not in table.base.ids and _needs_unknown_piece(bundle):
        raise RefusedError("the unknown token must be in the vocabulary, not added to it")
    ids = list(_id_edits(bundle, role, token_id))
    if role == "pad" and ids and config_text(bundle, "model_type") in COUNT_FROM_PAD:
        raise RefusedError("this model numbers its positions from the pad id, so that must stay")
    if role == "pad" and old not in (None, token) and has_head(bundle, "CTC"):
        raise RefusedError("this model writes the pad token as its CTC blank, so that must stay")
    rows, _ = row_count(bundle) or (token_id + 1, "")
    # A model whose pad id has no embedding row cannot be loaded, not even to be resized.
    waiting = [
        edit for edit in ids if role == "pad" and edit.file == MODEL_CONFIG and token_id >= rows
    ]
    ids = [edit for edit in ids if edit not in waiting]
    framed = list(_framing_edits(bundle, role, token, token_id))
    edits = [*role_edits(bundle, key, token), *ids, *framed]
    if not (edits := [*edits, *_pipeline_edits(bundle, role, token, token_id)]):
        return None
    aspects = Aspect.IDS | Aspect.SETTINGS | Aspect.SPELLING
    # Without a tokenizer.json, the class itself puts the role's token around a text.
    if framed or (role in _SIDES and not bundle.has(TOKENIZER)):
        aspects |= Aspect.FRAMING
    names = [spelling.lower() for spelling in (token, old) if spelling]

    def may_differ(text: str) -> bool:
        is_named = text not in STANDARD_TEXTS and any(name in text.lower() for name in names)
        return is_named or role == "unk"

    was = f", not {quote(old)}" if old and old != token else ""
    return Operation(
        title=f"Use {quote(token)} as the {key}",
        summary=f"Make {quote(token)} (id {token_id}) the {key}{was}"
        + (", also in what is added to every text." if framed else "."),
        edits=[*edits, *special_edits(bundle, token)],
        # Loading no longer has to make up an id for the old token.
        may_change=aspects | Aspect.SIZE if old in table.appended else aspects,
        only_texts=may_differ,
        matches={token: None},
        traits={f"{key}_id": str(token_id)},
        prove=partial(require_ids, bundle),
        reveals=("config-token-id-mismatch",) if waiting else (),
        notes=[f"set pad_token_id in {MODEL_CONFIG} to {token_id} after resizing"]
        if waiting
        else (),
    )


def _needs_unknown_piece(bundle: Bundle) -> bool:
    named = (bundle.tokenizer.get("model", key) for key in ("unk_token", "unk_id"))
    return token_table(bundle).base.file == VOCAB_TXT or any(name is not None for name in named)


def _id_edits(bundle: Bundle, role: str, token_id: int) -> Iterator[Edit]:
    """A list of stop ids keeps its other members."""
    key, generation = f"{role}_token_id", bundle.generation_config
    places = [(generation, (key,)), (bundle.config, (key,)), (bundle.config, ("text_config", key))]
    for file, path in places:
        value = file.get(*path)
        is_expected = file is generation and file.exists and role in ("eos", "pad")
        if isinstance(value, list) and role == "eos":
            if token_id not in value:
                yield AppendItem(file.name, path, token_id)
        elif value != token_id and (is_expected or file.has(*path)):
            yield SetValue(file.name, path, token_id)
        # A forced id that is not the role's, such as a language's, has a job of its own.
        forced = (*path[:-1], f"forced_{key}")
        if is_id(value) and file.get(*forced) == value != token_id:
            yield SetValue(file.name, forced, token_id)


def _pipeline_edits(bundle: Bundle, role: str, token: str, token_id: int) -> Iterator[Edit]:
    values: dict[str, list[tuple[JsonPath, object]]] = {
        "pad": [(("padding", "pad_token"), token), (("padding", "pad_id"), token_id)],
        "unk": [(("model", "unk_token"), token), (("model", "unk_id"), token_id)],
    }
    for path, value in values.get(role, ()):
        if bundle.tokenizer.get(*path) not in (None, value):
            yield SetValue(TOKENIZER, path, value)


def _framing_edits(bundle: Bundle, role: str, token: str, token_id: int) -> Iterator[Edit]:
    """Put the token in the post-processor, if the old one is there for this role alone."""
    roles, current = effective_roles(bundle), framing(bundle)
    old = roles.get(f"{role}_token")
    if role not in _SIDES or not current or old in (None, token):
        return
    # BERT-style classes frame with cls and sep, whatever their bos and eos are.
    framers = [roles.get("cls_token"), roles.get("sep_token")] if role in ("bos", "eos") else []
    if old in framers or old not in dict(getattr(current, _SIDES[role])):
        return
    if old in dict(current.before) and old in dict(current.after):
        raise RefusedError(f"the post-processor adds {quote(old)} on both sides of a text")
    for path, step in steps(bundle, "post_processor"):
        if follow(step, (role, 0)) == old:
            yield SetValue(TOKENIZER, (*path, role), [token, token_id])
        if old not in step.get("special_tokens", {}):
            continue
        for form in ("single", "pair"):
            for index, piece in enumerate(step[form]):
                if follow(piece, ("SpecialToken", "id")) == old:
                    yield SetValue(TOKENIZER, (*path, form, index, "SpecialToken", "id"), token)
        yield RemoveValue(TOKENIZER, (*path, "special_tokens", old))
        entry = {"id": token, "ids": [token_id], "tokens": [token]}
        yield SetValue(TOKENIZER, (*path, "special_tokens", token), entry)
