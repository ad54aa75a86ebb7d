"""Say which owners, repos and pull requests a review may read."""

import re
from collections.abc import Sequence

from msgspec import Struct

from tokmend.core.errors import TokmendError
from tokmend.core.targets import parse_hub_target

PULL_REF = re.compile(r"refs/pr/([1-9]\d{0,8})", re.ASCII)
_SHORT_PULL = re.compile(r"([\w.-]+/[\w.-]+)(?:#|/discussions/)(\d+)/?", re.ASCII)


class ReviewTarget(Struct, frozen=True):
    # An owner, or owner/name.
    name: str
    # None stands for every open pull request.
    number: int | None = None

    @property
    def is_owner(self) -> bool:
        return "/" not in self.name and self.number is None

    def covers(self, repo: str, number: int | None) -> bool:
        """Whether it names this pull request or, without a number, a push to this repo."""
        own = repo.partition("/")[0] if self.is_owner else repo
        return own.lower() == self.name.lower() and self.number in (None, number)


def parse_review_targets(typed: Sequence[str]) -> list[ReviewTarget]:
    if not typed:
        raise TokmendError("nothing to review. Name a pull request's URL, a repo or an owner.")
    targets = map(_parse, typed)
    return list({(target.name.lower(), target.number): target for target in targets}.values())


def _parse(typed: str) -> ReviewTarget:
    text = typed.strip()
    if text.startswith(("/", ".", "~")):
        raise TokmendError(
            f"'{typed}' is a path, and a review takes pull requests, repos and owners. "
            "`check --against` compares folders."
        )
    if short := _SHORT_PULL.fullmatch(text):
        text = f"{short[1]}@refs/pr/{short[2]}"
    target = parse_hub_target(text)
    if target.revision in (None, "main", "refs/heads/main"):
        return ReviewTarget(target.name)
    if pull := PULL_REF.fullmatch(target.revision or ""):
        return ReviewTarget(target.name, int(pull[1]))
    raise TokmendError(
        f"'{typed}' is no pull request. `check --against` compares any two revisions."
    )
