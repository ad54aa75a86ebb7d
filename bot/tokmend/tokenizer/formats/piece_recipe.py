"""The recipe for a tokenizer.json that encodes as a sentencepiece model does."""

import base64
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tokmend.tokenizer.formats.recipe import Json, Recipe
from tokmend.tokenizer.steps import sequence

_MARK = "▁"


def is_bpe(model: Any) -> bool:
    return bool(model.trainer_spec.model_type == model.trainer_spec.BPE)


def piece_roles(model: Any) -> dict[str, str]:
    """Return the role tokens of a ModelProto, by key such as `eos_token`."""
    ids = {
        f"{role}_token": getattr(model.trainer_spec, f"{role}_id")
        for role in ("unk", "bos", "eos", "pad")
    }
    return {role: model.pieces[i].piece for role, i in ids.items() if 0 <= i < len(model.pieces)}


def _whole_pieces(model: Any) -> dict[str, bool]:
    """Return the pieces that have to be added tokens, and whether each is special."""
    # Unigram finds a user's piece by its score, but no merge leads to one.
    users = is_bpe(model)
    return {
        entry.piece: entry.type != entry.USER_DEFINED
        for entry in model.pieces
        if entry.type in (entry.CONTROL, entry.UNKNOWN)
        or (users and entry.type == entry.USER_DEFINED)
    }


def piece_recipe(model: Any) -> Recipe | None:
    """Return None for a word or character model, and for one that marks the ends of words."""
    trainer = model.trainer_spec
    if (
        trainer.model_type not in (trainer.BPE, trainer.UNIGRAM)
        or trainer.treat_whitespace_as_suffix
    ):
        return None
    decoders = [_replace("String", _MARK, " "), {"type": "ByteFallback"}, {"type": "Fuse"}]
    if model.normalizer_spec.add_dummy_prefix:
        decoders.append({"type": "Strip", "content": " ", "start": 1, "stop": 0})
    parts = {
        "normalizer": sequence("normalizer", _normalizers(model.normalizer_spec)),
        "pre_tokenizer": None,
        "post_processor": None,
        "decoder": sequence("decoder", decoders),
        "model": (_bpe if is_bpe(model) else _unigram)(model)
        | {"byte_fallback": trainer.byte_fallback},
    }
    return Recipe(parts, piece_roles(model), _whole_pieces(model))


def _normalizers(spec: Any) -> Iterator[Json]:
    if spec.precompiled_charsmap:
        charsmap = base64.b64encode(spec.precompiled_charsmap).decode()
        yield {"type": "Precompiled", "precompiled_charsmap": charsmap}
    if spec.remove_extra_whitespaces:
        yield _replace("Regex", r"\A +| +\z", "")
        yield _replace("Regex", " {2,}", " ")
    if spec.add_dummy_prefix:
        yield {"type": "Prepend", "prepend": _MARK}
    yield _replace("String", " ", _MARK)


def _replace(kind: str, pattern: str, content: str) -> Json:
    return {"type": "Replace", "pattern": {kind: pattern}, "content": content}


def _unigram(model: Any) -> Json:
    scored = [[entry.piece, entry.score] for entry in model.pieces]
    return {"type": "Unigram", "unk_id": model.trainer_spec.unk_id, "vocab": scored}


def by_score(model: Any, merges: Iterable[str | Sequence[str]]) -> list[list[str]]:
    """Put merges, as pairs or as `left right`, in the order in which the model makes them."""
    scores = {entry.piece: entry.score for entry in model.pieces}
    pairs = [merge.split(" ") if isinstance(merge, str) else list(merge) for merge in merges]
    return sorted(
        pairs, key=lambda pair: (scores.get("".join(pair), 0), *map(len, pair)), reverse=True
    )


def _bpe(model: Any) -> Json:
    """Sentencepiece joins any two neighbours that spell a piece, the best piece first."""
    normal = dict.fromkeys(entry.piece for entry in model.pieces if entry.type == entry.NORMAL)
    splits = ((piece[:at], piece[at:]) for piece in normal for at in range(1, len(piece)))
    merges = [pair for pair in splits if pair[0] in normal and pair[1] in normal]
    return {
        "type": "BPE",
        "unk_token": piece_roles(model).get("unk_token"),
        "fuse_unk": True,
        "vocab": {entry.piece: index for index, entry in enumerate(model.pieces)},
        "merges": by_score(model, merges),
    }
