"""Decide, from the database's records, whether a repo may get a pull request."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from tokmend.analysis.jobs import RepairRequest
from tokmend.core.options import LintOptions
from tokmend.hub.writer import unwritable
from tokmend.publish import policy
from tokmend.publish.policy import Gate, Hold
from tokmend.publish.proposals import Proposal
from tokmend.publish.publisher import Publisher
from tokmend.rules.registry import all_rules
from tokmend.settings.publish import PublishSettings
from tokmend.store.pull_records import Fixable, History, Pull, PullState, ScannedRepo, owner_of


class HeldError(Exception):
    """A gate holds, so the work on this repo ends."""

    def __init__(self, hold: Hold) -> None:
        self.hold = hold


def require(hold: Hold | None) -> None:
    if hold:
        raise HeldError(hold)


class Offer(Struct, frozen=True):
    """What might go to one repo, and the terms on which it may."""

    repo: ScannedRepo
    settings: PublishSettings
    # None stands for every rule.
    only_rules: tuple[str, ...] | None = None
    # Whether to offer what was recalled, merged before or met two conflicts.
    again: bool = False
    # The patch that the operator made for this repo by name, if there is one.
    given: Proposal | None = None
    # The options to verify with, where they are not those of this run.
    options: LintOptions | None = None

    @property
    def edit(self) -> Proposal | None:
        return self.given if self.given and self.given.patch.requested else None

    def options_in(self, publisher: Publisher) -> LintOptions:
        return self.options or publisher.plan.options_for(self.repo.name)

    def is_like(self, pull: Pull) -> bool:
        """Whether that pull request is for the same purpose. Others do not hold this one back."""
        if self.edit is None:
            return not pull.request
        return pull.request == self.edit.request_digest or pull.digest == self.edit.files_digest


class Clearance(Struct, frozen=True):
    """What the gates, caps aside, say to an offer."""

    # What holds the whole repo back.
    holds: list[Hold]
    # The last scan's fixes that may go, and by rule what holds back all of a rule's fixes.
    permitted: list[Fixable]
    held_rules: dict[str, Hold]
    # The rules that earlier pull requests rule out, whatever the scan found.
    barred: dict[str, Hold]
    # The open pull request that lacks some of the permitted fixes.
    to_amend: Pull | None
    # What to answer; None lets the offer through.
    first: Hold | None

    @property
    def rules(self) -> tuple[str, ...]:
        return tuple(sorted({fix.rule for fix in self.permitted}))


def judge(
    publisher: Publisher, history: History, offer: Offer, foreign: Sequence[Pull] = ()
) -> Clearance:
    repo, pulls = offer.repo, [*history.pulls, *foreign]
    alike = list(filter(offer.is_like, pulls))
    barred = policy.barred_rules(alike, again=offer.again)
    options = offer.options_in(publisher)
    fixes = () if offer.edit else repo.fixes
    judged = [(fix, policy.fix_hold(fix, options, offer.settings, barred)) for fix in fixes]
    permitted = [fix for fix, hold in judged if hold is None]
    going = {fix.rule for fix in permitted}
    held_rules = {fix.rule: hold for fix, hold in judged if hold and fix.rule not in going}
    to_amend = next((pull for pull in alike if _lacks_any(pull, permitted)), None)
    name_fault = unwritable(repo.name)
    candidates = (
        policy.operator_hold(repo.name, offer.settings),
        policy.reply_hold(
            repo.name, publisher.account, [*pulls, *history.stops], history.owner_opted_out
        ),
        Hold(Gate.UNWRITABLE, name_fault) if name_fault else None,
        policy.history_hold([p for p in alike if p is not to_amend], is_edit=bool(offer.edit)),
    )
    holds = [hold for hold in candidates if hold]
    nothing = Hold(Gate.NOTHING_TO_FIX, "no finding has a fix, or the settings accept them")
    lacking = () if permitted or offer.edit else (*held_rules.values(), nothing)
    # A patch that the operator made by name has been through the loaders that it needs.
    if not (lacking or offer.given) and (unverifiable := policy.loaders_hold(options)):
        holds.append(unverifiable)
    first = next(iter((*holds, *lacking)), None)
    return Clearance(holds, permitted, held_rules, barred, to_amend, first)


def _lacks_any(pull: Pull, fixes: Sequence[Fixable]) -> bool:
    """Whether an open pull request of ours lacks one of these fixes.

    Another operator's has no id, and is never added to.
    """
    if pull.id is None or pull.state is not PullState.OPEN or not fixes:
        return False
    return pull.unexplained or not all(pull.offers(fix.rule, fix.level) for fix in fixes)


def repair_request(publisher: Publisher, offer: Offer, clearance: Clearance) -> RepairRequest:
    """Ask for the fix of every rule that is not held back.

    One fix can bring another defect to light, so the last scan's rules are not the limit.
    """
    rules, terms = all_rules(), offer.settings
    unwanted = {name for name in rules if rules[name].severity < terms.min_severity}
    unwanted |= {f.rule for f in offer.repo.fixes if f.accepted or f.severity < terms.min_severity}
    left_out = unwanted.difference(clearance.rules) | clearance.barred.keys()
    return RepairRequest(
        options=offer.options_in(publisher),
        rules=tuple(rule for rule in offer.only_rules or rules if rule not in left_out),
        fixes=terms.fixes,
        unsafe_rules=terms.unsafe_rules,
    )


def caps(
    publisher: Publisher, history: History, repo: ScannedRepo, *, replacing: bool = False
) -> Hold | None:
    """Return the cap that one more pull request would pass, or one `replacing` an open one."""
    owner, usage = owner_of(repo.name), history.usage
    usage = replace(
        usage,
        last_day=usage.last_day + len(publisher.previewed) + publisher.previewed_comments,
        open=usage.open + publisher.previewed.count(owner) - replacing,
    )
    account, settings = publisher.account, publisher.settings
    if hold := policy.cap_hold(owner, account, settings, usage, publisher.submitted):
        return hold
    # If an earlier database was lost, such a repo may hold any number of them, or an opt-out.
    if unlisted := publisher.unlisted.values():
        return Hold(
            Gate.COUNT_UNKNOWN,
            f"the pull requests of {min(unlisted)} cannot be read, so a cap may be met; "
            "if that lasts, `exclude` the repo under [scan]",
        )
    return None


def room(publisher: Publisher, history: History, offer: Offer, clearance: Clearance) -> Hold | None:
    """Return the cap that holds an offer back.

    Adding to an open pull request meets only the run's.
    """
    if clearance.to_amend:
        return policy.run_cap_hold(publisher.settings, publisher.submitted)
    return caps(publisher, history, offer.repo)
