"""Compare two tokenizers, or two revisions of one."""

import asyncio
from collections.abc import Iterable
from os import fspath

from tokmend.api.checking import resolve_plan
from tokmend.compare.differences import DiffRequest, DiffResult, TokenizerDiff, compare
from tokmend.core.findings import Status
from tokmend.core.folders import TOKENIZER, Folder
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.targets.session import Session, StrPath, open_session, run_to_end, settings_for

Pair = tuple[Folder | None, Folder | None]


def diff(
    before: StrPath,
    after: StrPath,
    *,
    runtimes: Iterable[str] = (),
    corpus: StrPath | None = None,
    config: StrPath | None = None,
) -> DiffResult:
    """Compare the tokens, pipelines and encodings of two folders, files or Hub revisions.

    A target that cannot be read is a result with that status; only wrong use raises TokmendError.
    """
    settings = settings_for(after, config)
    options = resolve_plan(settings, runtimes=runtimes, corpus=corpus).options
    targets = fspath(before), fspath(after)

    async def run() -> list[TokenizerDiff]:
        async with open_session(settings) as session:
            jobs = []
            for old, new in _pairs(await _read(session, before), await _read(session, after)):
                request = DiffRequest(before=old, after=new, targets=targets, options=options)
                larger = max(filter(None, (old, new)), key=Folder.size)
                jobs.append(session.workers.submit(compare, larger, request))
            return await asyncio.gather(*map(asyncio.wrap_future, jobs))

    try:
        found = tuple(run_to_end(run()))
    except NotCheckedError as error:
        return DiffResult(*targets, error.status, reason=str(error))
    same = all(each.same for each in found)
    return DiffResult(*targets, Status.CHECKED, same=same, tokenizers=found)


async def _read(session: Session, target: StrPath) -> Snapshot:
    try:
        snapshot = await session.snapshot(target)
        if not snapshot.folders:
            raise NotCheckedError(Status.NO_TOKENIZER, "there is no tokenizer")
    except NotCheckedError as error:
        raise NotCheckedError(error.status, f"{fspath(target)}: {error}") from None
    return snapshot


def _pairs(before: Snapshot, after: Snapshot) -> list[Pair]:
    """Tokenizers are matched by their folder; a target's only one is matched wherever it lies."""
    old, new = before.folders, after.folders
    if any(each.only_file == TOKENIZER or each.folders[0].alias for each in (before, after)):
        return [(_alone(old[0]), _alone(new[0]))]
    if len(old) == len(new) == 1:
        return [(old[0], new[0])]
    olds, news = ({folder.prefix: folder for folder in side} for side in (old, new))
    return [(olds.get(prefix), news.get(prefix)) for prefix in sorted({*olds, *news})]


def _alone(folder: Folder) -> Folder:
    """When one side is a tokenizer.json, the files beside either side's play no part."""
    if TOKENIZER not in folder.files:
        return folder
    return Folder(files={TOKENIZER: folder.files[TOKENIZER]}, alias=TOKENIZER)
