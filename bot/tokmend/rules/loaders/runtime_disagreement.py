from collections.abc import Iterator, Sequence

from tokmend.core import folders
from tokmend.core.text import listed
from tokmend.loaders.results import LoaderResult
from tokmend.rules import Bundle, Needs, Problem, Severity, counted, rule
from tokmend.rules.loaders._problems import place
from tokmend.tokenizer.formats import pipeline


@rule(Severity.WARNING, needs=Needs.LOADERS)
def runtime_disagreement(bundle: Bundle, results: Sequence[LoaderResult]) -> Iterator[Problem]:
    """A real loader gives other ids than tokenizer.json, and no other rule explains why.

    ## What it finds
    A probe text that one of the loaders given with `--runtime` encodes differently, shortened to
    what matters. Without a tokenizer.json, loaders are compared with the oldest transformers
    among them. Where another rule knows the cause, its finding lists the loader instead.

    It is a note when the libraries would differ so on any repo: on control characters and recent
    code points or, for slow tokenizers and sentencepiece, on decomposed accents and on spaces at
    the ends of a text or beside an added token.

    ## Who is hurt
    Everyone who serves the model with another loader than it was trained with. Nothing fails;
    the model just reads ids that it did not learn.

    ## Example
    A class of transformers 5 that drops the space at the end of a text, which the file keeps.

    ## Fix
    None. Only the author knows which ids the model learned.
    """
    apart = [each for each in results if each.disagreement]
    # A difference that any repo would show is left out beside one of the repo's own.
    apart = [each for each in apart if each.disagreement and not each.disagreement.generic] or apart
    if not (found := [each.disagreement for each in apart if each.disagreement]):
        pipeline(bundle)  # If it does not load, there was nothing to compare with: this raises.
        return
    specs = [each.spec for each in apart]
    worst = max(found, key=lambda each: each.count)
    message = (
        f"{listed(specs)} {'gives' if len(apart) == 1 else 'give'} other ids than "
        f"{apart[0].reference or folders.TOKENIZER} for {'' if len(apart) == 1 else 'up to '}"
        f"{worst.count:,} of {counted(worst.probed, 'probe text')}"
    )
    if worst.generic:
        message += ", in a way that lies with the libraries and not with this repo"
    yield Problem(
        place(bundle),
        (),
        message,
        runtimes=specs,
        count=len(apart),
        evidence=[each.evidence for each in found],
        severity=Severity.NOTE if worst.generic else None,
        advice="Serve the model with the loader that it was trained with; "
        "`tokmend encode` compares them on any text.",
    )
