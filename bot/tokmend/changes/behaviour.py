"""Compare what the built-in loader does before and after an edit."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tokmend.core.findings import Evidence
from tokmend.processes.guard import StepError
from tokmend.rules.base import Aspect
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.pipeline import Pipeline

_PAIR = ("a b", "c")


@dataclass(frozen=True)
class Difference:
    aspect: Aspect
    # `actual` is from before the edit and `expected` from after it.
    evidence: Evidence
    # The text worked before the edit and raises after it.
    broke: bool = False


def text_differences(
    before: Pipeline, after: Pipeline, texts: Iterable[str]
) -> Iterator[Difference]:
    """At most one for each text. A text that failed before may do anything."""
    for text in texts:
        try:
            old = _observe(before, text)
        except StepError:
            continue
        try:
            new = _observe(after, text)
        except StepError as error:
            yield Difference(Aspect.IDS, Evidence(text, old[Aspect.IDS], str(error)), broke=True)
            continue
        if aspect := next((aspect for aspect in old if old[aspect] != new[aspect]), None):
            yield Difference(aspect, Evidence(text, old[aspect], new[aspect]))
    yield from _pair_difference(before, after)


def _observe(pipeline: Pipeline, text: str) -> dict[Aspect, tuple[int, ...] | str]:
    ids = pipeline.encode(text, special=False)
    return {
        Aspect.IDS: ids,
        Aspect.DECODED: pipeline.decode(ids),
        Aspect.FRAMING: pipeline.encode(text),
    }


def _pair_difference(before: Pipeline, after: Pipeline) -> Iterator[Difference]:
    def observe(pipeline: Pipeline) -> str:
        encoding = pipeline.encoding(*_PAIR)
        return f"ids {encoding.ids}, type ids {encoding.type_ids}"

    try:
        old, plain = observe(before), before.encoding(*_PAIR, special=False).ids
        new = observe(after)
        if old != new and plain == after.encoding(*_PAIR, special=False).ids:
            yield Difference(Aspect.FRAMING, Evidence(" + ".join(_PAIR), old, new))
    except StepError:
        return


def sizes(pipeline: Pipeline) -> tuple[int, int]:
    """Without and with the added tokens."""
    native = pipeline.native
    return native.get_vocab_size(with_added_tokens=False), native.get_vocab_size()


def saved_lengths(bundle: Bundle) -> tuple[object, object]:
    return bundle.tokenizer.get("truncation"), bundle.tokenizer.get("padding")
