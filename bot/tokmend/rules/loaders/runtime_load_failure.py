from collections.abc import Iterator, Sequence

from tokmend.core.text import listed, shorten
from tokmend.loaders.results import LoaderResult
from tokmend.rules import Bundle, Needs, Problem, Severity, rule
from tokmend.rules.loaders._problems import evidence_of, place


@rule(Severity.WARNING, needs=Needs.LOADERS)
def runtime_load_failure(bundle: Bundle, results: Sequence[LoaderResult]) -> Iterator[Problem]:
    """A real loader fails on the files, and no other rule explains why.

    ## What it finds
    An error, a panic or a crash in one of the loaders given with `--runtime`; without any, the
    rule does nothing. Where another rule knows the cause, its finding lists the loader instead.
    A loader that does not apply, such as one that would need the repo's own code, has not failed.

    ## Who is hurt
    Everyone who uses the loaders that the finding lists.

    ## Example
    A config.json that transformers 5 finds invalid, which stops `AutoTokenizer` too.

    ## Fix
    None. The finding quotes each loader's error.
    """
    if not (failed := [each for each in results if each.failure]):
        return
    specs = [each.spec for each in failed]
    action = "use" if any(each.loaded for each in failed) else "load"
    yield Problem(
        place(bundle),
        (),
        f"{listed(specs)} cannot {action} the tokenizer: {shorten(str(failed[0].failure), 200)}",
        runtimes=specs,
        count=len(failed),
        evidence=[evidence_of(each) for each in failed],
        advice="Correct what the error names, or state in the model card which loaders work.",
    )
