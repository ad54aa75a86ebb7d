"""Rename tokens at their ids: in a folder, in a copy, or in a pull request."""

import logging
from collections.abc import Iterable, Mapping
from os import fspath

from msgspec import Struct

from tokmend.analysis.editing import EditRequest, RenamedToken, edit_folder
from tokmend.changes.operations.edits import Edits
from tokmend.changes.operations.rename.plan import Pair, require_usable_names
from tokmend.core.arguments import StrPath
from tokmend.core.corpus import CorpusChange
from tokmend.core.errors import RefusedError, TokmendError
from tokmend.core.findings import Status
from tokmend.core.options import require_loaders
from tokmend.core.patches import Change, LoaderOutcome, Patch
from tokmend.core.snapshots import NotCheckedError
from tokmend.core.text import quote
from tokmend.lint.selection import LintPlan
from tokmend.publish.proposals import Proposal
from tokmend.settings import Settings, settings_for
from tokmend.targets.changing import Destination, before_and_after, corpus_changes
from tokmend.targets.live import Target, as_target, name_of
from tokmend.targets.session import open_session

_log = logging.getLogger(__name__)


class RenamePull(Struct, frozen=True):
    title: str
    description: str
    # None for a preview.
    url: str | None = None
    # False when the same change was open already.
    is_new: bool = False


class RenameResult(Struct, frozen=True, kw_only=True):
    target: str
    tokens: tuple[RenamedToken, ...]
    changes: tuple[Change, ...]
    # What was established, a sentence each, and a row for each runtime.
    proof: tuple[str, ...]
    loaders: tuple[LoaderOutcome, ...]
    # What is left for the owner to look at.
    notes: tuple[str, ...]
    # The content of each changed file, before (None if it is new) and after, by relative path.
    files: dict[str, tuple[bytes | None, bytes]]
    written: tuple[str, ...]
    pull_request: RenamePull | None
    # With a corpus: how many of its texts the rename changes, under each loader.
    corpus: tuple[CorpusChange, ...] = ()


def rename(
    target: Target,
    names: Mapping[str, str] | Iterable[tuple[str, str]],
    *,
    output: StrPath | None = None,
    dry_run: bool = False,
    runtimes: Iterable[str] | None = None,
    corpus: StrPath | None = None,
    pr: bool = False,
    submit: bool = False,
    db: StrPath | None = None,
    config: StrPath | None = None,
) -> RenameResult:
    """Give tokens new names at their ids, in every file or in none. `names` maps old to new.

    The files change in place, or in a copy in `output`; with `dry_run`, nothing is written. For a
    Hub repo, `pr` describes a pull request and `submit` opens it. A rename that cannot be proved
    raises RefusedError. A live tokenizer object is left as it is, so it needs `output`.
    """
    target, pairs = as_target(target), _as_pairs(names)
    require_usable_names(pairs)
    destination = Destination(output, dry_run, pr, submit)
    destination.require_sense(target)
    settings = settings_for(target, config)
    plan = LintPlan.resolve(settings, runtimes=runtimes, corpus=corpus)

    with open_session(settings) as session:
        snapshot = destination.for_operations(session.read(target))
        require_loaders(plan.options, snapshot.folders)
        options = plan.options_for(snapshot.repo or fspath(target))
        request = EditRequest(Edits(renames=pairs), options)
        # A repo may keep copies of its tokenizer in several folders, and they change together.
        renames = session.map(edit_folder, snapshot.folders, request)
        if not any(rename.renamed for rename in renames):
            raise RefusedError(f"there is no token {quote(pairs[0][0])}")
        patch = sum((rename.patch for rename in renames), Patch())
        changed_texts = session.run(corpus_changes(session, snapshot, patch, options))
    pull_request = None
    if pr:
        proposal = Proposal.of(target, snapshot, patch, sorted(pairs))
        pull_request = _pull_request(proposal, settings, plan, db, submit)
    return RenameResult(
        target=name_of(target),
        tokens=tuple(token for rename in renames for token in rename.renamed),
        changes=tuple(change for verified in patch.requested for change in verified.changes),
        proof=tuple(
            dict.fromkeys(sentence for verified in patch.requested for sentence in verified.proof)
        ),
        loaders=tuple(outcome for verified in patch.requested for outcome in verified.loaders),
        notes=tuple(note for verified in patch.requested for note in verified.notes),
        files=before_and_after(snapshot, patch),
        written=destination.write(snapshot, patch),
        pull_request=pull_request,
        corpus=changed_texts,
    )


def _as_pairs(names: Mapping[str, str] | Iterable[tuple[str, str]]) -> tuple[Pair, ...]:
    given = list(names.items() if isinstance(names, Mapping) else names)
    if not all(
        isinstance(pair, tuple | list) and list(map(type, pair)) == [str, str] for pair in given
    ):
        raise TokmendError("give the names as a mapping from old to new, or as pairs of strings")
    return tuple((old, new) for old, new in given)


def _pull_request(
    proposal: Proposal, settings: Settings, plan: LintPlan, db: StrPath | None, submit: bool
) -> RenamePull:
    from tokmend.api.publishing import propose
    from tokmend.publish.description import describe, title_of

    *news, decision = propose(
        [proposal], settings, plan, db=db, submit=submit, keep_record=False
    ).events
    for event in news:
        if event.action == "failed":
            _log.warning("%s", event.reason)
    if decision.action == "failed":
        raise NotCheckedError(Status.ERROR, str(decision.reason))
    if decision.gate and not decision.url:
        raise RefusedError(str(decision.reason))
    text = title_of(proposal.patch), describe(proposal.patch, proposal.snapshot.repo or "")
    return RenamePull(*text, decision.url, is_new=decision.action == "opened")
