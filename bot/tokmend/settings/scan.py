"""The `[scan]` table: what to scan, and how fast."""

from tokmend.settings.section import Section


class ScanSettings(Section, frozen=True, kw_only=True):
    pass
