"""Analysis as a job for a limited worker."""

from msgspec import Struct
from msgspec.structs import replace

from tokmend.core.findings import Finding, Severity, Skipped, TokenizerIdentity
from tokmend.core.folders import Folder
from tokmend.core.options import LintOptions
from tokmend.lint.engine import diagnose, in_target
from tokmend.lint.identity import identify
from tokmend.lint.memo import Memo
from tokmend.lint.places import Places
from tokmend.loaders.observing import preload
from tokmend.tokenizer.bundle import Bundle


class AnalysisRequest(Struct, frozen=True, kw_only=True):
    options: LintOptions
    locate: bool = False
    identify: bool = False
    memo_dir: str | None = None


class Analysis(Struct, frozen=True):
    findings: tuple[Finding, ...]
    skipped: tuple[Skipped, ...]
    identity: TokenizerIdentity | None
    # Set when a rule failed and no error in the files accounts for that.
    failure: str | None


def analyse(folder: Folder, request: AnalysisRequest) -> Analysis:
    bundle = Bundle(folder, request.options)
    memo = Memo(bundle, request.memo_dir)
    if memo.is_new:
        preload(bundle)
    diagnosis = diagnose(bundle, memo)
    places = Places(bundle)
    findings = tuple(
        in_target(bundle, places.locate(each) if request.locate else each.finding)
        for each in diagnosis.reported
    )
    identity = None
    if request.identify:
        identity = memo.get("identity", TokenizerIdentity | None, lambda: identify(bundle))
    memo.save()
    found = (*diagnosis.reported, *diagnosis.silenced)
    explained = any(each.finding.severity is Severity.ERROR for each in found)
    failures = (f"{each.rule}: {each.reason}" for each in diagnosis.failed if not explained)
    return Analysis(
        findings,
        tuple(diagnosis.skipped),
        identity and replace(identity, folder=folder.prefix),
        next(failures, None),
    )
