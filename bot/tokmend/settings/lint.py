"""The `[lint]` table: what counts as a finding."""

from datetime import date
from fnmatch import fnmatchcase

from msgspec import field

from tokmend.core.corpus import DEFAULT_LOSS_THRESHOLD
from tokmend.core.findings import Severity
from tokmend.core.loaders import parse_version
from tokmend.settings.section import Section


class RepoIgnore(Section, frozen=True, kw_only=True):
    repos: tuple[str, ...]
    # Empty stands for every rule.
    rules: tuple[str, ...] = ()
    reason: str
    # The last day, in UTC, on which it holds.
    until: date | None = None

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError("an ignore needs a reason")

    def matches(self, repo: str) -> bool:
        return any(fnmatchcase(repo.lower(), pattern.strip().lower()) for pattern in self.repos)


class LintSettings(Section, frozen=True, kw_only=True):
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    exclude_paths: tuple[str, ...] = ()
    severity: dict[str, Severity] = field(default_factory=dict)
    repo_ignores: tuple[RepoIgnore, ...] = ()
    fail_on: Severity = Severity.ERROR
    oldest_tokenizers: str | None = None
    oldest_transformers: str | None = None
    # None stands for the default loaders.
    runtimes: tuple[str, ...] | None = None
    reference: str | None = None
    corpus: str | None = None
    corpus_loss_threshold: float = DEFAULT_LOSS_THRESHOLD
    weights: bool = False

    def __post_init__(self) -> None:
        if not 0 <= self.corpus_loss_threshold <= 1:
            raise ValueError("corpus-loss-threshold is a share from 0 to 1, such as 0.01 for 1%")
        for version in (self.oldest_tokenizers, self.oldest_transformers):
            if version is not None and parse_version(version) is None:
                raise ValueError(f"'{version}' is not a version such as 0.19.1")
