"""Say what one commit of a repo introduces and cures against another."""

from contextlib import AsyncExitStack

from msgspec import Struct
from msgspec.structs import replace

from tokmend.analysis.jobs import AnalysisRequest
from tokmend.core.changes import ChangeResult, commit_name
from tokmend.core.findings import Finding, Severity, Status, reaches
from tokmend.core.options import LintOptions
from tokmend.core.snapshots import NotCheckedError, Snapshot
from tokmend.hub.manifest import Manifest, tokenizer_folders, wanted_paths
from tokmend.reviews.branch_points import Version
from tokmend.store.reviews import Verdict
from tokmend.targets.against import check_change
from tokmend.targets.bases import withhold_confidential
from tokmend.targets.session import Session
from tokmend.tokenizer.layout import model_files_among

# Of an example that the corpus gave, spaces aside.
_MOST_CORPUS_CHARACTERS = 3


class Judgement(Struct, frozen=True):
    verdict: Verdict
    result: ChangeResult
    # What the repo's readers may be told: it draws on no base that they cannot read.
    public: ChangeResult


async def judge_change(
    session: Session, target: str, before: Version | None, after: Version, options: LintOptions
) -> Judgement:
    """Compare two commits. None stands for the empty repo. Raises NotCheckedError."""
    if before and not _touches_tokenizer(before.manifest, after.manifest, options):
        against, revision = commit_name(before.info.revision), after.info.revision
        same = ChangeResult(
            target=target, status=Status.CHECKED, revision=revision, against=against
        )
        return Judgement(Verdict.UNRELATED, same, same)
    request = AnalysisRequest(options=options, locate=True, memo_dir=str(session.cache.results_dir))
    async with AsyncExitStack() as held:

        async def fetch(version: Version) -> Snapshot:
            checkout = session.checkout(version.info, version.manifest, options)
            return (await held.enter_async_context(checkout))[0]

        sides = await fetch(before) if before else Snapshot(folders=()), await fetch(after)
        result = public = await check_change(session, target, *sides, request)
        open_sides = _without_confidential(sides[0]), _without_confidential(sides[1])
        if open_sides != sides and _is_harmful(result):
            public = _agreeing(await check_change(session, target, *open_sides, request), result)
        if options.corpus and public.status.is_verdict and _is_harmful(public):
            no_corpus = replace(request, options=replace(options, corpus=None))
            plain = await check_change(session, target, *open_sides, no_corpus)
            public = _without_corpus(public, plain)
    if not (result.status.is_verdict and public.status.is_verdict):
        failed = public if result.status.is_verdict else result
        return Judgement(Verdict.NOT_CHECKED, failed, failed)
    if not _is_harmful(result):
        return Judgement(Verdict.HARMLESS, result, replace(result, findings=(), cured=()))
    return Judgement(Verdict.HARMFUL, result, public)


def not_checked(target: str, error: NotCheckedError, revision: str | None = None) -> Judgement:
    status = Status.ERROR if error.status.is_verdict else error.status
    result = ChangeResult(
        target=target, status=status, reason=str(error), revision=revision, against=""
    )
    return Judgement(Verdict.NOT_CHECKED, result, result)


def _touches_tokenizer(before: Manifest, after: Manifest, options: LintOptions) -> bool:
    """Whether a file that tokmend reads differs. One without a content id counts as changed."""
    read = {
        path
        for side in (before, after)
        for path in (
            *wanted_paths(tokenizer_folders(side.paths)),
            *model_files_among(side.paths),
            *(side.files if options.weights else ()),
        )
    }
    return any(
        path not in before.files or before.files[path] != after.files.get(path) for path in read
    )


def _is_harmful(result: ChangeResult) -> bool:
    return reaches(result.findings, Severity.WARNING)


def _without_confidential(snapshot: Snapshot) -> Snapshot:
    return replace(snapshot, folders=tuple(map(withhold_confidential, snapshot.folders)))


def _agreeing(public: ChangeResult, whole: ChangeResult) -> ChangeResult:
    """Drop what only looks wrong without the base, such as a return to the base's ids."""
    places = {(finding.rule, finding.file) for finding in whole.findings}
    findings = (finding for finding in public.findings if (finding.rule, finding.file) in places)
    return replace(public, findings=tuple(findings))


def _without_corpus(result: ChangeResult, plain: ChangeResult) -> ChangeResult:
    """Take each finding's words from `plain`, the same check without the corpus.

    A pull request's author chooses the tokenizer, and so which stretch of a private text is at
    fault. A finding that only the corpus shows is therefore cut down to a few characters.
    """

    def place(finding: Finding) -> tuple[str, ...]:
        return finding.rule, finding.file, finding.pointer, finding.severity

    found, found_plainly = set(map(place, result.findings)), set(map(place, plain.findings))
    findings = [finding for finding in plain.findings if place(finding) in found]
    findings += [_unquoted(only) for only in result.findings if place(only) not in found_plainly]
    return replace(plain, findings=tuple(findings))


def _unquoted(finding: Finding) -> Finding:
    evidence = tuple(
        example
        for example in finding.evidence
        if 0 < len(example.text.replace(" ", "")) <= _MOST_CORPUS_CHARACTERS
    )
    message = "this shows on private texts of the bot's operator, which are not quoted"
    return replace(finding, message=message, help="", evidence=evidence)
