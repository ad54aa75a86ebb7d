"""The gates between a fix and its pull request. Pure."""

from collections.abc import Iterable, Sequence
from enum import StrEnum
from fnmatch import fnmatchcase

from msgspec import Struct

from tokmend.core.arguments import option
from tokmend.core.containers import is_model_file
from tokmend.core.findings import FixLevel
from tokmend.core.options import LintOptions
from tokmend.core.repos import RepoInfo
from tokmend.core.text import listed
from tokmend.hub.threads import Account
from tokmend.rules.registry import all_rules
from tokmend.settings.publish import PublishSettings
from tokmend.store.pull_records import (
    UNKNOWN_RULES,
    Fixable,
    OptOut,
    Pull,
    PullState,
    Stop,
    Usage,
    Withdrawal,
    owner_of,
)

OPT_OUT_FILE = ".tokmend-ignore"
OPT_OUT_TAG = "no-tokmend"
_EARNED_BY_A_MERGE = 2


class Gate(StrEnum):
    NOT_ALLOWED = "not-allowed"
    DENIED = "denied"
    OPTED_OUT = "opted-out"
    DISCUSSIONS_OFF = "discussions-off"
    ALREADY_OPEN = "already-open"
    SUBMITTING = "submitting"
    NOTHING_TO_FIX = "nothing-to-fix"
    IGNORED = "ignored"
    MIN_SEVERITY = "min-severity"
    UNSAFE = "unsafe"
    GGUF = "gguf"
    UNWRITABLE = "unwritable"
    DECLINED = "declined"
    MERGED_BEFORE = "merged-before"
    RECALLED = "recalled"
    CONFLICTS = "conflicts"
    NOT_VERIFIED = "not-verified"
    LOADERS_MISSING = "loaders-missing"
    HANDS_OFF = "hands-off"
    RUN_CAP = "run-cap"
    DAY_CAP = "day-cap"
    OWNER_CAP = "owner-cap"
    SLOW_START = "slow-start"
    COUNT_UNKNOWN = "count-unknown"
    MARKER_MISSING = "marker-missing"
    NOT_CHECKED = "not-checked"
    HUB_FAILURE = "hub-failure"


CAPS = (Gate.RUN_CAP, Gate.DAY_CAP, Gate.OWNER_CAP, Gate.SLOW_START)


class Hold(Struct, frozen=True):
    gate: Gate
    reason: str
    # None when it holds the whole repo back.
    rule: str | None = None
    # The pull request that is open already.
    url: str | None = None


def operator_hold(repo: str, settings: PublishSettings) -> Hold | None:
    """Apply the settings `allow` and `deny`, which must be in lower case."""
    names = (repo.lower(), owner_of(repo))
    for pattern in settings.deny:
        if any(fnmatchcase(name, pattern) for name in names):
            return Hold(Gate.DENIED, f"the setting `deny` has {pattern}")
    if not set(names) & set(settings.allow):
        return Hold(Gate.NOT_ALLOWED, f"the owner is not allowed; pass {option('allow', names[1])}")
    return None


def loaders_hold(options: LintOptions) -> Hold | None:
    if not options.absent_runtimes:
        return None
    return Hold(
        Gate.LOADERS_MISSING,
        f"nothing can be verified on {listed(options.absent_runtimes)}, which could not run; "
        f"`tokmend runtimes install` says why, and {option('runtimes', 'none')} asks for less",
    )


def marker_hold(info: RepoInfo) -> Hold | None:
    if OPT_OUT_FILE in (info.paths or ()):
        return Hold(Gate.OPTED_OUT, f"the owner opted out with the file {OPT_OUT_FILE}")
    if OPT_OUT_TAG in map(str.lower, info.tags):
        return Hold(Gate.OPTED_OUT, f"the owner opted out with the tag {OPT_OUT_TAG}")
    return None


def stops_repo(opt_out: OptOut | None, repo: str, account: Account | None) -> bool:
    """Whether a reply stops the repo. A bystander has no say in the operator's own repos."""
    is_own = account is not None and owner_of(repo) in account.owners
    return opt_out is not None and not (opt_out is OptOut.BYSTANDER and is_own)


def reply_hold(
    repo: str, account: Account | None, pulls: Sequence[Pull | Stop], owner_opted_out: bool
) -> Hold | None:
    for pull in pulls:
        if stops_repo(pull.opt_out, repo, account):
            who = "someone" if pull.opt_out is OptOut.BYSTANDER else "the owner"
            return Hold(Gate.OPTED_OUT, f"{who} opted out in a reply on {pull.url}")
    if owner_opted_out:
        return Hold(Gate.OPTED_OUT, "the owner opted out for all its repos in a reply")
    return None


def history_hold(pulls: Sequence[Pull], *, is_edit: bool) -> Hold | None:
    """Apply the earlier pull requests for the repo's fixes, or those for one edit."""
    for pull in pulls:
        if pull.state is PullState.OPEN:
            return already_open(pull)
        if pull.state is PullState.SUBMITTING:
            return Hold(Gate.SUBMITTING, "an earlier submission may still show up on the Hub")
    if is_edit and (declined := [pull for pull in pulls if pull.state is PullState.DECLINED]):
        return Hold(Gate.DECLINED, f"this change was closed in {declined[0].url}; reopen it there")
    return None


