"""Repair a repo's head in the limited workers."""

import hashlib

import msgspec
from cachetools import LRUCache
from msgspec.structs import replace

from tokmend.changes.job import RepairRequest, repair
from tokmend.core.errors import TokmendError
from tokmend.core.options import LintOptions
from tokmend.core.patches import Patch
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import Snapshot
from tokmend.core.targets import HubTarget
from tokmend.lint.job import AnalysisRequest, analyse
from tokmend.lint.selection import unselected
from tokmend.loaders.environments import prepare_runtimes
from tokmend.rules.base import Needs
from tokmend.rules.registry import all_rules
from tokmend.store.pull_records import Pull, VerifiedWith
from tokmend.targets.session import Session


class Repairer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._patches = LRUCache[bytes, Patch](8)  # Few, because a patch holds whole files.

    def snapshot(self, info: RepoInfo, options: LintOptions) -> Snapshot:
        return self._session.read(HubTarget(info.name, info.revision), options)

    def patch(self, snapshot: Snapshot, request: RepairRequest) -> Patch:
        # The key is the job's whole input, so a reused patch holds nothing of another repo.
        key = hashlib.sha256(msgspec.msgpack.encode((snapshot.folders, request))).digest()
        if key not in self._patches:
            self._patches[key] = sum(self._session.map(repair, snapshot.folders, request), Patch())
        return self._patches[key]

    def unchecked_rules(self, snapshot: Snapshot, options: LintOptions) -> set[str]:
        """The rules that cannot run on these files, so that their silence means nothing."""
        analyses = self._session.map(analyse, snapshot.folders, AnalysisRequest(options=options))
        return {each.rule for analysis in analyses for each in analysis.skipped}.union(
            unselected(options)
        )


def verified_with(options: LintOptions) -> VerifiedWith:
    return VerifiedWith(
        weights=options.weights,
        corpus=bool(options.corpus),
        runtimes=tuple(runtime.spec for runtime in options.runtimes),
        oldest_tokenizers=options.oldest_tokenizers,
        oldest_transformers=options.oldest_transformers,
    )


def options_for_pull(pull: Pull, today: LintOptions) -> LintOptions | None:
    """Today's options, widened to those that verified the pull request. None if they cannot be."""
    rules = all_rules()
    then = pull.options or VerifiedWith(
        weights=any(Needs.WEIGHTS in rules[name].needs for name in pull.rules if name in rules)
    )
    missing = [spec for spec in then.runtimes if spec not in verified_with(today).runtimes]
    # What a marker on the Hub says must not install anything.
    if (missing and pull.recovered) or (then.corpus and not today.corpus):
        return None
    try:
        added = prepare_runtimes(missing) if missing else ()
    except TokmendError:
        return None
    return replace(
        today,
        # A rule that is ignored today has not thereby been fixed.
        select=None,
        ignore=(),
        weights=today.weights or then.weights,
        runtimes=(*today.runtimes, *added),
        oldest_tokenizers=then.oldest_tokenizers or today.oldest_tokenizers,
        oldest_transformers=then.oldest_transformers or today.oldest_transformers,
    )
