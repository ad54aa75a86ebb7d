"""The recipe for a tokenizer.json that encodes as llama.cpp does with a GGUF's keys."""

from typing import Any

from tokmend.core.arguments import option
from tokmend.core.errors import RefusedError
from tokmend.core.text import quote
from tokmend.tokenizer.formats.gguf import vocab as keys
from tokmend.tokenizer.formats.gguf.vocab import TokenType, Vocab
from tokmend.tokenizer.formats.piece_recipe import piece_recipe
from tokmend.tokenizer.formats.ranks import byte_level_parts, usable_pattern
from tokmend.tokenizer.formats.recipe import Json, Recipe, wordpiece_parts
from tokmend.tokenizer.merges import Merges


def gguf_recipe(vocab: Vocab, ids: dict[str, int], merges: Merges | None, pattern: str) -> Recipe:
    """`ids` has the tokens as tokenizer.json spells them. Raises RefusedError."""
    if refusal := next(vocab.refusals(), None):
        raise RefusedError(f"llama.cpp does not load the file: {refusal}")
    first, last = (vocab.tokens[side[0]] if side else None for side in vocab.framing)
    whole = {
        token: vocab.types[at] != TokenType.USER_DEFINED for token, at in vocab.matched.items()
    }
    return Recipe(
        _parts(vocab, ids, merges, pattern),
        roles={"cls_token": first} if vocab.model == "bert" and first else {},
        whole=whole,
        first=first,
        last=last,
        stripping_after=frozenset(filter(vocab.strips_after, whole)),
    )


def _parts(vocab: Vocab, ids: dict[str, int], merges: Merges | None, pattern: str) -> Json:
    if vocab.model in ("llama", "t5"):
        return _piece_parts(vocab)
    if vocab.model == "bert":
        options = {
            "do_lower_case": vocab.get(keys.LOWERCASE, True),
            "strip_accents": vocab.get(keys.STRIP_ACCENTS),
        }
        return wordpiece_parts(ids, vocab.tokens[vocab.role_id("unk") or 0], options)
    if vocab.model != "gpt2" or not merges or (vocab.pre and not vocab.pre.byte_level):
        kind = vocab.pre_name if vocab.model == "gpt2" else vocab.model
        raise RefusedError(f"tokmend does not convert a GGUF of the kind {quote(kind)}")
    if not pattern and not (vocab.pre and vocab.pre.patterns and keys.PRE in vocab.values):
        known = "is not known here" if keys.PRE in vocab.values else "is not named"
        raise RefusedError(
            f"the GGUF's pre-tokenizer {known}; give its split pattern as {option('pattern')}"
        )
    patterns = vocab.pre.patterns if vocab.pre and not pattern else [usable_pattern(pattern)]
    # llama.cpp passes over a merge whose tokens it lacks, where tokenizers would refuse the file.
    rules = merges.rules(ids)
    valid = [" ".join(pair) for pair in merges.pairs() if not rules.fault(*pair)]
    whole_words = bool(vocab.pre and vocab.pre.whole_words)
    return byte_level_parts(patterns, ids, valid, whole_words=whole_words)


def _piece_parts(vocab: Vocab) -> Json:
    """Rebuild the sentencepiece model that the keys came from. Both number token types alike."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    model: Any = ModelProto()
    for token, score, kind in zip(vocab.tokens, vocab.scores, vocab.types, strict=True):
        known_kind = kind if TokenType.NORMAL <= kind <= TokenType.BYTE else TokenType.UNUSED
        model.pieces.add(piece=token, score=score, type=int(known_kind))
    trainer, normalizer = model.trainer_spec, model.normalizer_spec
    trainer.model_type = trainer.BPE if vocab.model == "llama" else trainer.UNIGRAM
    trainer.unk_id = vocab.role_id("unk") or 0
    trainer.byte_fallback = vocab.model == "llama"
    removes_spaces = vocab.model == "t5" and vocab.get(keys.REMOVE_SPACES, False)
    normalizer.remove_extra_whitespaces = removes_spaces
    normalizer.add_dummy_prefix = vocab.adds_space_prefix or removes_spaces
    normalizer.precompiled_charsmap = vocab.get(keys.CHARSMAP, b"") if vocab.model == "t5" else b""
    recipe = piece_recipe(model)
    assert recipe
    return recipe.parts
