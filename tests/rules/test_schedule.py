"""Schedules under any jitter, and `Retry-After` under any text."""

from hypothesis import given, settings
from hypothesis import strategies as st

from pombo.domain.outcome import read_retry_after
from pombo.domain.policy import resolve_policies
from pombo.domain.records import Delivery
from pombo.domain.times import DAY, MINUTE, SECOND
from pombo.rules.schedule import next_attempt

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)
draws = st.lists(st.sampled_from([0.0, 1.0]) | st.floats(0, 1), min_size=6, max_size=6)


class Dice:
    def __init__(self, fractions):
        self._fractions = iter(fractions)

    def randint(self, low, high):
        assert low <= high
        return low + int((high - low) * next(self._fractions))


def starts(fractions, took, **table):
    """When each attempt starts, if all of them fail."""
    policy = resolve_policies({"p": table})["p"]
    delivery = Delivery("e", 0, "p", "t", "event", 0, 1, 0, 0, "sending", None, 0, policy.window, 0)
    times, dice = [0], Dice(fractions)
    while plan := next_attempt(policy, delivery, times[-1], times[-1] + took, None, dice):
        due_at, delivery.slots_used = plan
        times.append(due_at)
    return times, policy


@seeded
@given(draws, st.integers(0, 10 * SECOND))
def test_strict_has_seven_attempts_within_a_tenth_of_their_slots(fractions, took):
    times, policy = starts(fractions, took, extends="strict")
    assert len(times) == 7
    assert times[-1] <= DAY - MINUTE
    for time, step in zip(times[1:], policy.schedule, strict=True):
        assert abs(time - step) <= step // 10


def test_jitter_goes_either_way():
    assert starts([0] * 6, 0, extends="strict")[0][1] == 54 * SECOND
    assert starts([1] * 6, 0, extends="strict")[0][1] == 66 * SECOND


@seeded
@given(
    draws,
    st.floats(0, 1),
    st.lists(st.integers(1, 1000), min_size=1, max_size=6, unique=True).map(sorted),
    st.integers(1, 1000),
    st.booleans(),
)
def test_jitter_never_costs_a_derived_policy_an_attempt(
    fractions, jitter, steps, spare, from_first
):
    times, policy = starts(
        fractions,
        0,
        extends="strict" if from_first else "simple",
        jitter=jitter,
        schedule=[f"{step}s" for step in steps],
        window=f"{(steps[-1] if from_first else sum(steps)) + spare}s",
    )
    assert len(times) == len(steps) + 1
    assert times == sorted(times)
    assert times[-1] < policy.window


PIECES = ["Mon,", "07", "Jan", "07-Jan-30", "2030", "9" * 30, "12:00:00", "1.2.3", "GMT", "+9999"]


@seeded
@given(st.text() | st.lists(st.sampled_from([*PIECES, "-", ",", ":", "+", "²"])).map(" ".join))
def test_any_retry_after_is_a_future_time_or_is_ignored(header):
    time = read_retry_after(header, DAY)
    assert time is None or DAY < time < 2**62
