"""Put a repo's stored facts to the policy."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from tokmend.publish import policy
from tokmend.publish.policy import Gate, Hold
from tokmend.publish.proposals import Proposal
from tokmend.publish.publisher import Publisher
from tokmend.settings.publish import PublishSettings
from tokmend.store.pull_records import Pull, ScannedRepo, owner_of
from tokmend.store.pulls import PullStore


class Offer(Struct, frozen=True):
    """The fixes that might go to one repo, and the terms on which they may."""

    repo: ScannedRepo
    settings: PublishSettings
    # None stands for every rule.
    only_rules: tuple[str, ...] | None = None
    # Whether to offer what was recalled, merged before or met two conflicts.
    again: bool = False
    # An edit that the operator asked for, in place of the fixes.
    edit: Proposal | None = None

    def is_like(self, pull: Pull) -> bool:
        """Whether that pull request is for the same purpose. Others do not hold this one back."""
        if self.edit is None:
            return not pull.request
        return pull.request == self.edit.request_digest or pull.digest == self.edit.files_digest


class Clearance(Struct, frozen=True):
    # What holds the whole repo back, caps aside.
    holds: list[Hold]
    # By rule with a fix in the last scan; None for those that may go. An edit has none.
    rules: dict[str, Hold | None] | None
    barred: dict[str, Hold]

    @property
    def first(self) -> Hold | None:
        if self.holds or self.rules is None or None in self.rules.values():
            return next(iter(self.holds), None)
        nothing = Hold(Gate.NOTHING_TO_FIX, "the last scan found nothing with a fix")
        return next((hold for hold in self.rules.values() if hold), nothing)


def judge(
    publisher: Publisher, records: PullStore, offer: Offer, foreign: Sequence[Pull] = ()
) -> Clearance:
    repo = offer.repo
    pulls = [*records.pulls(repo), *foreign]
    alike = list(filter(offer.is_like, pulls))
    holds = (
        policy.operator_hold(repo.name, offer.settings),
        policy.reply_hold(pulls, records.owner_opted_out(owner_of(repo.name))),
        policy.history_hold(alike),
    )
    barred = policy.barred_rules(alike, again=offer.again)
    options = publisher.plan.options_for(repo.name)
    rules = policy.rule_holds(repo, options, offer.settings.unsafe_rules, barred)
    return Clearance([hold for hold in holds if hold], None if offer.edit else rules, barred)


def caps(
    publisher: Publisher, records: PullStore, repo: ScannedRepo, previewed: Sequence[str] = ()
) -> Hold | None:
    """`previewed` has the owner of each pull request that this preview would have opened."""
    owner = owner_of(repo.name)
    usage = records.usage(owner)

    def hold_with(owners: Sequence[str]) -> Hold | None:
        more = replace(
            usage, last_day=usage.last_day + len(owners), open=usage.open + owners.count(owner)
        )
        this_run = publisher.submitted + len(previewed)
        return policy.cap_hold(owner, publisher.account, publisher.settings, more, this_run)

    if hold := hold_with(previewed):
        return hold
    # Each repo whose listing failed may hold one pull request.
    if hold_with([*previewed, *publisher.unlisted.values()]):
        return Hold(Gate.COUNT_UNKNOWN, "some pull requests cannot be listed, so a cap may be met")
    return None
