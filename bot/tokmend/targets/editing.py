"""Make the same edits to many targets."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import fspath
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from tokmend.analysis.editing import EditRequest, edit_folder
from tokmend.changes.operations.edits import Edits
from tokmend.changes.operations.resizing import Resize
from tokmend.core.arguments import StrPath, on_command_line, option
from tokmend.core.corpus import CorpusChange
from tokmend.core.errors import RefusedError, TokmendError
from tokmend.core.findings import Status
from tokmend.core.options import require_loaders
from tokmend.core.patches import Patch, Verified
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.core.targets import HubTarget, parse_target
from tokmend.core.text import quote
from tokmend.lint.selection import LintPlan
from tokmend.targets.changing import Destination, before_and_after, corpus_changes
from tokmend.targets.live import name_of
from tokmend.targets.session import Session, StoppedError

_TARGETS_AT_ONCE = 8


class EditedTarget(Struct, frozen=True, kw_only=True):
    target: str
    status: Status = Status.CHECKED
    # Why the status is not `checked`, or why the edits were refused.
    reason: str | None = None
    refused: bool = False
    # One for each edit and tokenizer; none if the files were as asked already.
    applied: tuple[Verified, ...] = ()
    # The content of each changed file, before (None if it is new) and after, by relative path.
    files: dict[str, tuple[bytes | None, bytes]] = {}
    written: tuple[str, ...] = ()
    # With a corpus: how many of its texts the edits change, under each loader.
    corpus: tuple[CorpusChange, ...] = ()
    # With `will_resize`: the Python lines that give the model rows for the new tokens.
    resize_code: str | None = None


class _Proved(NamedTuple):
    snapshot: Snapshot
    patch: Patch
    corpus: tuple[CorpusChange, ...]
    # The resize that is left to do, with the folder of its tokenizer.
    resize: tuple[str, Resize] | None


@dataclass(frozen=True)
class Attempt:
    result: EditedTarget
    # Set if the target has something to change.
    verified: tuple[Snapshot, Patch] | None = None


def destinations_of(targets: Sequence[StrPath], destination: Destination) -> list[Destination]:
    """Give each of several targets a folder of its own name within the output."""
    for target in targets:
        destination.require_sense(target)
    if destination.output is None or len(targets) == 1:
        return [destination] * len(targets)
    parsed = map(parse_target, targets)
    names = [
        target.name if isinstance(target, HubTarget) else target.resolve().name for target in parsed
    ]
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise TokmendError(f"two targets would both go to {quote(name)} in {option('output')}")
    return [replace(destination, output=Path(destination.output, name)) for name in names]


def edit_targets(
    session: Session, targets: Sequence[tuple[StrPath, Destination]], edits: Edits, plan: LintPlan
) -> list[Attempt]:
    """Edit each target. One that is refused or unreadable does not hold the others back."""
    turn, typed_flags = asyncio.Semaphore(_TARGETS_AT_ONCE), on_command_line.get()

    async def verify(target: StrPath, destination: Destination) -> _Proved:
        async with turn:
            snapshot = await session.fetch(target, plan.options)
            if snapshot.unread:
                raise NotCheckedError(*snapshot.unread[0])
            snapshot = destination.for_operations(snapshot, model_files=edits.only_adds_support)
            require_loaders(plan.options, snapshot.folders)
            options = plan.options_for(snapshot.repo or fspath(target))
            return await _prove(session, snapshot, EditRequest(edits, options, typed_flags))

    async def verify_all() -> list[asyncio.Task[_Proved]]:
        tasks = [asyncio.create_task(verify(*planned)) for planned in targets]
        await asyncio.gather(*tasks, return_exceptions=True)
        return tasks

    try:
        tasks = session.run(verify_all())
    except StoppedError:
        reason = "stopped before anything was written"
        stopped = (
            EditedTarget(target=name_of(t), status=Status.ERROR, reason=reason) for t, _ in targets
        )
        return list(map(Attempt, stopped))
    # Wrong use ends the call, so it must show before any target is written.
    for error in (task.exception() for task in tasks):
        if error and not isinstance(error, RefusedError | NotCheckedError):
            raise error
    return [_finish(*planned, task) for planned, task in zip(targets, tasks, strict=True)]


async def _prove(session: Session, snapshot: Snapshot, request: EditRequest) -> _Proved:
    """Verify the edits on every copy of the target's tokenizer, since they change together."""
    done = [job.result() for job in await session.attempt(edit_folder, snapshot.folders, request)]
    if all(edited.lacks_template for edited in done):
        raise RefusedError(f"there is no chat template; give one with {option('chat_template')}")
    if all(edited.absent for edited in done):
        token = done[0].absent[0]
        hint = "" if token in request.edits.remove_tokens else "; add it first"
        raise RefusedError(f"there is no token {quote(token)}{hint}")
    patch = sum((edited.patch for edited in done), Patch())
    counts = await corpus_changes(session, snapshot, patch, request.options)
    pairs = zip(snapshot.folders, done, strict=True)
    resizes = ((folder.prefix, edited.resize) for folder, edited in pairs if edited.resize)
    return _Proved(snapshot, patch, counts, next(resizes, None))


def _finish(target: StrPath, destination: Destination, task: asyncio.Task[_Proved]) -> Attempt:
    typed = name_of(target)
    try:
        snapshot, patch, counts, resize = task.result()
        files = before_and_after(snapshot, patch)
        written = destination.write(snapshot, patch)
    except NotCheckedError as error:
        return Attempt(EditedTarget(target=typed, status=error.status, reason=str(error)))
    except RefusedError as error:
        return Attempt(EditedTarget(target=typed, refused=True, reason=str(error)))
    result = EditedTarget(
        target=typed,
        applied=patch.requested,
        files=files,
        written=written,
        corpus=counts,
        resize_code=_resize_code(snapshot, destination, *resize) if resize else None,
    )
    return Attempt(result, (snapshot, patch) if patch.files else None)


def _resize_code(snapshot: Snapshot, destination: Destination, prefix: str, resize: Resize) -> str:
    if snapshot.root is None and (prefix or destination.output is None):
        # No folder on this machine holds the edited files beside the model's.
        return Resize(resize.rows).code("", "")
    source = snapshot.repo or str(Path(snapshot.root or "", prefix))
    output = destination.output
    return resize.code(source, source if output is None else str(Path(output, prefix).expanduser()))
