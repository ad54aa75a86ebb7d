"""What has been worked out from single files, kept by content while a worker lives."""

from collections.abc import Hashable
from typing import Any

from cachetools import LRUCache

from tokmend.core.limits import MB

# Counted in file bytes; a file that is parsed and loaded takes about 25 times its size.
_BUDGET = 24 * MB
_SMALLEST_CHARGE = 16 * 1024

_entries = LRUCache[str, tuple[int, dict[Hashable, Any]]](_BUDGET, lambda entry: entry[0])


def facts_of(content_id: str, size: int) -> dict[Hashable, Any]:
    """The shared facts of one file. A caller that holds them keeps them past eviction."""
    charge = min(max(size, _SMALLEST_CHARGE), _BUDGET)
    return _entries.setdefault(content_id, (charge, {}))[1]
