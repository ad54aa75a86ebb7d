"""Say what a target introduces and cures, against another version of it."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import fspath
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import asdict, replace

from tokmend.analysis.jobs import AnalysisRequest
from tokmend.core.arguments import StrPath
from tokmend.core.changes import ChangeResult, commit_name, split_findings
from tokmend.core.findings import Finding, Severity, Status, TargetResult, reaches
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.targets.changed_ids import changed_files, changed_ids, with_earlier
from tokmend.targets.checking import check_snapshot
from tokmend.targets.session import Session
from tokmend.targets.versions import Against, Pair, as_committed, pair_folders, pair_with


async def check_change(
    session: Session, target: str, before: Snapshot, after: Snapshot, request: AnalysisRequest
) -> ChangeResult:
    """Compare two commits of one repo. If either cannot be checked, the status is no verdict."""
    name = commit_name(before.revision)
    try:
        pairs = pair_folders(before, after, name)
    except NotCheckedError as error:
        return await _not_compared(session, target, after, request, name, error)
    return await _compare(session, target, pairs, after, request, name, retrained=False)


async def check_against(
    session: Session, target: StrPath, after: Snapshot, request: AnalysisRequest, against: Against
) -> ChangeResult:
    """Compare a fetched target with the version that the user named."""
    typed, name = fspath(target), fspath(against.other)
    retrained = against.retrained or against.is_base
    try:
        after = await asyncio.to_thread(as_committed, target, after, against)
        with TemporaryDirectory(prefix="tokmend-") as scratch:
            pairs = await pair_with(session, target, after, against, request.options, Path(scratch))
            return await _compare(session, typed, pairs, after, request, name, retrained=retrained)
    except NotCheckedError as error:
        return await _not_compared(session, typed, after, request, name, error)


@contextmanager
def with_earlier_files(
    session: Session,
    target: StrPath,
    after: Snapshot,
    against: Against | None,
    options: LintOptions,
) -> Iterator[Snapshot]:
    """Attach the other version wherever `ids-changed` fires, so that a repair can restore it."""
    if against is None:
        yield after
        return
    folders = {folder.prefix: folder for folder in after.folders}
    request = AnalysisRequest(options=options)
    with TemporaryDirectory(prefix="tokmend-") as scratch:
        for pair in session.run(pair_with(session, target, after, against, options, Path(scratch))):
            result = session.run(
                changed_ids(session, pair, after, request, retrained=against.is_base)
            )
            if not result.status.is_verdict:
                raise NotCheckedError(result.status, result.reason or "")
            if result.findings and (folder := with_earlier(pair)):
                folders[folder.prefix] = folder
        yield replace(after, folders=tuple(folders.values()))


async def _not_compared(
    session: Session,
    target: str,
    after: Snapshot,
    request: AnalysisRequest,
    name: str,
    error: NotCheckedError,
) -> ChangeResult:
    """Keep all the target's findings, since none is known to be inherited."""
    result, _ = await check_snapshot(session, target, after, request, keep_whole=True)
    status = Status.ERROR if error.status.is_verdict else error.status
    failed = replace(result, status=status, reason=f"cannot compare with {name}: {error}")
    return ChangeResult(**asdict(failed), against=name)


async def _compare(
    session: Session,
    target: str,
    pairs: Sequence[Pair],
    after: Snapshot,
    request: AnalysisRequest,
    name: str,
    *,
    retrained: bool,
) -> ChangeResult:
    whole, _ = await check_snapshot(session, target, after, request, keep_whole=True)
    parts = await asyncio.gather(
        *(_compare_pair(session, pair, after, request, retrained) for pair in pairs)
    )
    inherited = [finding for part in parts for finding in part.inherited]
    moved = [finding for part in parts for finding in part.findings]
    own = [finding for finding in whole.findings if finding not in inherited]
    failed = next((part for part in (whole, *parts) if not part.status.is_verdict), whole)
    return ChangeResult(
        target=target,
        status=Status.CHECKED if moved and failed.status.is_verdict else failed.status,
        reason=failed.reason,
        findings=(*moved, *own),
        skipped=(*whole.skipped, *(skip for part in parts for skip in part.skipped)),
        revision=whole.revision,
        against=name,
        cured=tuple(finding for part in parts for finding in part.cured),
        inherited=tuple(inherited),
    )


async def _compare_pair(
    session: Session, pair: Pair, after: Snapshot, request: AnalysisRequest, retrained: bool
) -> ChangeResult:
    """Return one tokenizer's `ids-changed`, with the findings that it inherits and cures."""
    moved = await changed_ids(session, pair, after, request, retrained=retrained)
    result = ChangeResult(**asdict(moved), against=pair.name)
    if not (pair.old and pair.new):
        return result
    old = pair.old
    if old.base and pair.new.base and old.base.name == pair.new.base.name:
        old = replace(old, base=pair.new.base)
    was = await _check_folder(session, old, pair.source, request)
    if not was.status.is_verdict:
        return replace(result, status=was.status, reason=f"in {pair.name}: {was.reason}")
    now = await _check_folder(session, pair.new, after, request)
    introduced, inherited, cured = split_findings(was.findings, now.findings)
    unchecked = {skip.rule for skip in now.skipped}
    if after.root is not None:
        # On disk a pointer means that the file was not fetched, so nothing was checked in it.
        inherited, cured = _without_pointers(inherited), _without_pointers(cured)
    cured = [finding for finding in cured if finding.rule not in unchecked]
    if reaches(cured, Severity.ERROR):
        inherited += _uncovered(introduced, was, old, pair.new)
    return replace(result, inherited=tuple(inherited), cured=tuple(cured))


def _uncovered(
    findings: list[Finding], was: TargetResult, old: Folder, new: Folder
) -> list[Finding]:
    """Pick the findings that a broken file hid, so that its repair is not blamed for them.

    An error inside an edited file may as well be new, so it is not among them.
    """
    hidden = {skip.rule for skip in was.skipped}
    edited = {new.path_of(name) for name in changed_files(old, new)}
    return [
        finding
        for finding in findings
        if finding.rule in hidden
        and not (finding.severity is Severity.ERROR and finding.file in edited)
    ]


async def _check_folder(
    session: Session, folder: Folder, snapshot: Snapshot, request: AnalysisRequest
) -> TargetResult:
    alone = Snapshot(folders=(folder,), only_file=snapshot.only_file)
    return (await check_snapshot(session, "", alone, request, keep_whole=True))[0]


def _without_pointers(findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.rule != "lfs-pointer"]
