"""Which findings a query is about, from what people type."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any, Self

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Text, exists, func, or_, select, type_coerce

from tokmend.core.arguments import as_list, choose
from tokmend.core.errors import TokmendError
from tokmend.core.findings import Severity
from tokmend.core.targets import parse_hub_target
from tokmend.store.columns import now
from tokmend.store.pull_tables import fix_standings
from tokmend.store.repo_rows import repo_key
from tokmend.store.schema import (
    IN_COUNTED_REPO,
    IS_CURRENT,
    STILL_ACCEPTED,
    finding_history,
    findings,
    repos,
    scans,
)

Condition = ColumnElement[bool]
Names = Iterable[str] | None
When = str | int | date

STANDINGS = ("open", "declined", "merged", "merged-not-effective", "held", "would-open")
HAS_STANDING = (fix_standings.c.repo_id == findings.c.repo_id) & (
    fix_standings.c.rule == findings.c.rule
)

_FIXES = {
    "safe": findings.c.fix == "safe",
    "recommended": findings.c.recommended.is_(True),
    "unsafe": findings.c.fix == "unsafe",
    "any": findings.c.fix.is_not(None),
    "none": findings.c.fix.is_(None),
}
_AGO = re.compile(r"(\d{1,4}) *(h|hours?|d|days?|w|weeks?)(?: ago)?")
_HOURS = {"h": 1, "d": 24, "w": 24 * 7}


class Since(Struct, frozen=True):
    """After a scan, or from a moment on. With neither: in the latest scan."""

    scan: int | None = None
    moment: datetime | None = None

    @classmethod
    def parse(cls, typed: When) -> Self:
        text = str(typed).strip().lower()
        if text in ("last", "latest"):
            return cls()
        if re.fullmatch("[0-9]{1,7}", text):
            return cls(scan=int(text))
        if ago := _AGO.fullmatch(text):
            return cls(moment=now() - timedelta(hours=int(ago[1]) * _HOURS[ago[2][0]]))
        try:
            moment = datetime.fromisoformat(text.upper())
            return cls(moment=moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC))
        except (ValueError, OverflowError):
            raise TokmendError(
                f"'{typed}' is not a scan or a time. Write a scan's number, "
                "a date such as 2026-01-31, an age such as 7d, or last."
            ) from None

    def __str__(self) -> str:
        """Write it as `parse` reads it."""
        if self.moment:
            return self.moment.strftime("%Y-%m-%dT%H:%M:%S")
        return "last" if self.scan is None else str(self.scan)

    def condition(
        self, connection: Connection, scan: ColumnElement[Any], moment: ColumnElement[Any]
    ) -> Condition:
        if self.moment:
            return moment >= self.moment
        if self.scan is None:
            return scan == latest_scan(connection)
        highest = connection.scalar(select(func.max(scans.c.id))) or 0
        if self.scan > highest:
            raise TokmendError(f"there is no scan {self.scan}; the latest is {highest}")
        return scan > self.scan


def latest_scan(connection: Connection) -> int:
    """Return the scan that began or ended last, which may be an old one that was resumed."""
    active = func.coalesce(scans.c.finished_at, scans.c.started_at)
    return connection.scalar(select(scans.c.id).order_by(active.desc()).limit(1)) or 0


def is_first_scan(connection: Connection, scan: int, *scope: Condition) -> bool:
    """Whether no repo in the scope was stored before this scan."""
    return not connection.scalar(select(exists().where(repos.c.first_scan < scan, *scope)))


def has_returned(when: Condition) -> Condition:
    """Match the findings whose acceptance ended at that time."""
    ended = select(finding_history.c.finding_id).where(finding_history.c.reason.is_(None), when)
    return findings.c.id.in_(ended)


class FindingFilter(Struct, frozen=True, kw_only=True):
    """A finding must match one value of each field that has any."""

    owners: tuple[str, ...] = ()
    # Names, or patterns with `*` and `?`. One without a slash matches under any owner.
    repos: tuple[str, ...] = ()
    # The patterns of the teams that were asked for.
    team_repos: tuple[str, ...] = ()
    rules: tuple[str, ...] = ()
    severities: tuple[str, ...] = ()
    # safe, recommended, unsafe, any or none.
    fixes: tuple[str, ...] = ()
    runtimes: tuple[str, ...] = ()
    # Beginnings of content ids.
    tokenizers: tuple[str, ...] = ()
    standings: tuple[str, ...] = ()
    new_since: Since | None = None
    # Turns the query from current findings to accepted ones.
    accepted: bool = False
    # Turns the query from current findings to resolved ones.
    resolved_since: Since | None = None

    @classmethod
    def parse(
        cls,
        teams: Mapping[str, Sequence[str]],
        *,
        owner: Names = None,
        repo: Names = None,
        team: Names = None,
        rule: Names = None,
        severity: Names = None,
        fix: Names = None,
        runtime: Names = None,
        tokenizer: Names = None,
        standing: Names = None,
        fixable: bool = False,
        accepted: bool = False,
        new_since: When | None = None,
        resolved_since: When | None = None,
    ) -> Self:
        return cls(
            owners=_split(owner),
            repos=_split(repo),
            team_repos=tuple(repo for name in _split(team) for repo in _team_repos(name, teams)),
            rules=tuple(name.lower().replace("_", "-") for name in _split(rule)),
            severities=tuple(choose("severity", word, Severity) for word in _split(severity)),
            fixes=tuple(choose("kind of fix", f, _FIXES) for f in _split(fix) or ["any"] * fixable),
            runtimes=_split(runtime),
            tokenizers=_split(tokenizer),
            standings=tuple(name.lower().replace("_", "-") for name in _split(standing)),
            accepted=accepted,
            new_since=None if new_since is None else Since.parse(new_since),
            resolved_since=None if resolved_since is None else Since.parse(resolved_since),
        )

    def on_repos(self) -> list[Condition]:
        return _any_of_each(
            [repos.c.owner_key == typed_key(owner) for owner in self.owners],
            map(_repo_matches, self.repos),
            map(_repo_matches, self.team_repos),
        )

    def on_findings(self, connection: Connection) -> list[Condition]:
        column = findings.c
        conditions = _any_of_each(
            [column.rule == rule for rule in self.rules],
            [column.severity == severity for severity in self.severities],
            [_FIXES[fix] for fix in self.fixes],
            map(_runtime_matches, self.runtimes),
            map(_standing_matches, self.standings),
            [column.tokenizer.startswith(start, autoescape=True) for start in self.tokenizers],
        )
        if since := self.new_since:
            conditions.append(since.condition(connection, column.first_scan, column.first_seen_at))
        if since := self.resolved_since:
            resolved = since.condition(connection, column.resolved_scan, column.resolved_at)
            return [*conditions, column.resolved_scan.is_not(None), resolved, IN_COUNTED_REPO]
        return [*conditions, STILL_ACCEPTED if self.accepted else IS_CURRENT]

    def conditions(self, connection: Connection) -> list[Condition]:
        """Return the whole filter as conditions on `findings` alone."""
        conditions = self.on_findings(connection)
        if scope := self.on_repos():
            chosen = select(repos.c.id).where(*scope).correlate(None)
            conditions.append(findings.c.repo_id.in_(chosen))
        return conditions


def _split(typed: Names) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, ",".join(as_list(typed)).split(","))))


def _team_repos(name: str, teams: Mapping[str, Sequence[str]]) -> Sequence[str]:
    if not teams:
        raise TokmendError("no team is known. Name teams under [teams] in the settings file.")
    by_name = {team.lower(): patterns for team, patterns in teams.items()}
    return by_name[choose("team", name, by_name)]


def typed_key(typed: str) -> str:
    """Return the key of an owner or a repo, given its name or its URL."""
    if "~" in typed:
        return repo_key(typed.strip())
    target = parse_hub_target(typed)
    # A pasted link to a file says `main`, though the repo was scanned under its plain name.
    pinned = target.revision and (target.revision != "main" or "@" in typed)
    return repo_key(f"{target.name}@{target.revision}" if pinned else target.name)


def _any_of_each(*fields: Iterable[Condition]) -> list[Condition]:
    return [or_(*choices) for choices in map(list, fields) if choices]


def _repo_matches(typed: str) -> Condition:
    is_pattern = "://" not in typed and bool(re.search(r"[*?]", typed))
    key = repo_key(typed.strip()) if is_pattern else typed_key(typed)
    like = re.sub(r"[\\%_]", r"\\\g<0>", key).replace("*", "%").replace("?", "_")
    whole = repos.c.key.like(like, escape="\\") if is_pattern else repos.c.key == key
    return whole if "/" in key else whole | repos.c.key.like(f"%/{like}", escape="\\")


def _standing_matches(name: str) -> Condition:
    """Match a standing, or the gate that holds the fix."""
    named = (fix_standings.c.standing == name) | (fix_standings.c.gate == name)
    return exists().where(HAS_STANDING, named).correlate(findings)


def _runtime_matches(spec: str) -> Condition:
    """Match a whole spec, or a library's name for all its versions."""
    listed = func.lower(func.replace(type_coerce(findings.c.runtimes, Text), " ", ""))
    wanted = json.dumps(spec.lower().replace(" ", ""))
    return listed.contains(wanted[:-1] if spec.isalpha() else wanted, autoescape=True)
