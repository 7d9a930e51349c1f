"""The queries that only pull endpoints need."""

from collections.abc import Mapping

from pombo.domain.records import Account, Delivery
from pombo.store import accounts
from pombo.store.columns import columns
from pombo.store.driver import Store, Transaction

_OWNER = f"""{accounts.SELECT} WHERE id IS NOT NULL
    AND key = (SELECT account FROM endpoints WHERE endpoints.id = $1)"""


async def owner_of(tx: Transaction, endpoint_id: str) -> Account | None:
    """The account of an endpoint, even of one that has been removed."""
    return accounts.first_of(await tx.fetch(_OWNER, endpoint_id))


async def glance_at_owner(store: Store, endpoint_id: str) -> Account | None:
    return accounts.first_of(await store.glance(_OWNER, endpoint_id))


async def sending(tx: Transaction, endpoint_id: str, created_at: list[int]) -> list[Delivery]:
    """These of an endpoint's deliveries in flight, oldest first."""
    sql = f"""SELECT {columns(Delivery)} FROM deliveries
        WHERE endpoint_id = $1 AND state = 'sending' AND created_at = ANY($2) ORDER BY created_at"""
    return [Delivery(*row) for row in await tx.fetch(sql, endpoint_id, created_at)]


async def note_offers(tx: Transaction, offers: Mapping[str, int]) -> None:
    await tx.execute_each("UPDATE endpoints SET offered_at = $2 WHERE id = $1", [*offers.items()])


async def offers_since(store: Store, since: int) -> dict[str, int]:
    """The time of each endpoint's latest offer, if it is after `since`."""
    rows = await store.glance("SELECT id, offered_at FROM endpoints WHERE offered_at > $1", since)
    return {row[0]: row[1] for row in rows}
