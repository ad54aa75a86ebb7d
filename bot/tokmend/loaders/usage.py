"""Compare what two loaders offer, or one loader before and after an edit."""

from collections.abc import Container, Iterator
from enum import StrEnum

from msgspec import Struct

from tokmend.loaders.answers import Ids, Usage


class Feature(StrEnum):
    METHODS = "methods"
    MODEL_INPUTS = "model inputs"
    MAX_LENGTH = "length limit"
    PADDING_SIDE = "padding side"
    BATCH = "lengths in a batch"
    PAIR = "ids of a pair of texts"
    PAIR_TYPES = "type ids of a pair of texts"
    CHAT = "ids of a chat"


Value = tuple[str, ...] | Ids | int | str | None


class UsageDifference(Struct, frozen=True):
    feature: Feature
    before: Value
    after: Value
    # Code that works with the first side fails with the second.
    is_loss: bool = False
    # It failed on the first side, so no code can rely on it.
    mended: bool = False


def usage_differences(
    before: Usage | None, after: Usage | None, unused_inputs: Container[str] = ()
) -> Iterator[UsageDifference]:
    """Yield each feature that differs. Dropping one of the model's `unused_inputs` is no loss."""
    if not (before and after):
        return
    if lost := tuple(name for name in before.methods if name not in after.methods):
        yield UsageDifference(Feature.METHODS, lost, (), is_loss=True)
    if before.model_inputs != after.model_inputs:
        dropped = set(before.model_inputs) - set(after.model_inputs)
        is_loss = any(name not in unused_inputs for name in dropped)
        yield UsageDifference(
            Feature.MODEL_INPUTS, before.model_inputs, after.model_inputs, is_loss
        )
    if before.max_length != after.max_length:
        yield UsageDifference(Feature.MAX_LENGTH, before.max_length, after.max_length)
    if before.padding_side != after.padding_side:
        yield UsageDifference(Feature.PADDING_SIDE, before.padding_side, after.padding_side)
    if _is_rectangular(before) != _is_rectangular(after) or bool(before.batch) != bool(after.batch):
        was, now = before.batch_error or before.batch, after.batch_error or after.batch
        is_loss = _is_rectangular(before) or not after.batch
        yield UsageDifference(Feature.BATCH, was, now, is_loss, mended=not before.batch)
    # Where the texts' own ids differ, the pair cannot tell what is put around them.
    if before.bare_pair == after.bare_pair and before.pair != after.pair:
        yield UsageDifference(Feature.PAIR, before.pair, after.pair, is_loss=not after.pair)
    elif before.pair == after.pair and _have_other_types(before, after):
        yield UsageDifference(Feature.PAIR_TYPES, before.pair_types, after.pair_types)
    if before.chat != after.chat:
        yield UsageDifference(Feature.CHAT, before.chat, after.chat, is_loss=not after.chat)


def _is_rectangular(usage: Usage) -> bool:
    return len(set(usage.batch)) == 1


def _have_other_types(before: Usage, after: Usage) -> bool:
    return bool(before.pair_types and after.pair_types) and before.pair_types != after.pair_types
