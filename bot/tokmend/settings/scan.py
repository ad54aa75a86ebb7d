"""The `[scan]` table: what to scan, and how fast."""

import re

from msgspec import field

from tokmend.settings.section import Section

_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([KMGT])I?B?|B)")


class ScanSettings(Section, frozen=True, kw_only=True):
    targets: tuple[str, ...] = ()
    targets_file: str | None = None
    whole_hub: bool = field(default=False, name="all")
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    # The listing's filters; they leave repos that are named one by one alone.
    search: str | None = None
    tags: tuple[str, ...] = ()
    base_model: str | None = None
    top: int | None = None
    concurrency: int = 32
    # The share of each quota window that is left for the account's other work.
    quota_reserve: float = 0.05
    cache_size: str = "10 GB"
    keep_scans: int | None = None
    cluster: str | None = None
    # Commits whose change of ids is meant. Later changes are held against them.
    accepted_commits: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name, value in (("top", self.top), ("keep-scans", self.keep_scans)):
            if value is not None and value < 1:
                raise ValueError(f"{name} must be at least 1")
        if not 1 <= self.concurrency <= 256:
            raise ValueError("concurrency must be from 1 to 256")
        if not 0 <= self.quota_reserve < 1:
            raise ValueError("quota-reserve is a share from 0 to below 1, such as 0.2 for 20%")
        parse_size(self.cache_size)
        for commit in self.accepted_commits:
            if not _COMMIT.fullmatch(commit.strip().lower()):
                raise ValueError(f"'{commit}' is not a commit's id, or at least 7 digits of one")

    @property
    def cache_bytes(self) -> int:
        return parse_size(self.cache_size)

    @property
    def has_targets(self) -> bool:
        return bool(self.targets or self.targets_file or self.whole_hub)


def parse_size(text: str) -> int:
    """`500 MB`, `1.5GiB` or `2g`, in powers of 1,024."""
    if text.strip() == "0":
        return 0
    if not (match := _SIZE.fullmatch(text.strip().upper())):
        raise ValueError(f"'{text}' is not a size such as 500 MB or 10 GB")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))
