"""Lint folders, files and Hub repos."""

from collections.abc import Iterable, Sequence
from functools import partial
from os import fspath
from typing import Any

from msgspec.structs import replace

from tokmend.core.arguments import StrPath
from tokmend.core.changes import ChangeResult
from tokmend.core.findings import Status, TargetResult
from tokmend.lint.selection import LintPlan
from tokmend.settings import Settings, settings_for
from tokmend.targets.batch import check_targets
from tokmend.targets.live import Saved, Target, as_target, name_of
from tokmend.targets.local import may_hold_folders
from tokmend.targets.session import open_session
from tokmend.targets.versions import Against as Against
from tokmend.targets.versions import is_unrelated_commit


def check(
    target: Target,
    *,
    against: Target | None = None,
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    runtimes: Iterable[str] | None = None,
    reference: str | None = None,
    corpus: StrPath | None = None,
    weights: bool = False,
    config: StrPath | None = None,
) -> TargetResult:
    """Lint the tokenizers of a folder, a file or a Hub repo, or a live tokenizer object.

    With `against` (a target, `@REVISION` or `base`), the result is a ChangeResult, whose findings
    are only those that the target introduces.

    A target that cannot be read is a result with that status; only wrong use raises TokmendError.
    """
    lint = {"select": select, "ignore": ignore, "runtimes": runtimes, "corpus": corpus}
    target = as_target(target)
    planned = [(target, settings_for(target, config))]
    other = None if against is None else Against(as_target(against))
    if other and other.is_base and isinstance(target, Saved):
        target.name_base()
    (result,) = check_all(planned, other, reference=reference, weights=weights, **lint)
    return replace(result, target=name_of(target))


def check_all(
    targets: Sequence[tuple[StrPath, Settings]], against: Against | None = None, **lint: Any
) -> list[TargetResult]:
    """Check each target under its own settings, with one set of workers."""
    if against and all(is_unrelated_commit(target, against) for target, _ in targets):
        nothing = partial(ChangeResult, status=Status.CHECKED, against=fspath(against.other))
        return [nothing(target=fspath(target)) for target, _ in targets]
    by_directory = {settings.directory: settings for _, settings in targets}
    lint["worth_installing"] = partial(may_hold_folders, [target for target, _ in targets])
    plans = {place: LintPlan.resolve(settings, **lint) for place, settings in by_directory.items()}
    planned = [(target, plans[settings.directory]) for target, settings in targets]
    with open_session(targets[0][1]) as session:
        return session.run(check_targets(session, planned, against))
