"""Reading the fronts of endpoints' queues. Each query walks one index, as far as its limit."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from pombo.domain.records import Delivery
from pombo.rules.dispatch import Head
from pombo.store.columns import columns
from pombo.store.driver import Row, Transaction

Found = dict[str, list[Delivery]]

_SELECT = f"SELECT {columns(Delivery)} FROM deliveries WHERE endpoint_id = $1"
_PENDING = f"{_SELECT} AND state = 'pending' AND generation = $2"

# The parameters are the endpoint's id, its generation, a limit and, in the last three, a time.
BY_DUE = f"{_PENDING} ORDER BY due_at, created_at LIMIT $3"
BY_AGE_AFTER = f"{_PENDING} AND created_at > $4 ORDER BY created_at LIMIT $3"
BY_DEADLINE_UNTIL = f"{_PENDING} AND deadline <= $4 ORDER BY deadline LIMIT $3"
BY_DEADLINE_AFTER = f"{_PENDING} AND deadline > $4 ORDER BY deadline LIMIT $3"
# The one parameter after the endpoint's id is the delivery's `created_at`.
SENDING = f"{_SELECT} AND state = 'sending' AND created_at = $2"

# Two more parameters, the time and a size, give each due delivery up to that size its body.
_AND_BODY = """, CASE WHEN due_at <= ${} AND size <= ${}
    THEN (SELECT body FROM bodies WHERE bodies.event_id = deliveries.event_id) END FROM"""
_HEAD_BY_DUE = BY_DUE.replace(" FROM", _AND_BODY.format(4, 5))
_HEAD_BY_AGE = BY_AGE_AFTER.replace(" FROM", _AND_BODY.format(5, 6))


async def read(tx: Transaction, query: str, queues: Sequence[Row]) -> Found:
    """The rows that one of the queries above finds, by endpoint; none for one not asked about."""
    return _by_endpoint(await tx.fetch_each(query, queues))


async def read_heads(tx: Transaction, heads: Collection[Head], body_bytes: int) -> dict[str, bytes]:
    """Fill in the heads' rows and pages, in one round trip.

    Returns the bodies of those that are due, by event id, unless they are too large for all the
    rows' bodies to fit in `body_bytes`. This usually saves the round trip that would fetch them.
    """
    with_body = tx.now, body_bytes // sum([head.limit for head in heads])
    by_due, by_age, pages = [], [], []
    for head in heads:
        queue = head.endpoint.id, head.lane.generation
        if head.endpoint.ordered:
            by_age.append((*queue, head.limit, head.lane.last_cut_at, *with_body))
        else:
            by_due.append((*queue, head.limit, *with_body))
        if head.page_after is not None:
            pages.append((*queue, head.page_limit, head.page_after))
    due_rows, age_rows, page_rows = await tx.fetch_together(
        (_HEAD_BY_DUE, by_due), (_HEAD_BY_AGE, by_age), (BY_AGE_AFTER, pages)
    )
    rows = [*due_rows, *age_rows]
    found, found_pages = _by_endpoint([row[:-1] for row in rows]), _by_endpoint(page_rows)
    for head in heads:
        head.rows, head.page = found[head.endpoint.id], found_pages[head.endpoint.id]
    return {row[0]: row[-1] for row in rows if row[-1] is not None}


def _by_endpoint(rows: Sequence[Row]) -> Found:
    found: Found = defaultdict(list)
    for row in rows:
        delivery = Delivery(*row)
        found[delivery.endpoint_id].append(delivery)
    return found
