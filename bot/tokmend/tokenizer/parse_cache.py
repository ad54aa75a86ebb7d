"""What has been worked out from single files, kept by content while a worker lives."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Any

from tokmend.core.limits import MB

# Counted in file bytes; a file that is parsed and loaded takes about 25 times its size.
_BUDGET = 24 * MB
_SMALLEST_CHARGE = 16 * 1024

_entries: OrderedDict[str, tuple[int, dict[Hashable, Any]]] = OrderedDict()


def facts_of(content_id: str, size: int) -> dict[Hashable, Any]:
    """The shared facts of one file. A caller that holds them keeps them past eviction."""
    if content_id in _entries:
        _entries.move_to_end(content_id)
        return _entries[content_id][1]
    charge = max(size, _SMALLEST_CHARGE)
    held = sum(entry[0] for entry in _entries.values())
    while _entries and held + charge > _BUDGET:
        held -= _entries.popitem(last=False)[1][0]
    facts: dict[Hashable, Any] = {}
    _entries[content_id] = (charge, facts)
    return facts
