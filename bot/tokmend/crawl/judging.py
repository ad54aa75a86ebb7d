"""Decide whether the commits since the last scan harmed a tokenizer, and which of them did."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from tokmend.analysis.jobs import AnalysisRequest
from tokmend.compare.summary import summarise_change
from tokmend.core.changes import IDS_CHANGED, Impact, TokenizerChange, commit_name
from tokmend.core.findings import Finding, Severity, Skipped, Status, TargetResult, reaches
from tokmend.core.folders import Folder, is_excluded
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.core.text import listed
from tokmend.hub.commits import commits_between
from tokmend.store.changes import ChangeRecords
from tokmend.targets.changed_ids import check_ids, is_wanted
from tokmend.targets.session import Session
from tokmend.targets.trusted import Revisions, Trusted

_UNHARMED = TargetResult(target="", status=Status.CHECKED)


@dataclass(frozen=True)
class Verdict:
    findings: tuple[Finding, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    # What the next scan compares with, unless that is today's version.
    trusted: Trusted | None = None
    change: TokenizerChange | None = None


def is_accepted(trusted: Trusted, accepted: Sequence[str]) -> bool:
    """Whether the settings name every commit that did harm."""
    culprits = [commit for commits in trusted.culprits.values() for commit in commits]
    return bool(culprits) and all(commit.startswith(tuple(accepted)) for commit in culprits)


@dataclass(frozen=True)
class ChangeJudge:
    """For one visit of one repo."""

    session: Session
    revisions: Revisions
    records: ChangeRecords
    # The repo's key in the database.
    key: str
    snapshot: Snapshot
    # What the other rules found.
    result: TargetResult
    request: AnalysisRequest
    accepted: Sequence[str]

    async def judge(
        self, held: Trusted | None, previous: Trusted | None, files: dict[str, str] | None
    ) -> Verdict:
        """Judge one tokenizer, whose input `files` are None if it is gone.

        `held` is what an earlier scan kept. `previous` is the last scan's version, if that differs.
        """
        trusted = held or previous
        assert trusted
        options = self.request.options
        if not is_wanted(options) or is_excluded(trusted.folder, options.exclude_paths):
            return Verdict(trusted=trusted)
        if files == trusted.files:
            what = "restores the earlier files" if held else "moves the tokenizer"
            return Verdict(change=self._change(previous, Impact.HARMLESS, what))
        try:
            if await self._has_new_weights(trusted, is_gone=files is None):
                what = "removes the tokenizer" if files is None else "comes with new weights"
                return Verdict(change=self._change(previous, Impact.HARMLESS, what))
            return await self._compare(trusted, previous)
        except NotCheckedError as error:
            if error.status is not Status.NOT_FOUND:
                raise
        reason = "the earlier commit is gone, as after a force-push"
        return Verdict(
            skipped=(Skipped(IDS_CHANGED, trusted.folder, reason),),
            trusted=trusted if trusted.culprits else None,
            change=self._change(previous, Impact.UNKNOWN, reason),
        )

    @property
    def _head(self) -> str:
        return self.snapshot.revision or ""

    async def _has_new_weights(self, trusted: Trusted, *, is_gone: bool) -> bool:
        if is_gone:
            left = await self.revisions.weights(self._head, trusted.folder)
            if all("/" in path for path in left):
                return True
        return not await self.revisions.has_same_weights(trusted, self._head)

    async def _compare(self, trusted: Trusted, previous: Trusted | None) -> Verdict:
        blamed_before, remarks = trusted.culprits, list[str]()
        found = await self._check(trusted, self._head)
        if found.findings and (previous or not blamed_before):
            trusted, remarks = await self._blame(trusted, previous)
            found = await self._check(trusted, self._head)
        findings = [finding for finding in found.findings if _kind(finding) in trusted.culprits]
        if not found.skipped:
            lasting = {kind: trusted.culprits[kind] for kind in map(_kind, findings)}
            trusted = replace(trusted, culprits=lasting)
        if is_accepted(trusted, self.accepted):
            findings, remarks = [], [*remarks, "accepted in the settings"]
        impact = Impact.UNKNOWN if found.skipped else Impact.HARMLESS
        if any(trusted.culprits[kind] != blamed_before.get(kind) for kind in map(_kind, findings)):
            impact = Impact.HARMFUL
        summary = "; ".join([await self._summary(previous), *remarks])
        # Files that are broken now may be mended later, and are then held against the same version.
        is_broken = found.skipped and reaches(self.result.findings, Severity.ERROR)
        return Verdict(
            tuple(_naming_commits(finding, trusted) for finding in findings),
            found.skipped,
            await self.revisions.with_weights(trusted) if findings or is_broken else None,
            self._change(previous, impact, summary),
        )

    async def _blame(self, trusted: Trusted, previous: Trusted | None) -> tuple[Trusted, list[str]]:
        """Go through the new commits, and note from which one each kind of harm has lasted.

        A merge of ours into an unharmed tokenizer becomes the trusted version, and a remark.
        """
        # Once harm is on record, only the commits since the last scan can add to it.
        since = previous if previous and trusted.culprits else trusted
        culprits: dict[str, tuple[str, ...]] = {}
        # The kinds of difference that a merge of ours made on top of another's harm.
        ours: set[str] = set()
        remarks = []
        pulls = await asyncio.to_thread(self.records.recent_pulls, self.key)
        transport, repo = self.session.reader.transport, self.snapshot.repo or ""
        for commit, pull in await commits_between(
            transport, repo, since.revision, self._head, pulls
        ):
            remarks += [f"merges our pull request #{pull}"] if pull else []
            if pull and not culprits:
                since = await self.revisions.trust(commit, since.folder)
            elif not (found := await self._check(since, commit)).skipped:
                kinds = set(map(_kind, found.findings))
                ours |= kinds - culprits.keys() if pull else set()
                culprits = {kind: culprits.get(kind, (commit,)) for kind in sorted(kinds - ours)}
        if not (known := trusted.culprits):
            return replace(since, culprits=culprits), remarks
        both = {kind: known.get(kind, ()) + culprits.get(kind, ()) for kind in known | culprits}
        return replace(trusted, culprits=both), remarks

    async def _check(self, trusted: Trusted, revision: str) -> TargetResult:
        """Run the rule on one commit against the trusted version."""
        if not (folder := await self._against(trusted, revision)):
            return _UNHARMED
        found = await check_ids(self.session, folder, self.snapshot, self.request)
        if not found.status.is_verdict and self.result.status.is_verdict:
            raise NotCheckedError(Status.ERROR, found.reason or "")
        return found

    async def _against(self, trusted: Trusted, revision: str) -> Folder | None:
        folders = (folder for folder in self.snapshot.folders if folder.prefix == trusted.folder)
        new = current = next(folders, None)
        if revision != self._head:
            new = await self.revisions.folder(revision, trusted.folder)
            new = new or await self.revisions.folder(revision, trusted.former_folder)
            new = new and replace(new, base=current.base if current else None)
        return await self.revisions.against(trusted, new)

    async def _summary(self, previous: Trusted | None) -> str:
        try:
            if not (previous and (folder := await self._against(previous, self._head))):
                return ""
            if not folder.files:
                return "removes the tokenizer"
            job = self.session.workers.submit(summarise_change, folder, LintOptions())
            return await asyncio.wrap_future(job)
        except NotCheckedError as error:
            return f"cannot be described: {error}"

    def _change(
        self, previous: Trusted | None, impact: Impact, summary: str
    ) -> TokenizerChange | None:
        if previous is None:
            return None
        return TokenizerChange(previous.folder, previous.revision, self._head, impact, summary)


def _kind(finding: Finding) -> str:
    """Tell whether an `ids-changed` finding is about ids or about a chat.

    A tokenizer has at most one finding of each kind, whose place may move.
    """
    return "chat" if finding.evidence and isinstance(finding.evidence[0].actual, str) else "ids"


def _naming_commits(finding: Finding, trusted: Trusted) -> Finding:
    commits = [commit_name(commit) for commit in trusted.culprits.get(_kind(finding), ())]
    lead = f"since {listed(commits)}, " if commits else ""
    return replace(finding, message=lead + finding.message, earlier_commit=trusted.revision)
