"""The `[run]` table: what a scheduled run does besides scanning and publishing."""

from tokmend.settings.section import Section


class RunSettings(Section, frozen=True, kw_only=True):
    pass
