"""What a pending delivery is waiting for. This explains the rules, and changes nothing."""

from pombo.domain.records import Delivery, Endpoint
from pombo.domain.times import next_midnight, to_datetime
from pombo.models import Waiting, WaitReason
from pombo.rules import limits
from pombo.rules.locked_account import LockedAccount


def explain(
    locked: LockedAccount, endpoint: Endpoint, delivery: Delivery, front: Delivery | None
) -> Waiting:
    """Of several obstacles, name the one that will last longest.

    `front` is the delivery that the endpoint is being sent, or else the first in its queue.
    """
    lane = locked.lanes[endpoint.id]
    behind = front.id if front and front.id != delivery.id else None
    if locked.held:
        return Waiting("hold")
    if delivery.trigger == "test":  # It skips the queue, and needs only a free slot.
        return Waiting("consumer" if endpoint.is_pulled else "queue")
    if endpoint.state == "paused":
        return Waiting("pause")
    if endpoint.ordered and behind:
        return Waiting("order", behind=behind)
    if delivery.due_at >= delivery.deadline:
        return Waiting("expiry", to_datetime(locked.deadline(delivery)))

    times: dict[WaitReason, int] = {"retry": delivery.due_at, "retry_after": lane.held_until}
    if limits.quota_left(locked, endpoint) <= 0:
        times["quota"] = next_midnight(locked.now)
    reason = max(times, key=times.__getitem__)
    if times[reason] > locked.now:
        return Waiting(reason, to_datetime(times[reason]))
    if lane.offers_at <= locked.now:
        return Waiting("consumer")
    if lane.paced_until and limits.free_slots(locked, endpoint, lane) > 0:
        return Waiting("rate", behind=behind)
    return Waiting("queue", behind=behind)
