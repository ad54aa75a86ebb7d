"""Lint the tokenizers of targets."""

import asyncio
from collections.abc import Iterable
from os import fspath

from tokmend.changes.job import analyse_and_confirm
from tokmend.core.arguments import StrPath
from tokmend.core.findings import Finding, Status, TargetResult, TokenizerIdentity
from tokmend.core.folders import in_unread_format
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.lint.job import AnalysisRequest
from tokmend.lint.selection import LintPlan
from tokmend.targets.session import Session

_TARGETS_AT_ONCE = 8


async def check_targets(
    session: Session, targets: Iterable[tuple[StrPath, LintPlan]]
) -> list[TargetResult]:
    turn = asyncio.Semaphore(_TARGETS_AT_ONCE)

    async def check(target: StrPath, plan: LintPlan) -> TargetResult:
        typed = fspath(target)
        async with turn:
            try:
                snapshot = await session.fetch(target, plan.options)
            except NotCheckedError as error:
                return TargetResult(target=typed, status=error.status, reason=str(error))
            request = AnalysisRequest(options=plan.options_for(snapshot.repo or typed), locate=True)
            return (await check_snapshot(session, typed, snapshot, request))[0]

    return await asyncio.gather(*(check(target, plan) for target, plan in targets))


async def check_snapshot(
    session: Session, target: str, snapshot: Snapshot, request: AnalysisRequest
) -> tuple[TargetResult, tuple[TokenizerIdentity, ...]]:
    """Lint each folder. One that cannot be checked decides the status; other findings are kept."""
    status, reason = Status.CHECKED if snapshot.folders else Status.NO_TOKENIZER, None
    if snapshot.foreign and not snapshot.folders:
        status, reason = Status.ERROR, in_unread_format(snapshot.foreign)
    if snapshot.unread:
        status, reason = snapshot.unread[0]
    findings: list[Finding] = []
    skipped = list(snapshot.skipped)
    identities = []
    jobs = await session.attempt(analyse_and_confirm, snapshot.folders, request)
    for folder, job in zip(snapshot.folders, jobs, strict=True):
        where = f"{folder.prefix}: " if folder.prefix else ""
        try:
            analysis = job.result()
        except NotCheckedError as error:
            status, reason = error.status, f"{where}{error}"
            continue
        if analysis.failure:
            status, reason = Status.ERROR, f"{where}{analysis.failure}"
        findings += (each for each in analysis.findings if snapshot.only_file in (None, each.file))
        skipped += analysis.skipped
        if analysis.identity:
            identities.append(analysis.identity)
    result = TargetResult(
        target=target,
        status=status,
        findings=tuple(findings),
        reason=reason,
        skipped=tuple(skipped),
        revision=snapshot.revision,
    )
    return result, tuple(identities)
