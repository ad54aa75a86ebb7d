from collections.abc import Iterator, Sequence
from dataclasses import replace

from tokmend.core.text import listed
from tokmend.loaders.reference import reference
from tokmend.loaders.results import LoaderResult
from tokmend.loaders.search import Cure, find_cures
from tokmend.rules import ANY_FORMAT, Bundle, FixLevel, Needs, Problem, Severity, counted, rule
from tokmend.rules.loaders._causes import problem_of
from tokmend.tokenizer.formats import main_format, pipeline


@rule(
    Severity.WARNING,
    fix=FixLevel.RECOMMENDED,
    needs=Needs.LOADERS,
    fallback=True,
    formats=ANY_FORMAT,
)
def runtime_disagreement(bundle: Bundle, results: Sequence[LoaderResult]) -> Iterator[Problem]:
    """A real loader gives other ids than tokenizer.json, and no other rule explains why.

    ## What it finds
    A probe text that a real loader encodes differently, shortened to what matters. Without a
    tokenizer.json, loaders are compared with the oldest transformers among them. The place comes
    from a [search](loaders.md#causes-without-a-rule). Where another rule knows the cause, its
    finding lists the loader instead.

    It is a note when the libraries would differ so on any repo: on control characters and recent
    code points or, for slow tokenizers and sentencepiece, on decomposed accents and on spaces at
    the ends of a text or beside an added token.

    ## Who is hurt
    Everyone who serves the model with another loader than it was trained with. Nothing fails;
    the model just reads ids that it did not learn.

    ## Example
    A class of transformers 5 that drops the space at the end of a text, which the file keeps.

    ## Fix
    Unsafe: the change of a config file that the search found. There is none where it would lead
    away from the reference.
    """
    apart = [result for result in results if result.disagreement]
    # A difference that any repo would show is left out beside one of the repo's own.
    if own := [result for result in apart if result.departures]:
        wanted = reference(bundle).runtime
        for cure in find_cures(bundle, own):
            problem = _problem(bundle, cure)
            if wanted and wanted.spec in problem.runtimes and not cure.follows_loader:
                # The cure would lead away from the ids that the model knows.
                advice = f"Make {main_format(bundle).file} give what {wanted.spec} gives."
                problem = replace(problem, fix=None, advice=advice)
            yield problem
    elif apart:
        problem = _problem(bundle, Cure(apart, []))
        message = f"{problem.message}, in a way that lies with the libraries and not with this repo"
        yield replace(problem, message=message, severity=Severity.NOTE)
    else:
        pipeline(bundle)  # If it does not load, there was nothing to compare with: this raises.


def _problem(bundle: Bundle, cure: Cure) -> Problem:
    specs, alone = listed([result.spec for result in cure.results]), len(cure.results) == 1
    found = [result.disagreement for result in cure.results if result.disagreement]
    worst = max(found, key=lambda apart: apart.count)
    baseline = cure.results[0].baseline or main_format(bundle).file
    return problem_of(
        bundle,
        cure,
        f"{specs} {'gives' if alone else 'give'} other ids than {baseline} for "
        f"{'' if alone else 'up to '}{worst.count:,} of {counted(worst.probed, 'probe text')}",
        effect=f"{specs} {'agrees' if alone else 'agree'} with {baseline}",
        advice="Serve the model with the loader that it was trained with; "
        "`tokmend encode` compares them on any text.",
    )
