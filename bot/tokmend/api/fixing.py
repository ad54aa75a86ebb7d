"""Repair a folder, a file or a copy of a Hub repo."""

from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from tokmend.analysis.jobs import EditedFiles, RepairRequest, check_edited, repair
from tokmend.core.arguments import StrPath, as_list, choose, option
from tokmend.core.corpus import CorpusChange
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Finding, FixLevel, Status
from tokmend.core.options import require_loaders
from tokmend.core.patches import AppliedFix, Patch, RefusedFix
from tokmend.core.paths import results_dir
from tokmend.core.snapshots import NotCheckedError
from tokmend.core.targets import parse_hub_target
from tokmend.lint.selection import LintPlan, rule_names
from tokmend.publish.events import PublishResult
from tokmend.publish.proposals import Proposal
from tokmend.settings import settings_for
from tokmend.targets.against import with_earlier_files
from tokmend.targets.bases import WITHHELD
from tokmend.targets.changing import Destination, before_and_after, corpus_changes, publishable
from tokmend.targets.live import Target, as_target, name_of
from tokmend.targets.local import may_hold_folders
from tokmend.targets.session import open_session
from tokmend.targets.versions import Against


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
    # With `pr`: what came of the pull request, if there is something to fix.
    pull_requests: PublishResult | None = None
    # With a corpus: how many of its texts the fixes change, under each loader.
    corpus: tuple[CorpusChange, ...] = ()


def fix(
    target: Target,
    *,
    against: Target | None = None,
    select: Iterable[str] = (),
    ignore: Iterable[str] = (),
    fixes: str | None = None,
    unsafe: bool = False,
    unsafe_rules: Iterable[str] = (),
    output: StrPath | None = None,
    dry_run: bool = False,
    pr: bool = False,
    submit: bool = False,
    db: StrPath | None = None,
    runtimes: Iterable[str] | None = None,
    reference: str | None = None,
    corpus: StrPath | None = None,
    weights: bool = False,
    config: StrPath | None = None,
) -> FixResult:
    """Apply the fixes that pass verification: in place, or to a copy in `output`.

    A live tokenizer object is left as it is, so it needs `output` or `dry_run`.

    `fixes` is `safe` (the default), `recommended` or `unsafe`, and `unsafe=True` is short for the
    last. `unsafe_rules` allows the fixes of these rules at any level.

    With `dry_run`, nothing is written. For a Hub repo, `pr` describes a pull request and
    `submit` opens it. `against` names the version whose files the fix of `ids-changed` restores.
    """
    level = _level(fixes, unsafe)
    target = as_target(target)
    typed, destination = name_of(target), Destination(output, dry_run, pr, submit)
    destination.require_sense(target)
    if pr and (named := parse_hub_target(typed)).path:
        raise TokmendError(
            f"a pull request of fixes is for a whole repo, so name {named.name} alone. "
            f"{option('select')} and the setting `exclude-paths` narrow it."
        )
    if pr and against is not None:
        raise TokmendError(
            f"{option('against')} cannot go with {option('pr')}; "
            "`tokmend pr open --unsafe-rule ids-changed` offers the files from before a scan"
        )
    other = None if against is None else Against(as_target(against))
    settings = settings_for(target, config)
    plan = LintPlan.resolve(
        settings,
        select=select,
        ignore=ignore,
        runtimes=runtimes,
        reference=reference,
        corpus=corpus,
        weights=weights,
        worth_installing=lambda: may_hold_folders([target]),
    )

    try:
        with open_session(settings) as session, ExitStack() as held:
            snapshot = session.read(target, plan.options)
            earlier = with_earlier_files(session, target, snapshot, other, plan.options)
            snapshot = held.enter_context(earlier)
            if not snapshot.folders:
                return FixResult(target=typed, status=Status.NO_TOKENIZER)
            destination.require_writable(snapshot)
            if snapshot.only_file not in snapshot.model_files:
                require_loaders(plan.options, snapshot.folders)
            options = plan.options_for(snapshot.repo or typed)
            request = RepairRequest(
                options=options,
                fixes=level,
                unsafe_rules=rule_names(as_list(unsafe_rules)),
                only_file=snapshot.only_file,
            )
            taken = [
                folder for folder in snapshot.folders if destination.takes_fixes(snapshot, folder)
            ]
            others = [folder for folder in snapshot.folders if folder not in taken]
            job = replace(request, memo_dir=str(results_dir()))
            patches = session.map(repair, taken, job)
            patch = sum(patches + session.map(repair, others, replace(job, rules=())), Patch())
            if not pr and any(f.base and f.base.reason == WITHHELD for f in snapshot.folders):
                # No fix has seen the private base, but what is wrong against it still remains.
                whole = session.run(session.fetch(target, plan.options)).folders
                found = session.map(check_edited, whole, EditedFiles(options, patch.files))
                left = {(f.rule, f.file, f.pointer): f for f in chain(*found, patch.remaining)}
                patch = replace(patch, remaining=tuple(left.values()))
            changed_texts = session.run(corpus_changes(session, snapshot, patch, options))
    except NotCheckedError as error:
        return FixResult(target=typed, status=error.status, reason=str(error))
    pulls = None
    if pr and patch.files:
        from tokmend.api.publishing import propose

        proposal = Proposal.of(target, publishable(snapshot), patch, request)
        pulls = propose([proposal], settings, plan, db=db, submit=submit)
    return FixResult(
        target=typed,
        status=Status.CHECKED,
        applied=patch.applied,
        refused=patch.refused,
        remaining=tuple(f for f in patch.remaining if snapshot.only_file in (None, f.file)),
        files=before_and_after(snapshot, patch),
        written=destination.write(snapshot, patch),
        pull_requests=pulls,
        corpus=changed_texts,
    )


def _level(fixes: str | None, unsafe: bool) -> FixLevel:
    default = FixLevel.UNSAFE if unsafe else FixLevel.SAFE
    level = default if fixes is None else choose(f"{option('fixes')} level", fixes, FixLevel)
    if unsafe and level is not default:
        raise TokmendError(f"choose one of {option('unsafe')} and {option('fixes', level.value)}")
    return level