def already_open(pull: Pull, but: str | None = None) -> Hold:
    reason = "a pull request is already open" + (f", and takes no more: {but}" if but else "")
    return Hold(Gate.ALREADY_OPEN, reason, url=pull.url)


def barred_rules(pulls: Sequence[Pull], *, again: bool = False) -> dict[str, Hold]:
    """Return the rules that earlier pull requests rule out. Nothing lifts a decline."""
    barred: dict[str, Hold] = {}
    conflicted: set[str] = set()

    def bar(rules: Iterable[str], gate: Gate, reason: str) -> None:
        if gate is Gate.DECLINED:
            barred.update({rule: Hold(gate, reason, rule) for rule in rules})
        elif not again:
            for rule in rules:
                barred.setdefault(
                    rule, Hold(gate, f"{reason}; {option('again')} offers it anew", rule)
                )

    for pull in pulls:
        if pull.state is PullState.DECLINED:
            # What cannot be read any more may have offered anything.
            offered = all_rules() if UNKNOWN_RULES[0] in pull.rules else pull.rules
            bar(offered, Gate.DECLINED, f"the owner declined it in {pull.url}")
        elif pull.state is PullState.MERGED:
            bar(pull.rules, Gate.MERGED_BEFORE, f"it was merged in {pull.url}")
        elif pull.withdrawal is Withdrawal.CONFLICT:
            twice = conflicted.intersection(pull.rules)
            bar(twice, Gate.CONFLICTS, f"its replacement, {pull.url}, met a conflict too")
            conflicted.update(pull.rules)
        elif pull.withdrawal is Withdrawal.RECALLED:
            bar(pull.recalled_rules, Gate.RECALLED, f"{pull.url} was recalled")
    return barred


def fix_hold(
    fix: Fixable, options: LintOptions, settings: PublishSettings, barred: dict[str, Hold]
) -> Hold | None:
    """Return what holds back the fix of one finding."""
    rule = fix.rule
    if rule in barred:
        return barred[rule]
    if fix.accepted:
        return Hold(Gate.IGNORED, "the finding is accepted", rule)
    if rule in options.ignore or (options.select is not None and rule not in options.select):
        return Hold(Gate.IGNORED, "the rule is ignored or not selected", rule)
    if fix.severity < settings.min_severity:
        return Hold(Gate.MIN_SEVERITY, f"min-severity is {settings.min_severity}", rule)
    if is_model_file(fix.file):
        return Hold(Gate.GGUF, "a GGUF file is never uploaded; `tokmend fix` mends a copy", rule)
    if settings.fixes.includes(fix.level) or rule in settings.unsafe_rules:
        return None
    if fix.level is FixLevel.RECOMMENDED:
        reason = f"the fix changes behaviour; pass {option('fixes', 'recommended')}"
        return Hold(Gate.UNSAFE, reason, rule)
    return Hold(Gate.UNSAFE, f"the fix is unsafe; pass {option('unsafe_rules', rule)}", rule)


def unmarked_hold(url: str) -> Hold:
    return Hold(
        Gate.MARKER_MISSING,
        f"the Hub did not keep the description of {url} as its first comment. Without the marker "
        "in it, tokmend could open a fix twice, so it submits nothing while that one is open",
    )


def run_cap_hold(settings: PublishSettings, this_run: int) -> Hold | None:
    if this_run >= settings.max_per_run:
        return Hold(Gate.RUN_CAP, f"the cap of {settings.max_per_run} a run is reached")
    return None


def day_cap_hold(settings: PublishSettings, last_day: int) -> Hold | None:
    if last_day >= settings.max_per_day:
        return Hold(Gate.DAY_CAP, f"the cap of {settings.max_per_day} in 24 hours is reached")
    return None


def cap_hold(
    owner: str, account: Account | None, settings: PublishSettings, usage: Usage, this_run: int
) -> Hold | None:
    if usage.unmarked:
        return unmarked_hold(usage.unmarked)
    if hold := run_cap_hold(settings, this_run) or day_cap_hold(settings, usage.last_day):
        return hold
    if usage.open >= settings.max_open_per_owner:
        cap = settings.max_open_per_owner
        return Hold(Gate.OWNER_CAP, f"the cap of {cap} open pull requests an owner is reached")
    earned = settings.slow_start + _EARNED_BY_A_MERGE * usage.merged
    if account and not account.looks_after(owner) and usage.open + usage.declined >= earned:
        return _slow_start_hold(owner, account, earned)
    return None


def _slow_start_hold(owner: str, account: Account, room: int) -> Hold:
    standing = "may only read in" if owner in account.owners else "is no member of"
    return Hold(
        Gate.SLOW_START,
        f"{account.name} {standing} {owner}, so it stops at {room} open or declined pull requests, "
        f"and each merge earns {_EARNED_BY_A_MERGE} more. If {owner} is yours, give {account.name} "
        "the role contributor or write there, or raise `slow-start` under [publish]",
    )
