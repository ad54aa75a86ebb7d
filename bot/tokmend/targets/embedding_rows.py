"""Attach embedding tables. A worker says which rows are needed, since that takes a template."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TYPE_CHECKING

from cachetools import LRUCache
from msgspec.structs import replace

from tokmend.core.embeddings import Embeddings
from tokmend.core.folders import ADAPTER_WEIGHTS, Base, Folder
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.hub.weights import ChooseRows, read_embeddings
from tokmend.lint.memo import Memo
from tokmend.lint.results import run_rule
from tokmend.lint.selection import selected_rules
from tokmend.rules.base import Needs
from tokmend.tokenizer.bundle import Bundle, UnreadableError
from tokmend.tokenizer.embedding_sample import choose_sample
from tokmend.workers.pool import Workers

if TYPE_CHECKING:
    from tokmend.hub.reader import HubReader


class Tables:
    def __init__(self, workers: Workers, reader: Callable[[], "HubReader"]) -> None:
        self._workers = workers
        self._reader = reader
        self._of_bases = LRUCache[tuple[object, ...], asyncio.Task[Embeddings]](500)

    async def attach(self, snapshot: Snapshot, options: LintOptions) -> Snapshot:
        folders = [
            replace(folder, embeddings=await self._embeddings(snapshot, folder, options))
            for folder in snapshot.folders
        ]
        return replace(snapshot, folders=tuple(folders))

    async def _embeddings(
        self, snapshot: Snapshot, folder: Folder, options: LintOptions
    ) -> Embeddings | None:
        if folder.container:
            return None
        base = folder.base if folder.base and folder.base.relation == "adapter" else None
        if options.weights:
            own = await self._read(snapshot, folder, partial(self._workers.submit, wanted_rows))
            return (
                await self._of_base(base, folder) if base and base.folder and not own.table else own
            )
        # PEFT saves a resized table without saying so in its config. Only the header tells.
        if base and base.folder and ADAPTER_WEIGHTS in folder.others:
            doubted = self._workers.submit(weights_could_clear, folder, options)
            if await asyncio.wrap_future(doubted):
                return await self._read(snapshot, folder, None)
        return None

    async def _of_base(self, base: Base, adapter: Folder) -> Embeddings:
        """Read the base's table, with the rows that the adapter's own tokens and template need."""
        found = await self._shared_read(base, ())
        if found.table:
            chosen = self._workers.submit(wanted_rows, adapter, found.table.rows)
            found = await self._shared_read(base, await asyncio.wrap_future(chosen))
        if not found.table:
            return Embeddings(reason=f"in the base, {found.reason}")
        return Embeddings(table=replace(found.table, file=f"the base's {found.table.file}"))

    async def _shared_read(self, base: Base, rows: tuple[int, ...]) -> Embeddings:
        """Read a base once for all the adapters that want the same rows."""
        assert base.folder
        key = base.root, base.repo, base.revision, base.folder.prefix, rows
        if key not in self._of_bases:
            chosen = Future[tuple[int, ...]]()
            chosen.set_result(rows)
            source = Snapshot(folders=(), root=base.root, repo=base.repo, revision=base.revision)
            reading = self._read(source, base.folder, lambda folder, count: chosen)
            self._of_bases[key] = asyncio.create_task(reading)
        try:
            return await asyncio.shield(self._of_bases[key])
        except NotCheckedError as error:
            return Embeddings(reason=str(error))

    async def _read(
        self, snapshot: Snapshot, folder: Folder, rows: ChooseRows | None
    ) -> Embeddings:
        return await read_embeddings(
            snapshot, folder, self._reader() if snapshot.repo else None, rows
        )


def wanted_rows(folder: Folder, rows: int) -> tuple[int, ...]:
    try:
        return choose_sample(Bundle(folder), rows).ids
    except UnreadableError:
        return ()


def weights_could_clear(folder: Folder, options: LintOptions) -> bool:
    """Whether a rule that would go by the weights finds something without them."""
    bundle = Bundle(folder, options)
    rules = [rule for rule in selected_rules(options) if Needs.WEIGHTS in rule.uses]
    return Memo(bundle).get(
        "doubted", bool, lambda: any(run_rule(rule, bundle).problems for rule in rules)
    )
