"""Lint the tokenizers of targets."""

import asyncio

from tokmend.analysis.jobs import Analysis, AnalysisRequest, analyse
from tokmend.core.findings import Finding, Status, TargetResult, TokenizerIdentity
from tokmend.core.folders import Folder, in_unread_format
from tokmend.core.options import loaders_not_run
from tokmend.core.paths import results_dir
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.lint.saved import SavedResult, content_name
from tokmend.targets.session import Session


async def check_snapshot(
    session: Session,
    target: str,
    snapshot: Snapshot,
    request: AnalysisRequest,
    *,
    keep_whole: bool = False,
) -> tuple[TargetResult, tuple[TokenizerIdentity, ...]]:
    """Lint each folder. One that cannot be checked decides the status; other findings are kept.

    With `keep_whole`, a folder that was checked just so before needs neither worker nor loader.
    """
    status, reason = Status.CHECKED if snapshot.folders else Status.NO_TOKENIZER, None
    if snapshot.foreign and not snapshot.folders:
        status, reason = Status.ERROR, in_unread_format(snapshot.foreign)
    read = [] if snapshot.only_file in snapshot.model_files else snapshot.folders
    if status.is_verdict and (absent := loaders_not_run(request.options, read)):
        status, reason = Status.ERROR, absent
    if snapshot.unread:
        status, reason = snapshot.unread[0]
    findings: list[Finding] = []
    skipped = list(snapshot.skipped)
    identities = []
    jobs = [
        asyncio.create_task(_analysis(session, folder, request, keep_whole))
        for folder in snapshot.folders
    ]
    await asyncio.gather(*jobs, return_exceptions=True)
    for folder, job in zip(snapshot.folders, jobs, strict=True):
        where = f"{folder.prefix}: " if folder.prefix else ""
        try:
            analysis = job.result()
        except NotCheckedError as error:
            status, reason = error.status, f"{where}{error}"
            continue
        if analysis.failure:
            status, reason = Status.ERROR, f"{where}{analysis.failure}"
        findings += (
            finding for finding in analysis.findings if snapshot.only_file in (None, finding.file)
        )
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


async def _analysis(
    session: Session, folder: Folder, request: AnalysisRequest, keep_whole: bool
) -> Analysis:
    name = content_name(folder, request.options) if keep_whole else None
    saved = SavedResult(results_dir(), name) if name else None
    known: Analysis | None = saved.read(Analysis) if saved else None
    if known:
        return known
    analysis = await asyncio.wrap_future(session.workers.submit(analyse, folder, request))
    # A file may have been saved while the worker read it.
    if saved and not analysis.failure and name == content_name(folder, request.options):
        saved.write(analysis)
    return analysis
