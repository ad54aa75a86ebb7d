"""Repair a folder, a file or a copy of a Hub repo."""

from collections.abc import Iterable
from os import fspath
from pathlib import Path

from msgspec import Struct

from tokmend.changes.job import RepairRequest, repair
from tokmend.core.arguments import StrPath
from tokmend.core.findings import Finding, Status
from tokmend.core.patches import AppliedFix, Patch, RefusedFix
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.lint.selection import LintPlan
from tokmend.settings import settings_for
from tokmend.targets.saving import original_files, require_destination, save
from tokmend.targets.session import open_session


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
    runtimes: Iterable[str] | None = None,
    reference: str | None = None,
    corpus: StrPath | None = None,
    weights: bool = False,
    config: StrPath | None = None,
) -> FixResult:
    """Apply the fixes that pass verification: in place, or to a copy in `output`.

    Only safe fixes are applied unless `unsafe` is set. With `dry_run`, nothing is written.
    """
    settings = settings_for(target, config)
    plan = LintPlan.resolve(
        settings,
        select=select,
        ignore=ignore,
        runtimes=runtimes,
        reference=reference,
        corpus=corpus,
        weights=weights,
    )
    typed, destination = fspath(target), None if output is None else Path(output)

    try:
        with open_session(settings) as session:
            snapshot = session.read(target, plan.options)
            if not snapshot.folders:
                return FixResult(target=typed, status=Status.NO_TOKENIZER)
            if not dry_run:
                require_destination(snapshot, destination)
            options = plan.options_for(snapshot.repo or typed)
            request = RepairRequest(options=options, unsafe=unsafe, only_file=snapshot.only_file)
            patch = sum(session.map(repair, snapshot.folders, request), Patch())
    except NotCheckedError as error:
        return FixResult(target=typed, status=error.status, reason=str(error))
    return FixResult(
        target=typed,
        status=Status.CHECKED,
        applied=patch.applied,
        refused=patch.refused,
        remaining=tuple(f for f in patch.remaining if snapshot.only_file in (None, f.file)),
        files=before_and_after(snapshot, patch),
        written=() if dry_run else save(snapshot, patch.files, destination),
    )


def before_and_after(snapshot: Snapshot, patch: Patch) -> dict[str, tuple[bytes | None, bytes]]:
    originals = original_files(snapshot)
    return {
        name: (originals[name].read_bytes() if name in originals else None, content)
        for name, content in sorted(patch.files.items())
    }
