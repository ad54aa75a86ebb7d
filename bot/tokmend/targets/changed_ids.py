"""Run `ids-changed` on one tokenizer before and after a change."""

import asyncio
import filecmp
from contextlib import suppress

from msgspec.structs import replace

from tokmend.analysis.jobs import AnalysisRequest
from tokmend.core.changes import IDS_CHANGED
from tokmend.core.findings import Skipped, Status, TargetResult
from tokmend.core.folders import TOKENIZER, Earlier, FileRef, Folder
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.targets.checking import check_snapshot
from tokmend.targets.same_weights import are_same_weights, weight_files
from tokmend.targets.session import Session
from tokmend.targets.versions import Pair
from tokmend.tokenizer.layout import decides_input


def is_wanted(options: LintOptions) -> bool:
    return IDS_CHANGED in (options.select or [IDS_CHANGED]) and IDS_CHANGED not in options.ignore


def with_earlier(pair: Pair) -> Folder | None:
    """Return the new tokenizer with the old one attached, unless their files are the same."""
    old, new = pair.old, pair.new
    if old is None or (new and not any(map(decides_input, changed_files(old, new)))):
        return None
    # A model file holds its weights too, so no change leaves them the same file.
    if any(side.container for side in (old, new) if side):
        return None
    new = new or Folder(prefix=old.prefix, files={}, repo=old.repo)
    if bool(old.alias) != bool(new.alias):
        if not (TOKENIZER in old.files and TOKENIZER in new.files):
            return None
        # Beside a lone tokenizer.json, the other side's configs play no part.
        old, new = (
            Folder(files={TOKENIZER: side.files[TOKENIZER]}, alias=side.path_of(TOKENIZER))
            for side in (old, new)
        )
    # Both are held against today's base, so that a return to its ids counts as a cure.
    return replace(new, earlier=Earlier(name=pair.name, folder=replace(old, base=new.base)))


async def check_ids(
    session: Session, folder: Folder, snapshot: Snapshot, request: AnalysisRequest
) -> TargetResult:
    """Run the rule alone on a result of `with_earlier`, as if the weights were the same."""
    request = replace(request, options=replace(request.options, select=(IDS_CHANGED,)))
    alone = Snapshot(folders=(folder,), only_file=snapshot.only_file)
    return (await check_snapshot(session, "", alone, replace(request, identify=False)))[0]


async def changed_ids(
    session: Session, pair: Pair, after: Snapshot, request: AnalysisRequest, *, retrained: bool
) -> TargetResult:
    """Report `ids-changed` for a pair. Weights are slow to compare, so they are asked last."""
    nothing = TargetResult(target="", status=Status.CHECKED)
    if not is_wanted(request.options) or not (folder := with_earlier(pair)):
        return nothing
    result = await check_ids(session, folder, after, request)
    try:
        if (result.findings or result.skipped) and await _weights_differ(
            session, pair, after, retrained
        ):
            return nothing
    except NotCheckedError as error:
        reason = f"ids moved, but the weights cannot be compared: {error}"
        skipped = (Skipped(IDS_CHANGED, folder.prefix, reason),)
        return replace(nothing, status=Status.ERROR, reason=reason, skipped=skipped)
    return result


async def _weights_differ(session: Session, pair: Pair, after: Snapshot, retrained: bool) -> bool:
    assert pair.old
    if pair.source.root is None and pair.source.repo is None:
        return False  # The base is a folder of the target itself.
    before = await weight_files(session, pair.source, pair.old.prefix)
    now = await weight_files(session, after, (pair.new or pair.old).prefix)
    if pair.new is None and not any("/" not in path for path in now):
        return True  # A folder that goes with its weights leaves no model behind.
    if before and not now and after.root is not None:
        # A tokenizer that is saved alone is meant for the weights that are already there.
        return retrained
    return not await asyncio.to_thread(are_same_weights, before, now)


def changed_files(old: Folder, new: Folder) -> set[str]:
    """Name the files that were added, removed or edited."""
    shared = old.files.keys() & new.files.keys()
    edited = {name for name in shared if not _same_file(old.files[name], new.files[name])}
    return edited | (old.files.keys() ^ new.files.keys())


def _same_file(old: FileRef, new: FileRef) -> bool:
    if old.content_id and new.content_id:
        return old.content_id == new.content_id
    with suppress(OSError):
        return filecmp.cmp(old.path, new.path, shallow=False)
    return False
