"""Tell a repo that is gone from one that is only out of a token's reach."""

from collections.abc import Mapping
from typing import Any

from tokmend.core.repos import Viewer

# The columns of `repos` that `why_out_of_reach` reads.
SIGHTING_COLUMNS = ("owner_key", "private", "seen_by")


def seen_by(row: Mapping[str, Any], viewer: Viewer, *, turned_private: bool) -> list[str] | None:
    """Return the row's sightings with this one. Those of a public repo lapse when it is hidden."""
    sightings = set() if turned_private else set(row["seen_by"] or ())
    if viewer.account:
        sightings.add(_sighting(viewer, row["owner_key"]))
    return sorted(sightings) or None


def why_out_of_reach(row: Mapping[str, Any], viewer: Viewer) -> str | None:
    """Say why the repo may well exist, if this viewer cannot find it. None if it is then gone."""
    sightings = row["seen_by"] or ()
    accounts = sorted({sighting.partition("/")[0] for sighting in sightings})
    if not row["private"]:
        would_see = not accounts or (viewer.account or "").lower() in accounts
    elif sightings:
        would_see = _sighting(viewer, row["owner_key"]) in sightings
    else:
        # An earlier release, which kept no sightings, stored it.
        would_see = row["owner_key"] in viewer.owners and not viewer.token_reach
    if would_see:
        return None
    state = "is private" if row["private"] else "is deleted or now private"
    reason = f"the repo {state}, and {viewer.handicap}"
    if accounts:
        reason += f"; {' or '.join(accounts)} saw it"
    return f"{reason}. If it is deleted, `exclude` it"


def _sighting(viewer: Viewer, owner: str) -> str:
    """Name who is looking, and how. A former member or a narrower token sees less."""
    role = "member" if owner in viewer.owners else "outsider"
    return f"{(viewer.account or '').lower()}/{role}/{viewer.token_reach}"
