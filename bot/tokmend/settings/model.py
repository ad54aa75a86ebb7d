"""The whole settings file."""

from os import fspath
from pathlib import Path

from msgspec import field

from tokmend.core.arguments import StrPath
from tokmend.settings.lint import LintSettings
from tokmend.settings.publish import PublishSettings
from tokmend.settings.run import RunSettings
from tokmend.settings.scan import ScanSettings
from tokmend.settings.section import Section

DEFAULT_DB = "tokmend.db"


class Settings(Section, frozen=True, kw_only=True):
    db: str = DEFAULT_DB
    # Worker processes; None stands for one a core, up to eight.
    workers: int | None = None
    lint: LintSettings = field(default_factory=LintSettings)
    scan: ScanSettings = field(default_factory=ScanSettings)
    publish: PublishSettings = field(default_factory=PublishSettings)
    run: RunSettings = field(default_factory=RunSettings)
    # Each team's repo patterns.
    teams: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # Set by the loader, never by the file.
    directory: str = "."

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise ValueError("workers must be at least 1")
        for name, patterns in self.teams.items():
            if not patterns or not all(map(str.strip, patterns)):
                raise ValueError(f"the team {name} needs repo patterns, such as 'acme/search-*'")

    def path(self, written: str) -> Path:
        """A path in the file is relative to the file, wherever the command runs."""
        return Path(self.directory) / Path(written).expanduser()

    def database(self, flag: StrPath | None = None) -> str:
        """The path or URL to open, given the value of `--db`."""
        if flag:
            return fspath(flag)
        return self.db if "://" in self.db else str(self.path(self.db))
