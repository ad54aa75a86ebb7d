"""Compare one tokenizer under two releases of a loader."""

from collections.abc import Iterator
from contextlib import ExitStack

from msgspec import Struct
from msgspec.structs import replace

from tokmend.core.evidence import bounded
from tokmend.core.findings import Evidence
from tokmend.core.loaders import Runtime
from tokmend.core.text import printable, shorten
from tokmend.core.upgrades import Effect
from tokmend.loaders.answers import Loader, LoaderError, NotApplicableError, Observation, Usage
from tokmend.loaders.compare import Difference, Kind, differences
from tokmend.loaders.disagreement import Comparison, Reach
from tokmend.loaders.observing import open_loader
from tokmend.loaders.probe import MODEL_INPUTS
from tokmend.loaders.results import require_usable
from tokmend.loaders.tolerances import without_rare
from tokmend.processes.guard import renew_allowance
from tokmend.tokenizer.bundle import Bundle
from tokmend.tokenizer.chat.rendering import chat_probe_texts
from tokmend.tokenizer.model_kind import reads_type_ids
from tokmend.tokenizer.probes import named_tokens, probe_texts


class Shift(Struct, frozen=True):
    """One way in which the newer release treats a tokenizer otherwise."""

    effect: Effect
    message: str
    # `expected` is from the older release, and `actual` from the newer.
    evidence: Evidence | None = None


class UpgradeDiff(Struct, frozen=True):
    shifts: tuple[Shift, ...] = ()
    # Why the releases could not be compared.
    skipped: str | None = None


TYPE_IDS = "token_type_ids"

_REACHES = {
    Reach.TEXT: "ordinary text gets other ids",
    Reach.CHAT: "a chat gets other ids",
    Reach.EDGE: "text with a special token, or with spaces at its ends, gets other ids",
}
_EFFECTS = {
    Kind.CHAT: (Effect.CHAT, "a chat is rendered otherwise"),
    Kind.PAIR: (Effect.PAIR, "a pair of texts gets other special tokens"),
    Kind.DECODED: (Effect.DECODED, "the same ids decode to another text"),
}
# Each release prints the first two in its own way. The inputs are judged by `_usage_shifts`.
_NOT_COMPARED = ("truncation", "padding", MODEL_INPUTS)


def compare_releases(bundle: Bundle, old: Runtime, new: Runtime) -> UpgradeDiff:
    """Find how the newer release treats this tokenizer otherwise than the older.

    A difference that every tokenizer would show, as on a recent code point, is left out.
    """
    with ExitStack() as stack:
        try:
            before, after = (_usable(bundle, runtime, stack) for runtime in (old, new))
        except NotApplicableError as error:
            return UpgradeDiff(skipped=str(error))
        if isinstance(before, str) and isinstance(after, str):
            return UpgradeDiff(skipped=f"neither release loads it: {after}")
        if isinstance(after, str):
            return UpgradeDiff((Shift(Effect.FAILS, f"it no longer loads: {after}"),))
        if isinstance(before, str):
            return UpgradeDiff((Shift(Effect.LOADS, f"it loads, and failed before: {before}"),))
        try:
            return UpgradeDiff(tuple(_shifts(bundle, before, after, (new, old))))
        except LoaderError as error:
            reason = _brief(error)
    if _crashes(bundle, new) and not _crashes(bundle, old):
        return UpgradeDiff((Shift(Effect.FAILS, f"it now crashes on a text: {reason}"),))
    return UpgradeDiff(skipped=f"a release crashes on a text: {reason}")


def _crashes(bundle: Bundle, runtime: Runtime) -> bool:
    renew_allowance()
    try:
        with open_loader(bundle, runtime) as loader:
            Observation.of(loader, probe_texts(bundle), "decoded", traits=True, usage=True)
    except LoaderError:
        return True
    return False


def _usable(bundle: Bundle, runtime: Runtime, stack: ExitStack) -> Loader | str:
    """Open a loader, or return why it fails. Raises NotApplicableError."""
    renew_allowance()
    try:
        loader = stack.enter_context(open_loader(bundle, runtime))
        require_usable(loader)
    except LoaderError as error:
        return _brief(error)
    return loader


def _brief(error: LoaderError) -> str:
    return printable(shorten(str(error), 240))


def _shifts(
    bundle: Bundle, before: Loader, after: Loader, runtimes: tuple[Runtime, Runtime]
) -> Iterator[Shift]:
    texts = probe_texts(bundle)
    comparison = Comparison(after, before, runtimes, named_tokens(bundle))
    found = comparison.disagreement(texts, chat_probe_texts(bundle))
    has_other_ids = found is not None and not found.generic
    if found and has_other_ids:
        yield Shift(Effect.IDS, _REACHES[found.reach], bounded(found.evidence))
    settled = [text for text in texts if without_rare(text) == text]
    was, now = (
        Observation.of(side, settled, "decoded", traits=True, usage=True)
        for side in (before, after)
    )
    if was.usage and now.usage:
        yield from _usage_shifts(bundle, was.usage, now.usage)
    first: dict[Kind, Difference] = {}
    for difference in differences(_comparable(was), _comparable(now)):
        first.setdefault(difference.kind, difference)
    for kind, difference in first.items():
        shown = Evidence(difference.subject, difference.after, difference.before)
        evidence = bounded(replace(shown, loader=runtimes[0].spec, observed=True))
        if kind in (Kind.SIZE, Kind.TRAIT):
            yield Shift(Effect.SETTINGS, f"{difference.subject} changes", evidence)
        elif kind in _EFFECTS and not (kind is Kind.PAIR and has_other_ids):
            yield Shift(*_EFFECTS[kind], evidence)


def _usage_shifts(bundle: Bundle, was: Usage, now: Usage) -> Iterator[Shift]:
    if was.padding_side != now.padding_side:
        shown = Evidence("padding_side", str(now.padding_side), str(was.padding_side))
        yield Shift(Effect.SETTINGS, "a batch is padded on the other side", shown)
    # A model takes type ids that it is not given for zeros.
    differs = was.pair_types != now.pair_types and any((*was.pair_types, *now.pair_types))
    if differs and was.pair == now.pair and reads_type_ids(bundle):
        shown = Evidence(TYPE_IDS, now.pair_types, was.pair_types)
        yield Shift(Effect.PAIR, "a pair of texts gets other type ids", shown)


def _comparable(seen: Observation) -> Observation:
    traits = {name: value for name, value in seen.traits.items() if name not in _NOT_COMPARED}
    return replace(seen, traits=traits)
