"""The `[publish]` table: who gets pull requests, and how many."""

from tokmend.settings.section import Section


class PublishSettings(Section, frozen=True, kw_only=True):
    pass
