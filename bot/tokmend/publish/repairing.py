"""Repair a repo's head in the limited workers."""

import hashlib
from collections.abc import Iterable

import msgspec
from cachetools import LRUCache
from msgspec.structs import replace

from tokmend.analysis.jobs import AnalysisRequest, RepairRequest, analyse, repair
from tokmend.core.errors import TokmendError
from tokmend.core.findings import FixLevel
from tokmend.core.options import LintOptions
from tokmend.core.patches import Patch
from tokmend.core.paths import results_dir
from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import Snapshot
from tokmend.hub.manifest import Manifest
from tokmend.lint.selection import unselected
from tokmend.loaders.environments import prepare_runtimes
from tokmend.publish.session import HubSession
from tokmend.rules.base import Needs
from tokmend.rules.registry import all_rules
from tokmend.store.changes import ChangeRecords
from tokmend.store.database import Store
from tokmend.store.pull_records import Pull, VerifiedWith
from tokmend.targets.changing import publishable
from tokmend.targets.trusted import attach_trusted, decode_trusted


class Repairer:
    def __init__(self, hub: HubSession, database: Store) -> None:
        self._trusted = ChangeRecords(database).trusted()
        self._hub, self._session = hub, hub.session
        self._patches = LRUCache[bytes, Patch](8)  # Few, because a patch holds whole files.

    def snapshot(
        self, info: RepoInfo, options: LintOptions, manifest: Manifest | None = None
    ) -> Snapshot:
        """Return the repo's tokenizers that a pull request may change."""
        snapshot = self._hub.snapshot(info, options, manifest)
        if trusted := decode_trusted(self._trusted.get(info.name.lower())):
            snapshot = self._hub.run(attach_trusted(self._session, snapshot, trusted))
        return publishable(snapshot)

    def patch(self, snapshot: Snapshot, request: RepairRequest) -> Patch:
        # The key is the job's whole input, so a reused patch holds nothing of another repo.
        key = hashlib.sha256(msgspec.msgpack.encode((snapshot.folders, request))).digest()
        if key not in self._patches:
            job = replace(request, memo_dir=str(results_dir()))
            self._patches[key] = sum(self._session.map(repair, snapshot.folders, job), Patch())
        return self._patches[key]

    def unchecked_rules(self, snapshot: Snapshot, options: LintOptions) -> set[str]:
        """Return the rules that cannot run on these files, so that their silence means nothing."""
        request = AnalysisRequest(options=options, plan=False)
        analyses = self._session.map(analyse, snapshot.folders, request)
        return {skip.rule for analysis in analyses for skip in analysis.skipped}.union(
            unselected(options)
        )


def verified_with(options: LintOptions, patch: Patch, overruled: Iterable[str]) -> VerifiedWith:
    recommended = any(fix.level is FixLevel.RECOMMENDED for fix in patch.applied)
    return VerifiedWith(
        fixes=FixLevel.RECOMMENDED if recommended else FixLevel.SAFE,
        weights=options.weights,
        reference=options.reference,
        exclude_paths=options.exclude_paths,
        corpus=bool(options.corpus),
        runtimes=tuple(runtime.spec for runtime in options.runtimes),
        oldest_tokenizers=options.oldest_tokenizers,
        oldest_transformers=options.oldest_transformers,
        overruled=tuple(
            sorted({fix.finding.rule for fix in patch.applied}.intersection(overruled))
        ),
    )


def overruled_in(pull: Pull) -> tuple[str, ...]:
    return pull.options.overruled if pull.options else ()


def request_for_pull(pull: Pull, today: LintOptions) -> RepairRequest | None:
    """Ask again for a pull request's fixes, with today's options and those that verified it.

    None when those cannot be had.
    """
    rules = all_rules()
    then = pull.options or VerifiedWith(
        weights=any(Needs.WEIGHTS in rules[name].needs for name in pull.rules if name in rules)
    )
    missing = [spec for spec in then.runtimes if spec not in {r.spec for r in today.runtimes}]
    # What a marker on the Hub says must not install anything.
    out_of_reach = pull.recovered or not set(missing).isdisjoint(today.absent_runtimes)
    if (missing and out_of_reach) or (then.corpus and not today.corpus):
        return None
    try:
        added = prepare_runtimes(missing) if missing else ()
    except TokmendError:
        return None
    options = replace(
        today,
        # A rule that is ignored today has not thereby been fixed.
        select=None,
        ignore=(),
        exclude_paths=then.exclude_paths,
        reference=today.reference or then.reference,
        weights=today.weights or then.weights,
        runtimes=(*today.runtimes, *added),
        oldest_tokenizers=then.oldest_tokenizers or today.oldest_tokenizers,
        oldest_transformers=then.oldest_transformers or today.oldest_transformers,
    )
    return RepairRequest(
        options=options, rules=pull.rules, fixes=then.fixes, unsafe_rules=pull.unsafe_rules
    )


def with_exclusions_of(today: LintOptions, earlier: LintOptions) -> LintOptions:
    """Return the earlier options, leaving out the rules and paths that today's leave out."""
    paths = tuple(sorted({*earlier.exclude_paths, *today.exclude_paths}))
    return replace(earlier, select=today.select, ignore=today.ignore, exclude_paths=paths)
