"""Repair a folder, a file or a copy of a Hub repo."""

import asyncio
from collections.abc import Iterable
from os import fspath
from pathlib import Path

from msgspec import Struct

from tokmend.api.checking import resolve_plan
from tokmend.changes.job import RepairRequest, repair
from tokmend.core.findings import Finding, Status
from tokmend.core.options import LintOptions
from tokmend.core.patches import AppliedFix, Patch, RefusedFix
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.hub.weights import attach_embeddings
from tokmend.targets.embedding_rows import row_chooser
from tokmend.targets.saving import original_files, require_destination, save
from tokmend.targets.session import Session, StrPath, open_session, run_to_end, settings_for


class FixResult(Struct, frozen=True, kw_only=True):
    target: str
    status: Status
    # Why the status is not `checked`.
    reason: str | None = None
    applied: tuple[AppliedFix, ...] = ()
    refused: tuple[RefusedFix, ...] = ()
    # What `check` reports on the repaired files.
    remaining: tuple[Finding, ...] = ()
    # The content of each changed file, before (None if it is new) and after, by relative path.
    files: dict[str, tuple[bytes | None, bytes]] = {}
    written: tuple[str, ...] = ()


def fix(
    target: StrPath,
    *,
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    unsafe: bool = False,
    output: StrPath | None = None,
    dry_run: bool = False,
    runtimes: Iterable[str] = (),
    corpus: StrPath | None = None,
    weights: bool = False,
    config: StrPath | None = None,
) -> FixResult:
    """Apply the fixes that pass verification: in place, or to a copy in `output`.

    Only safe fixes are applied unless `unsafe` is set. With `dry_run`, nothing is written.
    """
    settings = settings_for(target, config)
    plan = resolve_plan(settings, select, ignore, runtimes, corpus, weights)
    typed, destination = fspath(target), None if output is None else Path(output)

    async def run() -> FixResult:
        async with open_session(settings) as session:
            snapshot = await session.snapshot(target)
            if not snapshot.folders:
                return FixResult(target=typed, status=Status.NO_TOKENIZER)
            if not dry_run:
                require_destination(snapshot, destination)
            options = plan.options_for(snapshot.repo or typed)
            patch = await _repair(session, snapshot, options, unsafe)
        return FixResult(
            target=typed,
            status=Status.CHECKED,
            applied=patch.applied,
            refused=patch.refused,
            remaining=tuple(f for f in patch.remaining if snapshot.only_file in (None, f.file)),
            files=before_and_after(snapshot, patch),
            written=() if dry_run else save(snapshot, patch.files, destination),
        )

    try:
        return run_to_end(run())
    except NotCheckedError as error:
        return FixResult(target=typed, status=error.status, reason=str(error))


def before_and_after(snapshot: Snapshot, patch: Patch) -> dict[str, tuple[bytes | None, bytes]]:
    originals = original_files(snapshot)
    return {
        name: (originals[name].read_bytes() if name in originals else None, content)
        for name, content in sorted(patch.files.items())
    }


async def _repair(
    session: Session, snapshot: Snapshot, options: LintOptions, unsafe: bool
) -> Patch:
    snapshot = await attach_embeddings(
        snapshot, session.reader, row_chooser(session.workers, options)
    )
    request = RepairRequest(options=options, unsafe=unsafe, only_file=snapshot.only_file)
    jobs = [session.workers.submit(repair, folder, request) for folder in snapshot.folders]
    return sum(await asyncio.gather(*map(asyncio.wrap_future, jobs)), Patch())
