"""Preview the patches that a cap leaves for later, from the last scan and without the Hub.

Each distinct patch is verified once. A repo joins it when the scan found the same defects there,
and the files that the patch changes are the same. Its own turn verifies it in full.
"""

from collections.abc import Iterator, Sequence

from tokmend.core.repos import RepoInfo
from tokmend.core.snapshots import NotCheckedError
from tokmend.hub.manifest import Manifest
from tokmend.publish import gates
from tokmend.publish.events import PatchGroup, PullEvent, held
from tokmend.publish.opening import Opening
from tokmend.publish.policy import Gate, Hold
from tokmend.publish.preview import Preview
from tokmend.publish.publisher import Publisher
from tokmend.store.columns import batches
from tokmend.store.pull_queries import last_seen
from tokmend.targets.session import StoppedError

# By the paths that a patch changes, and then by their content ids. None stands for no patch.
_Known = dict[tuple[str, ...], dict[tuple[str | None, ...], PatchGroup | None]]


def preview_waiting(
    publisher: Publisher, waiting: Sequence[Opening], preview: Preview
) -> Iterator[PullEvent]:
    """Add the capped offers' patches to the preview, and yield only failures."""
    by_defects: dict[object, _Known] = {}
    for batch in batches(waiting):
        seen = last_seen(publisher.database, [opening.offer.repo.id for opening in batch])
        for opening in batch:
            if publisher.hub.stop.is_set():
                raise StoppedError
            offer, clearance = opening.offer, opening.clearance
            try:
                if offer.given:
                    preview.add(offer.given.snapshot, offer.given.patch, opening.decision.reason)
                else:
                    info, stored = seen[offer.repo.id]
                    # A fix may draw on the base, if the repo's readers can read that.
                    lineage = info.base_model, info.private, info.gated
                    defects = *lineage, *offer.repo.fixes, *clearance.held_rules, *clearance.barred
                    known = by_defects.setdefault(defects, {})
                    _add(publisher, opening, info, Manifest.decode(stored), known, preview)
            except NotCheckedError as error:
                yield held(offer.repo.name, Hold(Gate.NOT_CHECKED, str(error)))


def _add(
    publisher: Publisher,
    opening: Opening,
    info: RepoInfo,
    manifest: Manifest | None,
    known: _Known,
    preview: Preview,
) -> None:
    later = opening.decision.reason
    ids = {path: file.content_id for path, file in manifest.files.items()} if manifest else {}
    for paths, groups in known.items() if ids else ():
        if (before := tuple(map(ids.get, paths))) in groups:
            if group := groups[before]:
                group.repos[info.name] = later
            return
    request = gates.repair_request(publisher, opening.offer, opening.clearance)
    snapshot = publisher.repairer.snapshot(info, request.options, manifest)
    patch = publisher.repairer.patch(snapshot, request)
    group = preview.add(snapshot, patch, later) if patch.files else None
    if ids:
        paths = tuple(patch.files or (fix.file for fix in opening.clearance.permitted))
        known.setdefault(paths, {})[tuple(map(ids.get, paths))] = group
