"""The commands that a report offers for a finding or a cause."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tokmend.core.changes import IDS_CHANGED
from tokmend.core.findings import FixLevel, Severity
from tokmend.loaders.specs import DEFAULT, NAMED_SETS
from tokmend.rules.base import Needs
from tokmend.rules.registry import all_rules
from tokmend.settings.model import DEFAULT_DB
from tokmend.store.causes import SharedCause
from tokmend.store.queries import StoredFinding

# In these standings the owner has had a pull request with the fix.
_ALREADY_OFFERED = ("open", "declined", "merged", "merged-not-effective")
# Longer lists outgrow a terminal, and a run opens far fewer pull requests anyway.
_MOST_REPOS = 200


class Command(NamedTuple):
    """A command line in three parts, so that the HTML report can store the outer ones once."""

    label: str
    start: str
    repos: str
    options: str

    @property
    def line(self) -> str:
        return f"{self.start} {self.repos} {self.options}"


def offers_fix(finding: StoredFinding) -> bool:
    """Whether to give commands for its fix. A note is not worth an unsafe one."""
    is_needless_risk = finding.severity is Severity.NOTE and finding.fix is FixLevel.UNSAFE
    return finding.fix is not None and not is_needless_risk


def finding_commands(finding: StoredFinding, database: str) -> list[Command]:
    """List the commands that preview and apply a finding's fix, or that check it again."""
    repo = shlex.quote(finding.repo)
    if not offers_fix(finding):
        return [
            Command(
                "Check again",
                "tokmend check",
                repo,
                shlex.join([*_selection(finding), *_against(finding)]),
            )
        ]
    commands = [_fix("Preview", finding, finding.repo, "--diff")]
    if _is_pinned(finding.repo):
        commands.append(_fix("Apply as a copy", finding, finding.repo, "--output", "fixed"))
    elif finding.standing not in _ALREADY_OFFERED:
        commands.append(_open_pull_requests(finding, [finding.repo], database))
    return commands


def cause_commands(cause: SharedCause, database: str) -> list[Command]:
    """List the commands for a cause: one opens the pull requests that its repos still lack."""
    example = cause.example
    if not offers_fix(example) or len(cause.repos) == 1:
        return finding_commands(example, database)
    waiting = [
        repo
        for repo, standing in cause.repos.items()
        if standing not in _ALREADY_OFFERED and not _is_pinned(repo)
    ]
    commands = [_fix("Preview", example, example.repo, "--diff")]
    if waiting:
        commands.append(_open_pull_requests(example, waiting, database))
    return commands


def _open_pull_requests(finding: StoredFinding, repos: Sequence[str], database: str) -> Command:
    submit = [*_database(database), "--submit"]
    # The reason of a gate names flags of `pr open`, so a fix that is held gets that command.
    # Only it knows the earlier files that `ids-changed` restores.
    if len(repos) == 1 and not finding.gate and finding.rule != IDS_CHANGED:
        return _fix("Apply as a pull request", finding, repos[0], "--pr", *submit)
    named = repos[:_MOST_REPOS]
    label = f"Apply as {len(named)} pull requests" if len(repos) > 1 else "Apply as a pull request"
    if len(named) < len(repos):
        label += f", for the most downloaded of {len(repos):,} repos"
    options = shlex.join([*_selection(finding), *_level(finding), *submit])
    allowed = shlex.quote(",".join(named))
    return Command(label, "tokmend pr open --allow", allowed, options)


def _fix(label: str, finding: StoredFinding, repo: str, *flags: str) -> Command:
    flags = (*_against(finding), *flags)
    options = shlex.join([*_selection(finding), *_level(finding), *flags])
    return Command(label, "tokmend fix", shlex.quote(repo), options)


def _selection(finding: StoredFinding) -> list[str]:
    """Give the flags that make a command see this finding."""
    flags = ["--select", finding.rule]
    rule = all_rules().get(finding.rule)
    if rule and Needs.WEIGHTS in rule.reads:
        flags.append("--weights")
    if others := [spec for spec in finding.runtimes if spec not in NAMED_SETS[DEFAULT]]:
        for spec in (DEFAULT, *others):
            flags += ["--runtime", spec]
    return flags


def _against(finding: StoredFinding) -> list[str]:
    return ["--against", f"@{finding.earlier_commit}"] if finding.earlier_commit else []


def _level(finding: StoredFinding) -> list[str]:
    if finding.fix is FixLevel.UNSAFE:
        return ["--unsafe-rule", finding.rule]
    return ["--fixes", finding.fix] if finding.fix is FixLevel.RECOMMENDED else []


def _database(name: str) -> list[str]:
    """Name a database file that is not the default. A server's URL comes from the settings."""
    is_found = "://" in name or Path(name).absolute() == Path(DEFAULT_DB).absolute()
    return [] if is_found else ["--db", name]


def _is_pinned(repo: str) -> bool:
    """Whether the repo was scanned at a revision. A pull request can only be about the head."""
    return "@" in repo
