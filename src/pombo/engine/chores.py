"""The part of a turn that reads and ends what time has overtaken, in bounded batches."""

from itertools import groupby, zip_longest

from pombo.engine import rematching
from pombo.engine.budget import Budget
from pombo.engine.desk import Desk
from pombo.rules import overdue
from pombo.rules.book import Book
from pombo.rules.records import Lane
from pombo.rules.times import NEVER
from pombo.store import Transaction, queues

_ROWS_A_TURN = 500
_LANES_A_TURN = 128

Lanes = list[tuple[Book, str, Lane]]


async def do_chores(desk: Desk, budget: Budget) -> None:
    tx, rows = desk.tx, budget.scaled(_ROWS_A_TURN)
    lanes = [(book, *each) for book in desk.books.values() for each in book.lanes.items()]
    # An idle API node does not notice an outage, so it would not know to hold the leases.
    if tx.now >= desk.desks.leases_hold_until and desk.desks.settings.role != "api":
        await _take_over_leases(tx, lanes, rows)
    if cut := [each for each in lanes if each[2].cuts]:
        await _rewrite_cut(tx, *_share_out(cut, rows))
    if expiring := [each for each in lanes if each[2].pending and each[2].expires_at <= tx.now]:
        await _expire(tx, *_share_out(expiring, rows))
    if edited := [each for each in lanes if each[2].matched_until is not None]:
        edited, limit = _share_out(edited, rows)
        for book, endpoint_id, _ in edited:
            await rematching.cancel_unwanted(tx, book, endpoint_id, limit)


def _share_out(lanes: Lanes, rows: int) -> tuple[Lanes, int]:
    """The lanes to work on, taken from their accounts in rotation, and the rows for each."""
    by_account = [list(own) for _, own in groupby(lanes, key=lambda each: each[0])]
    in_rotation = [each for rank in zip_longest(*by_account) for each in rank if each]
    chosen = in_rotation[: min(rows, _LANES_A_TURN)]
    for book, _, _ in chosen:
        book.served = True  # If it has more to do, it waits behind the accounts that got nothing.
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
        for book, endpoint_id, _ in lanes:
            for delivery in found[endpoint_id]:
                overdue.interrupt(book, delivery)


async def _rewrite_cut(tx: Transaction, lanes: Lanes, limit: int) -> None:
    reads = [(endpoint_id, lane.cuts[0].generation, limit) for _, endpoint_id, lane in lanes]
    found = await queues.read(tx, queues.BY_DUE, reads)
    for book, endpoint_id, lane in lanes:
        for delivery in found[endpoint_id]:
            book.end(delivery, lane.cuts[0].reason)
        if len(found[endpoint_id]) < limit:
            del lane.cuts[0]


async def _expire(tx: Transaction, lanes: Lanes, limit: int) -> None:
    async def read(query: str, limit: int) -> queues.Found:
        return await queues.read(
            tx, query, [(each, lane.generation, limit, tx.now) for _, each, lane in lanes]
        )

    expired = await read(queues.BY_DEADLINE_UNTIL, limit)
    upcoming = await read(queues.BY_DEADLINE_AFTER, 1)
    for book, endpoint_id, lane in lanes:
        for delivery in expired[endpoint_id]:
            overdue.expire(book, delivery)
        if len(expired[endpoint_id]) < limit:
            lane.expires_at = min((each.deadline for each in upcoming[endpoint_id]), default=NEVER)
