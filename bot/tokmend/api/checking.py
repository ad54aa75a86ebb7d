"""Lint folders, files and Hub repos."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from tokmend.core.arguments import StrPath
from tokmend.core.findings import TargetResult
from tokmend.lint.selection import LintPlan
from tokmend.settings import Settings, settings_for
from tokmend.targets.checking import check_targets
from tokmend.targets.local import may_hold_folders
from tokmend.targets.session import open_session


def check(
    target: StrPath,
    *,
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    runtimes: Iterable[str] | None = None,
    reference: str | None = None,
    corpus: StrPath | None = None,
    weights: bool = False,
    config: StrPath | None = None,
) -> TargetResult:
    """Lint the tokenizers of a folder, a file or a Hub repo.

    A target that cannot be read is a result with that status; only wrong use raises TokmendError.
    """
    lint = {"select": select, "ignore": ignore, "runtimes": runtimes, "corpus": corpus}
    planned = [(target, settings_for(target, config))]
    return check_all(planned, reference=reference, weights=weights, **lint)[0]


def check_all(targets: Sequence[tuple[StrPath, Settings]], **lint: Any) -> list[TargetResult]:
    """Check each target under its own settings, with one set of workers."""
    by_directory = {settings.directory: settings for _, settings in targets}
    lint["worth_installing"] = partial(may_hold_folders, [target for target, _ in targets])
    plans = {place: LintPlan.resolve(settings, **lint) for place, settings in by_directory.items()}
    planned = [(target, plans[settings.directory]) for target, settings in targets]
    with open_session(targets[0][1]) as session:
        return session.run(check_targets(session, planned))
