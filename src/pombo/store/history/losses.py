"""The counts of lost deliveries, and the other reads behind the ranking of who is in trouble."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pombo.domain.times import MINUTE
from pombo.models import EndpointState, Reason, StateReason
from pombo.store.columns import insert
from pombo.store.driver import Transaction

SHORT_STEP, LONG_STEP = STEPS = MINUTE, 30 * MINUTE
_MAX_LOOKED_BACK = 500  # Rows. With one cause of losses, that is ten days.


class Loss(NamedTuple):
    """Deliveries that one endpoint lost for one reason, after the same answer."""

    endpoint_id: str
    reason: Reason
    answer: str
    amount: int
    first_at: int
    oldest_created_at: int


class EndpointFacts(NamedTuple):
    """The columns of an endpoint that need no decrypting. `state` is None once it is removed."""

    id: str
    account: int
    origin: str
    state: EndpointState | None
    state_reason: StateReason | None
    state_since: int


def _least(name: str) -> str:
    new, old = f"excluded.{name}", f"losses.{name}"
    return f"{name} = CASE WHEN {new} < {old} THEN {new} ELSE {old} END"


_ADD = f"""{insert("losses", ("step", "starts_at", *Loss._fields))}
    ON CONFLICT (endpoint_id, step, starts_at, reason, answer) DO UPDATE SET
    amount = losses.amount + excluded.amount, {_least("first_at")}, {_least("oldest_created_at")}"""


async def add(tx: Transaction, losses: Iterable[Loss]) -> None:
    """Each must lie within one minute. All nodes lock the rows in one order, so none deadlocks."""
    rows = [(step, loss.first_at // step * step, *loss) for loss in losses for step in STEPS]
    await tx.execute_each(_ADD, sorted(rows))


async def between(tx: Transaction, step: int, since: int, until: int) -> list[Loss]:
    sql = """SELECT endpoint_id, reason, answer, CAST(sum(amount) AS BIGINT), min(first_at),
            min(oldest_created_at)
        FROM losses WHERE step = $1 AND starts_at >= $2 AND starts_at < $3 GROUP BY 1, 2, 3"""
    return [Loss(*row) for row in await tx.fetch(sql, step, since, until)]


async def latest(tx: Transaction, endpoint_id: str) -> list[Loss]:
    """One endpoint's losses by the half hour, newest first."""
    sql = f"""SELECT {", ".join(Loss._fields)} FROM losses WHERE endpoint_id = $1 AND step = $2
        ORDER BY starts_at DESC LIMIT $3"""
    return [Loss(*row) for row in await tx.fetch(sql, endpoint_id, LONG_STEP, _MAX_LOOKED_BACK)]


async def accounts_with_backlog(tx: Transaction) -> list[int]:
    sql = "SELECT key FROM accounts WHERE wake_at IS NOT NULL AND backlog > 0"
    return [row[0] for row in await tx.fetch(sql)]


async def endpoint_facts(tx: Transaction, endpoint_ids: Sequence[str]) -> list[EndpointFacts]:
    """Those of deleted accounts are left out."""
    sql = """SELECT id, account, origin, CASE WHEN removed_at IS NULL THEN state END, state_reason,
            state_since
        FROM endpoints e WHERE id = ANY($1)
        AND (SELECT a.id FROM accounts a WHERE a.key = e.account) IS NOT NULL"""
    return [EndpointFacts(*row) for row in await tx.fetch(sql, list(endpoint_ids))]
