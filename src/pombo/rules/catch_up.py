"""Noticing that a failing receiver is back, and sending it what it missed without delay.

Both are done with *extra* attempts: a waiting retry is sent ahead of its time, and if that fails
the delivery goes back to its schedule as if nothing had happened.

- While an endpoint's latest attempt has failed, a *probe* sends one waiting retry now and then.
- A success after a run of failures begins a *catch-up*, which sends them all, oldest first.

Neither rewrites the waiting rows. Each keeps its place in the queue and reads one page from there,
so a turn costs the same however many deliveries wait.

The bound on extra attempts: probes are a minute apart, and so are the beginnings of catch-ups. A
catch-up begins with an allowance of ten failures, and gains one for each success. So at most 11
extra attempts a minute can fail, plus one for each attempt that succeeded.
"""

from collections.abc import Iterator, Sequence

from pombo.domain.outcome import Outcome
from pombo.domain.records import CatchUp, Delivery, ExtraKind, Lane
from pombo.domain.times import MINUTE, NEVER
from pombo.rules.locked_account import LockedAccount

FIRST_ALLOWANCE = 10
# The most extra attempts for one delivery. Only those that the receiver may have processed count.
MAX_EXTRA_SENDS = 3

_FAILURES_IN_A_RUN = 2
_MAX_WIDTH = 256
_FREQUENT_PROBES = 10
_SHORT_WAIT = MINUTE
_LONG_WAIT = 5 * MINUTE


def note_success(locked: LockedAccount, lane: Lane, extra: ExtraKind | None) -> None:
    """Call this before `lane.failures` is set back to zero."""
    if (state := lane.catch_up) is None:
        return
    if state.allowance:
        slots = min(locked.policy.endpoint_concurrency, _MAX_WIDTH)
        state.allowance = min(state.allowance + 1, max(slots, FIRST_ALLOWANCE))
        state.width = min(state.width + 1, slots)
    if lane.failures >= _FAILURES_IN_A_RUN or extra == "probe" or state.stopped:
        state.wanted = locked.policy.catch_up


def note_failure(
    locked: LockedAccount,
    lane: Lane,
    extra: ExtraKind | None,
    outcome: Outcome,
    retry_after: int | None,
) -> None:
    """Call this after `lane.failures` has counted the failure."""
    if (state := lane.catch_up) is None:
        if not locked.policy.catch_up:
            return
        state = lane.catch_up = CatchUp(probe_at=locked.now + _SHORT_WAIT)
    if lane.failures == 1:
        state.probes, state.probe_at = 0, locked.now + _SHORT_WAIT
    state.probe_at = max(state.probe_at, retry_after or 0)
    state.refusing = not outcome.maybe_taken
    if extra == "catch_up" and retry_after:
        state.begins_at = max(state.begins_at, min(retry_after, locked.now + _LONG_WAIT))
        _spend_allowance(state, state.allowance)
    elif extra == "catch_up":
        _spend_allowance(state, 1)


def note_interruption(lane: Lane, extra: ExtraKind | None) -> None:
    """A crash says nothing about the receiver, so a catch-up that it disturbed must go on."""
    if extra == "catch_up" and (state := lane.catch_up):
        _spend_allowance(state, 1)
        state.wanted = True


