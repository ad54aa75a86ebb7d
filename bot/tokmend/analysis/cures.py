"""Try problems' fixes on a copy, to see which of them remove what a loader shows."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress

from tokmend.changes.verify import refusing
from tokmend.core.errors import RefusedError
from tokmend.core.folders import blob_id
from tokmend.core.loaders import Runtime
from tokmend.jsonedit.edits import Edit
from tokmend.lint.results import Key, RecordedProblem
from tokmend.lint.runner import Runner
from tokmend.loaders.answers import LoaderError, NotApplicableError
from tokmend.loaders.disagreement import Comparison
from tokmend.loaders.observing import open_loader
from tokmend.loaders.results import LoaderResult, open_baseline, result_of
from tokmend.processes.guard import renew_allowance
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.patching import apply_edits
from tokmend.tokenizer.probes import named_tokens


def try_cures(
    runner: Runner, loader: Runtime, problems: Sequence[RecordedProblem]
) -> dict[Key, bool]:
    """Tell, for each problem whose fix can be tried, whether it helps to cure the loader."""
    if not (problems := [problem for problem in problems if problem.offer]):
        return {}
    key = f"cures {loader.spec} {blob_id(ascii(problems).encode())}"
    tried = runner.memo.get(key, list[tuple[Key, bool]], lambda: _try(runner, loader, problems))
    return dict(tried)


def _try(
    runner: Runner, loader: Runtime, problems: Sequence[RecordedProblem]
) -> list[tuple[Key, bool]]:
    bundle, cures = runner.bundle, dict[Key, list[Edit]]()
    for problem in problems:
        with suppress(RefusedError), refusing(f"cure:{problem.rule}"):
            cures[problem.key] = runner.fix_of(problem).list_edits()

    def copy_with(keys: Sequence[Key]) -> Bundle | None:
        with suppress(RefusedError, UnreadableError):
            return apply_edits(bundle, [edit for key in keys for edit in cures[key]])
        return None

    # One defect can hide another, so each cure is tried on top of those that have helped.
    helped: list[Key] = []
    shown = result_of(bundle, loader)
    while (waiting := [key for key in cures if key not in helped]) and _is_hurt(shown):
        groups = [[key] for key in waiting] + ([waiting] if len(waiting) > 1 else [])
        for group in groups:
            if (copy := copy_with([*helped, *group])) and _no_longer_shows(copy, loader, shown):
                helped += group
                break
        else:
            break
        if len(helped) < len(cures):
            shown = result_of(copy, loader)
    return [(key, key in helped) for key in cures]


def _is_hurt(shown: LoaderResult) -> bool:
    return bool(shown.failure or shown.disagreement)


def _no_longer_shows(copy: Bundle, loader: Runtime, shown: LoaderResult) -> bool:
    renew_allowance()
    if not shown.disagreement:
        return result_of(copy, loader).failure != shown.failure
    with suppress(LoaderError, NotApplicableError, UnreadableError), ExitStack() as stack:
        baseline, against = open_baseline(copy, stack)
        if baseline:
            opened = stack.enter_context(open_loader(copy, loader))
            comparison = Comparison(opened, baseline, (loader, against), named_tokens(copy))
            return comparison.agree_on(shown.disagreement.evidence.text)
    return False
