import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from tokmend.core.folders import TOKENIZER, TOKENIZER_CONFIG
from tokmend.core.loaders import Runtime
from tokmend.core.text import listed
from tokmend.jsonedit.pointers import JsonPath
from tokmend.loaders.answers import Observation
from tokmend.loaders.compare import Difference, Kind, differences
from tokmend.loaders.observing import observe
from tokmend.loaders.reference import opens_folder, trained_major
from tokmend.loaders.results import LoaderResult, loader_results
from tokmend.rules import ANY_FORMAT, Bundle, Evidence, Needs, Problem, Severity, rule
from tokmend.tokenizer.chat.templates import templates_in_use
from tokmend.tokenizer.probes import CODE_TEXTS, PLAIN_TEXTS, SCRIPT_TEXTS

_TEXTS = (*PLAIN_TEXTS[:2], CODE_TEXTS[0], *SCRIPT_TEXTS[:6:2])
_EFFECTS = {
    Kind.CHAT: ("a chat is rendered differently", Severity.WARNING),
    Kind.DECODED: ("the same ids decode to another text", Severity.WARNING),
    Kind.PAIR: ("a pair of texts gets other special tokens", Severity.NOTE),
}
# What `clean_up_tokenization_spaces` removes, which has a rule of its own.
_CLEANED = re.compile(r" (?=[.?!,']|n't)|(?<=') ")


@rule(Severity.WARNING, needs=Needs.LOADERS, formats=ANY_FORMAT)
def runtime_output_differs(
    bundle: Bundle, unexplained: Sequence[LoaderResult]
) -> Iterator[Problem]:
    """Releases of transformers render a chat or decode a text differently.

    ## What it finds
    A short chat that one release renders otherwise than another, or fails to render, and ordinary
    text whose ids agree but decode differently. Other special tokens around a pair of texts are a
    note. It takes two releases among the runtimes, as the default has.

    ## Who is hurt
    Everyone who serves the model with another release than it was trained with: the model reads
    another prompt, or its answers come out garbled.

    ## Example
    A class of transformers 5 that builds its own decoder, where 4 uses the one in tokenizer.json.

    ## Fix
    None. Declaring `PreTrainedTokenizerFast` makes both releases follow tokenizer.json.
    """
    results = dict(zip(bundle.options.runtimes, loader_results(bundle), strict=True))
    working = [each for each, result in results.items() if result.works and opens_folder(each)]
    if len(working) < 2:
        return
    right = next((each for each in working if each.version[0] == trained_major(bundle)), None)
    first = right or working[0]
    expected = _observe(bundle, first)
    found: dict[Kind, dict[Runtime, Difference]] = {kind: {} for kind in _EFFECTS}
    for runtime in (each for each in working if each != first):
        has_other_ids = results[runtime].departures != results[first].departures
        for each in differences(expected, _observe(bundle, runtime)):
            # Where a text's ids differ, a pair's and the way back differ for the same cause.
            if each.kind in found and (each.kind is Kind.CHAT or not has_other_ids):
                found[each.kind].setdefault(runtime, each)
    for kind, apart in found.items():
        if apart:
            effect, severity = _EFFECTS[kind]
            yield Problem(
                *_place(bundle, kind),
                f"{effect} by {listed([each.spec for each in apart])} than by {first.spec}",
                evidence=list(_evidence(first, apart, is_right=bool(right))),
                severity=severity,
                advice="Serve the model with the release that it was trained with.",
            )


def _observe(bundle: Bundle, runtime: Runtime) -> Observation:
    """With only the decoded text that users see: without special tokens, or spaces at its ends."""
    seen = observe(bundle, runtime, _TEXTS)
    encoded = {
        text: replace(each, decoded=tuple(_CLEANED.sub("", t).strip() for t in each.decoded[1:]))
        for text, each in seen.encoded.items()
    }
    return replace(seen, encoded=encoded)


def _evidence(
    first: Runtime, apart: dict[Runtime, Difference], *, is_right: bool
) -> Iterator[Evidence]:
    """Without a reference, it shows both sides."""
    for runtime, each in apart.items():
        wanted = each.before if is_right else None
        yield Evidence(each.subject, each.after, wanted, runtime.spec, observed=True)
    if not is_right:
        yield Evidence(each.subject, each.before, loader=first.spec, observed=True)


def _place(bundle: Bundle, kind: Kind) -> tuple[str, JsonPath]:
    if kind is Kind.CHAT and (template := next(iter(templates_in_use(bundle).values()), None)):
        return template.file, template.path
    step = "decoder" if kind is Kind.DECODED else "post_processor"
    if bundle.has(TOKENIZER) and kind is not Kind.CHAT:
        return TOKENIZER, (step,)
    return TOKENIZER_CONFIG, ("tokenizer_class",)
