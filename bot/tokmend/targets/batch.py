"""Check many targets at once."""

import asyncio
from collections.abc import Iterable
from os import fspath

from tokmend.analysis.jobs import AnalysisRequest
from tokmend.core.arguments import StrPath
from tokmend.core.findings import TargetResult
from tokmend.core.paths import results_dir
from tokmend.core.snapshots import NotCheckedError
from tokmend.lint.selection import LintPlan
from tokmend.targets.against import check_against
from tokmend.targets.checking import check_snapshot
from tokmend.targets.session import Session
from tokmend.targets.versions import Against

_TARGETS_AT_ONCE = 8


async def check_targets(
    session: Session, targets: Iterable[tuple[StrPath, LintPlan]], against: Against | None = None
) -> list[TargetResult]:
    """Return a result for each target, in order. With `against`, each is a ChangeResult."""
    turn = asyncio.Semaphore(_TARGETS_AT_ONCE)

    async def check(target: StrPath, plan: LintPlan) -> TargetResult:
        typed = fspath(target)
        async with turn:
            try:
                needed = against.fetch_options(plan.options) if against else plan.options
                snapshot = await session.fetch(target, needed)
            except NotCheckedError as error:
                return TargetResult(target=typed, status=error.status, reason=str(error))
            options = plan.options_for(snapshot.repo or typed)
            request = AnalysisRequest(options=options, locate=True, memo_dir=str(results_dir()))
            if against:
                return await check_against(session, target, snapshot, request, against)
            return (await check_snapshot(session, typed, snapshot, request, keep_whole=True))[0]

    return await asyncio.gather(*(check(target, plan) for target, plan in targets))
