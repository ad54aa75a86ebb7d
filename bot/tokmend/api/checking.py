"""Lint folders, files and Hub repos."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from os import fspath
from pathlib import Path

from tokmend.core.findings import TargetResult
from tokmend.core.snapshots import NotCheckedError
from tokmend.lint.selection import LintPlan
from tokmend.settings import Settings
from tokmend.targets.checking import check_snapshot
from tokmend.targets.session import Session, StrPath, open_session, run_to_end, settings_for

_TARGETS_AT_ONCE = 8


def check(
    target: StrPath,
    *,
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    runtimes: Iterable[str] = (),
    corpus: StrPath | None = None,
    weights: bool = False,
    config: StrPath | None = None,
) -> TargetResult:
    """Lint the tokenizers of a folder, a file or a Hub repo.

    A target that cannot be read is a result with that status; only wrong use raises TokmendError.
    """

    def plan(settings: Settings) -> LintPlan:
        return resolve_plan(settings, select, ignore, runtimes, corpus, weights)

    return check_all([(target, settings_for(target, config))], plan)[0]


def resolve_plan(
    settings: Settings,
    select: Iterable[str] | None = (),
    ignore: Iterable[str] | None = (),
    runtimes: Iterable[str] | None = (),
    corpus: StrPath | None = None,
    weights: bool = False,
) -> LintPlan:
    """From the arguments of the public functions, where a lone name may stand for a list."""
    return LintPlan.resolve(
        settings,
        select=as_list(select),
        ignore=as_list(ignore),
        runtimes=as_list(runtimes),
        corpus=None if corpus is None else Path(corpus),
        weights=weights,
    )


def as_list(names: Iterable[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or ())


def check_all(
    targets: Sequence[tuple[StrPath, Settings]], plan_for: Callable[[Settings], LintPlan]
) -> list[TargetResult]:
    """Check each target under its own settings, with one set of workers."""
    by_directory = {settings.directory: settings for _, settings in targets}
    plans = {directory: plan_for(settings) for directory, settings in by_directory.items()}

    async def run() -> list[TargetResult]:
        turn = asyncio.Semaphore(_TARGETS_AT_ONCE)

        async def in_turn(target: StrPath, plan: LintPlan) -> TargetResult:
            async with turn:
                return await _check_one(session, target, plan)

        async with open_session(targets[0][1]) as session:
            checks = (in_turn(target, plans[settings.directory]) for target, settings in targets)
            return await asyncio.gather(*checks)

    return run_to_end(run())


async def _check_one(session: Session, target: StrPath, plan: LintPlan) -> TargetResult:
    typed = fspath(target)
    try:
        snapshot = await session.snapshot(target, in_part=True)
    except NotCheckedError as error:
        return TargetResult(target=typed, status=error.status, reason=str(error))
    options = plan.options_for(snapshot.repo or typed)
    result, _ = await check_snapshot(
        typed, snapshot, options, session.workers, reader=session.reader, locate=True
    )
    return result
