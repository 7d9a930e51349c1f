"""When a delivery is tried again."""

from bisect import bisect_right
from random import Random

from pombo.domain.policy import Policy
from pombo.domain.records import Delivery
from pombo.domain.times import MINUTE, NEVER


def next_attempt(
    policy: Policy,
    delivery: Delivery,
    started_at: int,
    ended_at: int,
    retry_after: int | None,
    random: Random,
) -> tuple[int, int] | None:
    """When to retry after a failure, and how many of the schedule's slots are used by then.

    None if the schedule has no slot left. If the next slot lies past the deadline, the time is
    `NEVER`, so the delivery waits until it expires.
    """
    assert delivery.first_attempt_at is not None
    steps, slot, first = policy.schedule, delivery.slots_used, delivery.first_attempt_at
    from_first = policy.schedule_from == "first_attempt"
    if from_first:
        slot = max(slot, bisect_right(steps, started_at - first))
    if slot >= len(steps):
        return None

    last = _last_chance(delivery)
    step, later_steps = steps[slot], steps[slot + 1 :]
    spread = int(step * policy.jitter)
    # Jitter must not cost an attempt, so it stays clear of the other slots and of the deadline.
    if from_first:
        low = first + max(step - spread, (steps[slot - 1] + step) // 2 if slot else 0)
        high = first + min(step + spread, (step + later_steps[0]) // 2 if later_steps else NEVER)
    else:
        low = ended_at + step - spread
        high = max(low, min(ended_at + step + spread, last - sum(later_steps)))
    if retry_after is not None and retry_after > last:
        return max(last, ended_at), len(steps)
    if low >= delivery.deadline:
        return NEVER, slot + 1
    low, high = (max(min(bound, last), ended_at) for bound in (low, high))
    return max(random.randint(low, high), retry_after or 0), slot + 1


def after_extra_attempt(delivery: Delivery, retry_after: int | None) -> int:
    """When the next scheduled attempt is due: as it was, unless the receiver asked for longer."""
    return max(delivery.due_at, min(retry_after or 0, _last_chance(delivery)))


def _last_chance(delivery: Delivery) -> int:
    """The last moment to aim for, leaving time to get a free slot before the deadline."""
    assert delivery.first_attempt_at is not None
    return delivery.deadline - min(MINUTE, (delivery.deadline - delivery.first_attempt_at) // 20)
