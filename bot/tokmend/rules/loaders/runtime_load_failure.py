from collections.abc import Iterator, Sequence
from dataclasses import replace

from tokmend.core.text import shorten
from tokmend.loaders.results import LoaderResult
from tokmend.loaders.search import Cure, find_cures
from tokmend.rules import ANY_FORMAT, Bundle, FixLevel, Needs, Problem, Severity, listed, rule
from tokmend.rules.loaders._causes import problem_of
from tokmend.tokenizer.classes import architecture_needs_v5, supports_v4


@rule(Severity.WARNING, fix=FixLevel.SAFE, needs=Needs.LOADERS, fallback=True, formats=ANY_FORMAT)
def runtime_load_failure(bundle: Bundle, results: Sequence[LoaderResult]) -> Iterator[Problem]:
    """A real loader fails on the files, and no other rule explains why.

    ## What it finds
    An error, a panic or a crash in a real loader, while it loads or on ordinary text. The place
    comes from a [search](loaders.md#causes-without-a-rule), and the message quotes the loader.
    Where another rule knows the cause, its finding lists the loader instead.

    It is an error when the reference or every loader fails, and a note for transformers 4 on a
    model that needs 5. A loader that does not apply, such as one that would need the repo's own
    code, has not failed.

    ## Who is hurt
    Everyone who uses a loader that fails on the files.

    ## Example
    `"tokenizer_file": "tokenizer.json"`, which transformers 4 looks for in the current directory.

    ## Fix
    The change that the search found. It is safe if it writes a value in its proper type, or if a
    loader that works gives the same without the value. There is none that would remove a file, a
    pipeline step or a value of config.json.
    """
    failed = [result for result in results if result.failure]
    if unsupported := [result for result in failed if _is_unsupported(bundle, result)]:
        problem = _problem(bundle, Cure(unsupported, []))
        yield replace(problem, severity=Severity.NOTE, advice="The model needs transformers 5.")
    for cure in find_cures(bundle, [result for result in failed if result not in unsupported]):
        yield _problem(bundle, cure)


def _is_unsupported(bundle: Bundle, result: LoaderResult) -> bool:
    runtime = next(loader for loader in bundle.options.runtimes if loader.spec == result.spec)
    is_4 = runtime.library == "transformers" and runtime.version < (5,)
    return is_4 and (architecture_needs_v5(bundle) or not supports_v4(bundle))


def _problem(bundle: Bundle, cure: Cure) -> Problem:
    specs, error = listed([result.spec for result in cure.results]), str(cure.results[0].failure)
    action = "use" if any(result.loaded for result in cure.results) else "load"
    return problem_of(
        bundle,
        cure,
        f"{specs} cannot {action} the tokenizer: {shorten(error, 240)}",
        effect=f"{specs} can {action} the tokenizer",
        advice="Correct what the error names, or state in the model card which loaders work.",
    )
