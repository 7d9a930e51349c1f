"""Reading the fronts of endpoints' queues. Each query walks one index, as far as its limit."""

from collections import defaultdict
from collections.abc import Sequence

from pombo.domain.records import Delivery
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


async def read(tx: Transaction, query: str, queues: Sequence[Row]) -> Found:
    """Run one of the queries above for each set of parameters, and group the rows by endpoint."""
    found: Found = defaultdict(list)
    for row in await tx.fetch_each(query, queues):
        delivery = Delivery(*row)
        found[delivery.endpoint_id].append(delivery)
    return found
