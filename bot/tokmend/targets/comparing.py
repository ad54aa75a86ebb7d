"""Compare the tokenizers of two targets."""

from tokmend.compare.differences import DiffRequest, DiffResult, compare
from tokmend.core.arguments import StrPath
from tokmend.core.findings import Status
from tokmend.core.folders import TOKENIZER, Folder
from tokmend.core.options import LintOptions, loaders_not_run
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.targets.live import name_of
from tokmend.targets.session import Session


def diff_targets(
    session: Session, before: StrPath, after: StrPath, options: LintOptions
) -> DiffResult:
    targets, found = (name_of(before), name_of(after)), []
    try:
        pairs = _pairs(_read(session, before), _read(session, after))
        for old, new in pairs:
            request = DiffRequest(
                before=old, after=new, targets=targets, options=options, quote_corpus=True
            )
            found += session.map(compare, [max(filter(None, (old, new)), key=Folder.size)], request)
    except NotCheckedError as error:
        return DiffResult(*targets, error.status, reason=str(error))
    # A loader compares a pair only if it reads both sides.
    compared = (old for old, new in pairs if old and new and not new.alias)
    if reason := loaders_not_run(options, compared):
        return DiffResult(*targets, Status.ERROR, reason=reason, tokenizers=tuple(found))
    same = all(diff.same for diff in found)
    return DiffResult(*targets, Status.CHECKED, same=same, tokenizers=tuple(found))


def _read(session: Session, target: StrPath) -> Snapshot:
    try:
        snapshot = session.read(target)
        if not snapshot.folders:
            raise NotCheckedError(Status.NO_TOKENIZER, "there is no tokenizer")
    except NotCheckedError as error:
        raise NotCheckedError(error.status, f"{name_of(target)}: {error}") from None
    return snapshot


def _pairs(before: Snapshot, after: Snapshot) -> list[tuple[Folder | None, Folder | None]]:
    """Match tokenizers by their folder, and a target's only one wherever it lies."""
    old, new = before.folders, after.folders
    if any(all(folder.container for folder in side) for side in (old, new)):
        # Quants go by other names on each side, and are compared with their source's root.
        if len(new) == 1 or not new[0].container:
            return [(folder, new[0]) for folder in (old if old[0].container else old[:1])]
        if len(old) == 1 or not old[0].container:
            return [(old[0], folder) for folder in new]
    elif any(side.only_file == TOKENIZER or side.folders[0].alias for side in (before, after)):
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
