"""The part of a turn that ends lapsed leases and cut or expired deliveries, a batch at a time."""

from itertools import groupby, zip_longest

from pombo.domain.records import Lane
from pombo.domain.times import NEVER
from pombo.engine import rematching
from pombo.engine.turn.budget import Budget
from pombo.engine.unit_of_work import UnitOfWork
from pombo.rules import overdue
from pombo.rules.locked_account import LockedAccount
from pombo.store import Transaction
from pombo.store.turn import queues

_ROWS_A_TURN = 500
_LANES_A_TURN = 128

Lanes = list[tuple[LockedAccount, str, Lane]]


async def end_overdue(unit: UnitOfWork, budget: Budget) -> None:
    tx, rows = unit.tx, budget.scaled(_ROWS_A_TURN)
    lanes = [
        (locked, *each) for locked in unit.locked_accounts.values() for each in locked.lanes.items()
    ]
    # After an outage, leases are left alone for a while. An idle API node may not have noticed the
    # outage, so it never takes leases over.
    if tx.now >= unit.context.leases_hold_until and unit.context.settings.role != "api":
        await _take_over_leases(tx, lanes, rows)
    if cut := [each for each in lanes if each[2].cuts]:
        await _rewrite_cut(tx, *_share_out(cut, rows))
    if expiring := [each for each in lanes if each[2].pending and each[2].expires_at <= tx.now]:
        await _expire(tx, *_share_out(expiring, rows))
    if edited := [each for each in lanes if each[2].matched_until is not None]:
        edited, limit = _share_out(edited, rows)
        for locked, endpoint_id, _ in edited:
            await rematching.cancel_unwanted(tx, locked, endpoint_id, limit)


def _share_out(lanes: Lanes, rows: int) -> tuple[Lanes, int]:
    """The lanes to work on, taken from their accounts in rotation, and the rows for each."""
    by_account = [list(own) for _, own in groupby(lanes, key=lambda each: each[0])]
    in_rotation = [each for rank in zip_longest(*by_account) for each in rank if each]
    chosen = in_rotation[: min(rows, _LANES_A_TURN)]
    for locked, _, _ in chosen:
        locked.served = True  # If it has more to do, it waits behind the accounts that got nothing.
    return chosen, rows // len(chosen)


async def _take_over_leases(tx: Transaction, lanes: Lanes, limit: int) -> None:
    lapsed = [
        (endpoint_id, created_at)
        for _, endpoint_id, lane in lanes
        for created_at, lease in lane.leases.items()
        if lease.until <= tx.now
    ]
    if lapsed:
        found = await queues.read(tx, queues.SENDING, lapsed[:limit])
        for locked, endpoint_id, _ in lanes:
            for delivery in found[endpoint_id]:
                overdue.interrupt(locked, delivery)


async def _rewrite_cut(tx: Transaction, lanes: Lanes, limit: int) -> None:
    reads = [(endpoint_id, lane.cuts[0].generation, limit) for _, endpoint_id, lane in lanes]
    found = await queues.read(tx, queues.BY_DUE, reads)
    for locked, endpoint_id, lane in lanes:
        for delivery in found[endpoint_id]:
            locked.end(delivery, lane.cuts[0].reason)
        if len(found[endpoint_id]) < limit:
            del lane.cuts[0]


async def _expire(tx: Transaction, lanes: Lanes, limit: int) -> None:
    async def read(query: str, limit: int) -> queues.Found:
        return await queues.read(
            tx, query, [(each, lane.generation, limit, tx.now) for _, each, lane in lanes]
        )

    expired = await read(queues.BY_DEADLINE_UNTIL, limit)
    upcoming = await read(queues.BY_DEADLINE_AFTER, 1)
    for locked, endpoint_id, lane in lanes:
        for delivery in expired[endpoint_id]:
            overdue.expire(locked, delivery)
        if len(expired[endpoint_id]) < limit:
            lane.expires_at = min((each.deadline for each in upcoming[endpoint_id]), default=NEVER)
