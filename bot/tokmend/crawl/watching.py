"""Notice that a repo's tokenizers have changed since the last scan, and keep what was found."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack

import msgspec
from msgspec.structs import replace

from tokmend.analysis.jobs import AnalysisRequest
from tokmend.core.findings import Status
from tokmend.core.repos import KnownRepo, RepoInfo, RepoOutcome
from tokmend.core.snapshots import Snapshot
from tokmend.crawl.judging import ChangeJudge, is_accepted
from tokmend.hub.manifest import Manifest, tokenizer_folders
from tokmend.store.changes import ChangeRecords
from tokmend.targets.session import Session
from tokmend.targets.trusted import Revisions, Trusted, decode_trusted, input_files

# The files that decide the model's input: by folder, each one's content id by name.
_Inputs = dict[str, dict[str, str]]


class ChangeWatcher:
    """Adds `ids-changed` to a scan. Unchanged tokenizers cost no request and no job."""

    def __init__(self, session: Session, records: ChangeRecords, accepted: Sequence[str]) -> None:
        self._session, self._records = session, records
        self._accepted = [commit.strip().lower() for commit in accepted]
        self._trusted = {key: decode_trusted(stored) for key, stored in records.trusted().items()}

    def has_news(self, name: str) -> bool:
        """Whether the settings now accept a change that this repo is blamed for."""
        stored = self._trusted.get(name.lower(), ())
        return any(is_accepted(trusted, self._accepted) for trusted in stored)

    def had_tokenizer(self, name: str, known: KnownRepo | None) -> bool:
        manifest = Manifest.decode(known.manifest) if known else None
        return name.lower() in self._trusted or bool(manifest and tokenizer_folders(manifest.paths))

    async def judged(
        self,
        outcome: RepoOutcome,
        known: KnownRepo | None,
        snapshot: Snapshot,
        manifest: Manifest,
        request: AnalysisRequest,
    ) -> RepoOutcome:
        """Complete an analysed repo's outcome. Raises NotCheckedError if the Hub fails."""
        result = outcome.result
        assert result and snapshot.repo
        key, revision, stored = await self._last_scan(outcome.info, known)
        earlier = Manifest.decode(stored)
        was, now = input_files(earlier) if earlier else {}, input_files(manifest)
        previous = _as_last_scanned(revision, was, now) if revision else {}
        trusted = {
            version.folder: version
            for version in self._trusted.get(key, ())
            if not is_accepted(version, self._accepted)
        }
        moved = {version.former_folder for version in previous.values()} - previous.keys()
        for folder, version in previous.items():
            if version.former_folder in moved & trusted.keys():
                trusted[folder] = replace(trusted.pop(version.former_folder), folder=folder)
        if not (previous or trusted):
            return outcome
        async with AsyncExitStack() as held:
            revisions = Revisions(self._session, snapshot.repo, held)
            judge = ChangeJudge(
                self._session,
                revisions,
                self._records,
                key,
                snapshot,
                result,
                request,
                self._accepted,
            )
            verdicts = [
                await judge.judge(trusted.get(folder), previous.get(folder), now.get(folder))
                for folder in sorted({*previous, *trusted})
            ]
        findings = tuple(finding for verdict in verdicts for finding in verdict.findings)
        is_emptied = findings and result.status is Status.NO_TOKENIZER
        result = replace(
            result,
            status=Status.CHECKED if is_emptied else result.status,
            findings=(*findings, *result.findings),
            skipped=(*result.skipped, *(skip for verdict in verdicts for skip in verdict.skipped)),
        )
        kept = [verdict.trusted for verdict in verdicts if verdict.trusted]
        return replace(
            outcome,
            result=result,
            trusted=msgspec.json.encode(kept) if kept else None,
            changes=tuple(verdict.change for verdict in verdicts if verdict.change),
        )

    async def _last_scan(
        self, info: RepoInfo, known: KnownRepo | None
    ) -> tuple[str, str | None, bytes | None]:
        """Return the repo's stored key, commit and manifest, also from under a former name."""
        if known:
            return info.name.lower(), known.revision, known.manifest
        renamed = await asyncio.to_thread(self._records.under_former_name, info)
        return renamed or (info.name.lower(), None, None)


def _as_last_scanned(revision: str, was: _Inputs, now: _Inputs) -> dict[str, Trusted]:
    """List the tokenizers that have changed, by the folder that they are in now."""
    # A repo's only tokenizer is the same one wherever it lies.
    places = dict(zip(was, now, strict=True)) if len(was) == len(now) == 1 else {}
    changed = {}
    for former, files in was.items():
        folder = places.get(former, former)
        current = now.get(folder, {})
        # The files of an excluded folder have no ids.
        were_read = all(files.values()) and all(current.values())
        if were_read and (files, former) != (current, folder):
            changed[folder] = Trusted(
                folder=folder, former_folder=former, revision=revision, files=files
            )
    return changed
