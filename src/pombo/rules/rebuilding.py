"""Working out an endpoint's lane again from its rows, after the ledger was damaged."""

from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from pombo.domain import certificates
from pombo.domain.policy import Policy
from pombo.domain.records import TEST_GENERATION, Cut, Delivery, Endpoint, Lane, Lease, LogEntry
from pombo.domain.times import NEVER
from pombo.models import Reason
from pombo.rules import states
from pombo.rules.dispatch import LEASE_MARGIN

_EDITS = ("url_changed", "subscription_changed")


class Queue(Struct):
    """The pending rows of one generation of one endpoint."""

    count: int = 0
    due_at: int | None = None
    deadline: int | None = None
    newest: int = 0  # The latest `created_at`.


class Evidence(Struct):
    """What the database holds about one endpoint, apart from its lane."""

    endpoint: Endpoint | None  # None if it has been removed.
    queues: dict[int, Queue]  # By generation, without the tests.
    tests: list[Delivery]  # The tests that wait for a slot.
    sending: list[Delivery]
    bodies: set[str]  # Which of the events that are being sent still have a body.
    newest: Delivery | None  # Its latest delivery, in any state.
    log: list[LogEntry]

    @property
    def last_tick(self) -> int:
        ticks = [each.created_at for each in (*self.log, self.newest) if each]
        if self.endpoint:
            ticks += self.endpoint.changed_at, self.endpoint.state_since
        return max(ticks, default=0)


def rebuild_lane(old: Lane, old_clock: int, found: Evidence, policy: Policy, now: int) -> Lane:
    """`old` is what could be read of the lane. It supplies whatever the rows do not show."""
    endings = _endings(found, policy)
    generation = _present_generation(old, old_clock, found, endings)
    queue = found.queues.get(generation, Queue())
    is_edited = found.endpoint and found.endpoint.changed_at > found.endpoint.created_at
    tls = found.endpoint.credentials.tls if found.endpoint else None
    is_pulled = found.endpoint.is_pulled if found.endpoint else old.batches is not None
    leases = {each.created_at: _lease(old, each, found, policy, now) for each in found.sending}
    return replace(
        old,
        generation=generation,
        pending=queue.count,
        due_at=queue.due_at or NEVER,
        expires_at=queue.deadline or NEVER,
        cuts=[
            Cut(earlier, cut.newest + 1, _first_after(cut.newest, endings) or "endpoint_changed")
            for earlier, cut in sorted(found.queues.items())
            if earlier < generation
        ],
        leases=leases,
        batches=batches_of(leases) if is_pulled else None,
        offers_at=NEVER,  # Saving the account works it out.
        tests=[each.deadline for each in found.tests],
        # The rows do not show whether they have been matched since the endpoint's last edit.
        matched_until=0 if is_edited and policy.on_edit == "keep" else None,
        tls_notice_at=old.tls_notice_at or (certificates.next_notice_at(tls, now) if tls else None),
    )


def batches_of(leases: dict[int, Lease]) -> dict[int, int]:
    return dict(Counter(lease.started_at for lease in leases.values()))


def _endings(found: Evidence, policy: Policy) -> list[tuple[int, Reason]]:
    """When the endpoint's waiting deliveries were ended all at once, and why. Oldest first."""
    endpoint = found.endpoint
    changes = [(entry.created_at, entry.kind) for entry in found.log]
    if endpoint:  # Retention may have deleted these from the log.
        changes += (endpoint.state_since, endpoint.state), (endpoint.changed_at, _EDITS[0])
    reasons: dict[str, Reason] = {str(state): why for state, why in states.MISSED.items()}
    if policy.on_edit == "cancel":
        reasons |= dict.fromkeys(_EDITS, "endpoint_changed")
    endings = sorted((at, reasons[kind]) for at, kind in changes if kind in reasons)
    return endings if endpoint else [*endings, (NEVER, "endpoint_removed")]


def _first_after(tick: int, endings: list[tuple[int, Reason]]) -> Reason | None:
    return next((reason for at, reason in endings if at > tick), None)


def _present_generation(
    old: Lane, old_clock: int, found: Evidence, endings: list[tuple[int, Reason]]
) -> int:
    """The highest generation on record, or the next one if that has since been cut."""
    seen = [(generation, queue.newest) for generation, queue in found.queues.items()]
    seen += [(each.generation, each.created_at) for each in (*found.sending, found.newest) if each]
    # A lane that counts deliveries shows that its generation was the present one when it was saved.
    seen.append((old.generation, old_clock if old.backlog else 0))
    generation, last_seen = max(seen)
    return generation + 1 if _first_after(last_seen, endings) else generation


def _lease(old: Lane, sending: Delivery, found: Evidence, policy: Policy, now: int) -> Lease:
    """A node may still hold this attempt's result, so a new lease lasts for its full time."""
    number = sending.attempt_count + 1
    if (known := old.leases.get(sending.created_at)) and known.number == number:
        return known
    return Lease(
        number,
        started_at=(sending.first_attempt_at or now) if number == 1 else now,
        until=now + policy.timeout + LEASE_MARGIN,
        test=sending.generation == TEST_GENERATION,
        event_deleted=sending.event_id not in found.bodies,
    )
