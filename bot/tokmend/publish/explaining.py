"""Say what holds a repo's fixes back."""

from collections.abc import Iterator

from msgspec.structs import replace

from tokmend.core.findings import Status
from tokmend.publish import gates
from tokmend.publish.events import PullEvent, held
from tokmend.publish.gates import Offer
from tokmend.publish.opening import Opening
from tokmend.publish.policy import Gate, Hold
from tokmend.publish.publisher import Publisher
from tokmend.store.pull_queries import named_repo, scan_status
from tokmend.store.pull_records import owner_of
from tokmend.targets.session import StoppedError


def explain(publisher: Publisher, name: str) -> Iterator[PullEvent]:
    """Yield every gate that holds, or else what would be opened. `publisher` is a preview."""
    repo = named_repo(publisher.database, name)
    status, why = scan_status(publisher.database, repo)
    if status not in (Status.CHECKED, Status.ERROR):
        yield held(repo.name, Hold(Gate.NOTHING_TO_FIX, f"its status is {status}: {why or ''}"))
        return
    # The owner is taken as allowed, so that the gates behind that one show too.
    allowed = replace(publisher.settings, allow=(owner_of(repo.name), *publisher.settings.allow))
    try:
        *_, decision = Opening(publisher, Offer(repo, allowed)).run()
    except StoppedError:
        return
    with publisher.records() as records:
        clearance = gates.judge(publisher, records.history(repo), Offer(repo, publisher.settings))
        last = records.last_hold(repo)
    holds = [held(repo.name, hold) for hold in (*clearance.holds, *clearance.held_rules.values())]
    yield from holds
    if decision not in holds and not (decision.gate is None and clearance.holds):
        yield decision
    if last and last[0] not in {event.gate for event in (*holds, decision)}:
        gate, reason, moment = last
        yield held(repo.name, Hold(Gate(gate), f"in the run of {moment:%F %R} UTC, {reason}"))