def _spend_allowance(state: CatchUp, amount: int) -> None:
    if state.allowance:
        state.allowance -= amount
        state.width = max(1, state.width // 2)
        if not state.allowance:
            state.stopped, state.wanted = True, False


def follow_new_url(locked: LockedAccount, lane: Lane) -> None:
    """Begin a catch-up at once, and forget what was learned from the old URL's answers."""
    lane.catch_up = CatchUp(url_changed_at=locked.tick(), wanted=True)


def sent_to_old_url(lane: Lane, delivery: Delivery) -> bool:
    return lane.catch_up is not None and delivery.failed_at < lane.catch_up.url_changed_at


def next_extra_at(locked: LockedAccount, lane: Lane) -> int:
    """When the endpoint may next have an extra attempt to start, given a free slot."""
    if (state := lane.catch_up) is None:
        return NEVER
    in_flight = [lease.extra for lease in lane.leases.values()]
    if state.allowance:
        return locked.now if _has_room(state, in_flight.count("catch_up")) else NEVER
    probing = locked.policy.catch_up and lane.failures and not any(in_flight)
    return min(state.begins_at if state.wanted else NEVER, state.probe_at if probing else NEVER)


def _has_room(state: CatchUp, in_flight: int) -> bool:
    """Any attempt in flight may fail, so their number must stay within the failures allowed."""
    return in_flight < min(state.width, state.allowance)


def begin_if_due(locked: LockedAccount, state: CatchUp) -> None:
    if state.wanted and not state.allowance and state.begins_at <= locked.now:
        state.allowance, state.width = FIRST_ALLOWANCE, 1
        state.wanted = state.stopped = False
        state.began_at, state.begins_at = locked.tick(), locked.now + _SHORT_WAIT
        # If failures stopped the last catch-up, this one carries on from where it stopped.
        # Otherwise a few old events that always fail would stop each one at the same place.
        state.resumed = state.sent_until > 0


def read_from(locked: LockedAccount, lane: Lane) -> int | None:
    """The `created_at` after which this turn should read a page. None if nothing extra is due."""
    if (state := lane.catch_up) is None or next_extra_at(locked, lane) > locked.now:
        return None
    return max(state.sent_until if state.allowance else state.probed_until, lane.last_cut_at)


def choose(
    locked: LockedAccount, lane: Lane, page: Sequence[Delivery], page_end: int | None
) -> Iterator[tuple[Delivery, ExtraKind]]:
    """The extra attempts to start. Each counts as started when it is yielded, so take the next
    one only when it can start at once.

    `page` has the waiting deliveries after `read_from`, oldest first. `page_end` is where the next
    page begins, or None if this is the last.
    """
    state = lane.catch_up
    assert state is not None
    if state.allowance:
        return _catch_up(locked, lane, state, page, page_end)
    return _probe(locked, lane, state, page, page_end)


def _catch_up(
    locked: LockedAccount,
    lane: Lane,
    state: CatchUp,
    page: Sequence[Delivery],
    page_end: int | None,
) -> Iterator[tuple[Delivery, ExtraKind]]:
    in_flight = sum(lease.extra == "catch_up" for lease in lane.leases.values())
    for delivery in page:
        if delivery.failed_at < state.began_at and _may_send(
            locked, lane, delivery, MAX_EXTRA_SENDS
        ):
            if not _has_room(state, in_flight):
                return
            in_flight += 1
            state.sent_until = delivery.created_at
            yield delivery, "catch_up"
    state.sent_until = page_end or 0
    if page_end is None and state.resumed:
        state.resumed = False  # It began in the middle, so it now goes over the older ones.
    elif page_end is None:
        state.allowance = 0


def _probe(
    locked: LockedAccount,
    lane: Lane,
    state: CatchUp,
    page: Sequence[Delivery],
    page_end: int | None,
) -> Iterator[tuple[Delivery, ExtraKind]]:
    # If the receiver may process a probe, the delivery's last extra send is saved for the catch-up.
    most_sends = MAX_EXTRA_SENDS if state.refusing else MAX_EXTRA_SENDS - 1
    delivery = next((each for each in page if _may_send(locked, lane, each, most_sends)), None)
    state.probed_until = delivery.created_at if delivery else page_end or 0
    if delivery is None and (page_end or not state.gone_round):
        state.gone_round |= page_end is None
        return  # The next turn reads the next page, until the whole queue has been searched.
    state.gone_round = False
    state.probes += 1
    state.probe_at = locked.now + (_SHORT_WAIT if state.probes < _FREQUENT_PROBES else _LONG_WAIT)
    if delivery:
        yield delivery, "probe"


def _may_send(locked: LockedAccount, lane: Lane, delivery: Delivery, most_sends: int) -> bool:
    if delivery.state != "pending" or delivery.due_at <= locked.now:
        return False  # It is no longer waiting, or is due and will be sent as usual.
    return sent_to_old_url(lane, delivery) or (
        delivery.extra_sends < most_sends and delivery.not_before <= locked.now
    )


def keep_state(locked: LockedAccount, lane: Lane) -> None:
    """Keep a lane's `catch_up` only while it is needed, so that a healthy lane stays small."""
    if lane.catch_up is None:
        if locked.policy.catch_up and lane.pending:  # Its failures came under another policy.
            lane.catch_up = CatchUp(probe_at=locked.now + _SHORT_WAIT)
    elif not lane.backlog and lane.catch_up.begins_at <= locked.now:
        lane.catch_up = None
