"""Analyse a snapshot's tokenizers in the workers."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING

from tokmend.core.findings import Finding, Skipped, Status, TargetResult, TokenizerIdentity
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.hub.weights import attach_embeddings
from tokmend.lint.job import AnalysisRequest, analyse
from tokmend.targets.embedding_rows import row_chooser
from tokmend.workers.pool import Workers

if TYPE_CHECKING:
    from tokmend.hub.reader import HubReader


async def check_snapshot(
    target: str,
    snapshot: Snapshot,
    options: LintOptions,
    workers: Workers,
    *,
    reader: "HubReader | None" = None,
    locate: bool = False,
    memo_dir: Path | None = None,
    identify: bool = False,
) -> tuple[TargetResult, tuple[TokenizerIdentity, ...]]:
    """A folder that cannot be checked decides the status; the others' findings are kept."""
    request = AnalysisRequest(
        options=options,
        locate=locate,
        identify=identify,
        memo_dir=str(memo_dir) if memo_dir else None,
    )
    status, reason = Status.CHECKED if snapshot.folders else Status.NO_TOKENIZER, None
    if snapshot.unread:
        status, reason = snapshot.unread[0]
    try:
        snapshot = await attach_embeddings(snapshot, reader, row_chooser(workers, options))
    except NotCheckedError as error:
        status, reason = error.status, str(error)
    findings: list[Finding] = []
    skipped: list[Skipped] = []
    identities = []
    jobs = [asyncio.wrap_future(workers.submit(analyse, f, request)) for f in snapshot.folders]
    analyses = await asyncio.gather(*jobs, return_exceptions=True)
    for folder, analysis in zip(snapshot.folders, analyses, strict=True):
        where = f"{folder.prefix}: " if folder.prefix else ""
        if isinstance(analysis, NotCheckedError):
            status, reason = analysis.status, f"{where}{analysis}"
            continue
        if isinstance(analysis, BaseException):
            raise analysis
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
