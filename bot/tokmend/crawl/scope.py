"""What a scan covers."""

import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase

from tokmend.core.arguments import on_command_line, option
from tokmend.core.errors import TokmendError
from tokmend.core.target_lists import read_hub_targets
from tokmend.core.targets import HubTarget, parse_hub_target
from tokmend.settings.model import Settings

_DEFAULT_BRANCH = (None, "main", "refs/heads/main")


class Scope:
    """`targets` replace those of the settings; the settings' filters apply to either."""

    def __init__(self, targets: Sequence[str], settings: Settings) -> None:
        self.settings = settings.scan
        self.whole_hub = self.settings.whole_hub and not targets
        if not targets:
            listed = self.settings.targets_file
            in_file = read_hub_targets(settings.path(listed)) if listed else ()
            targets = (*self.settings.targets, *in_file)
        if self.whole_hub and targets:
            raise TokmendError("`all` covers the whole Hub, so it takes no targets")
        if not self.whole_hub and not targets:
            raise TokmendError(
                "nothing to scan. Name an owner or a repo, set `targets` under [scan], "
                f"or give {option('whole_hub')} for the whole Hub."
            )
        parsed = list(map(_parse, targets))
        self.owners = sorted(
            {t.name.lower(): t.name for t in parsed if _is_owner(t)}.values(), key=str.lower
        )
        repos = (_whole_repo(target) for target in parsed if not _is_owner(target))
        self.repos = [t for _, t in sorted({t.label.lower(): t for t in repos}.items())]
        self._targeted = {target.name.lower() for target in parsed}
        self._include, self._exclude = map(
            _patterns, (self.settings.include, self.settings.exclude)
        )

    def admits(self, repo: str) -> bool:
        if self._include and not _matches(repo, self._include):
            return False
        return not _matches(repo, self._exclude)

    def excludes(self, repo: str) -> bool:
        """Whether a stored repo is among the targets, and `exclude` keeps it out."""
        name = repo.lower().partition("@")[0]
        targeted = self.whole_hub or not self._targeted.isdisjoint((name, name.partition("/")[0]))
        return targeted and _matches(name, self._exclude)

    @property
    def lists_all(self) -> bool:
        """Whether an admitted repo that its owner's listing lacks is gone."""
        filters = self.settings
        return not (filters.tags or filters.search or filters.base_model or filters.top)

    def describe(self) -> str:
        """Return a text that is equal for equal scopes, by which an unfinished scan is found."""
        names = (
            ["--all"] if self.whole_hub else [*self.owners, *(repo.label for repo in self.repos)]
        )
        return shlex.join([*map(str.lower, names), *self._filter_flags()])

    def _filter_flags(self) -> list[str]:
        flags = [
            *(("--include", pattern) for pattern in self._include),
            *(("--exclude", pattern) for pattern in self._exclude),
            *(("--tag", tag) for tag in self.settings.tags),
            ("--search", self.settings.search),
            ("--base-model", self.settings.base_model),
            ("--top", self.settings.top),
        ]
        return [word for flag, value in flags if value for word in (flag, str(value))]


def _parse(typed: str) -> HubTarget:
    if typed.strip().startswith(("/", ".", "~")):
        raise TokmendError(
            f"'{typed}' is a path, and a scan takes owners and repos. `check` takes a folder"
            + (", and --from-file a list." if on_command_line.get() else ".")
        )
    return parse_hub_target(typed)


def _is_owner(target: HubTarget) -> bool:
    return "/" not in target.name and not target.revision


def _whole_repo(target: HubTarget) -> HubTarget:
    return HubTarget(target.name, None if target.revision in _DEFAULT_BRANCH else target.revision)


def _patterns(typed: Sequence[str]) -> list[str]:
    return [part.strip().lower() for text in typed for part in text.split(",") if part.strip()]


def _matches(repo: str, patterns: list[str]) -> bool:
    """Tell whether any pattern matches the repo's id.

    A pattern without a slash is tried on the name alone, too.
    """
    whole = repo.lower()
    name = whole.rpartition("/")[2]
    return any(fnmatchcase(whole, pattern) or fnmatchcase(name, pattern) for pattern in patterns)
