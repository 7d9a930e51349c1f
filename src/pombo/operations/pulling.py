"""What the consumer of a pull endpoint does: fetch a batch, and acknowledge it.

Each is a transaction under the account's lock, so any node can serve either, and a batch outlives
the node that gave it out. Each first reads without the lock, and stops there if it has no work.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pombo import models
from pombo.destinations import pull
from pombo.domain.records import TEST_GENERATION, Account, Endpoint
from pombo.domain.refusal import Refusal
from pombo.domain.times import NEVER, SECOND
from pombo.domain.unservable import Unservable
from pombo.engine import Engine
from pombo.engine.unit_of_work import policy_of
from pombo.operations.access.pull_tokens import Bearer, wrong_token
from pombo.rules import pulling
from pombo.rules.dispatch import Start
from pombo.rules.locked_account import LockedAccount
from pombo.store import Transaction
from pombo.store import pulling as pull_rows
from pombo.store.history import events
from pombo.store.turn import queues

_PAUSE_AFTER_NOTHING_S = 0.01


async def fetch(
    engine: Engine, bearer: Bearer, wanted: models.Fetch, hurry: asyncio.Future[None]
) -> models.Fetched:
    """Wait for a batch. Once `hurry` is done nothing is taken, because it might not arrive."""
    loop, consumers, wakeup = asyncio.get_running_loop(), engine.consumers, asyncio.Event()
    ends_s, batch = loop.time() + wanted.wait_s, []
    hurry.add_done_callback(lambda _: wakeup.set())
    # Joining the line comes before reading, so that no offer can fall between the two.
    with consumers.in_line(bearer.endpoint_id, wakeup) as line:
        while True:
            wakeup.clear()
            account, now = await _glance_if_idle(engine, bearer) or await _read_account(
                engine, bearer
            )
            pause_s = (account.ledger.lanes[bearer.endpoint_id].offers_at - now) / SECOND
            if pause_s <= 0:
                batch = await _take(engine, account, bearer, wanted.limit, hurry)
                pause_s = _PAUSE_AFTER_NOTHING_S
            if batch or hurry.done() or (left_s := ends_s - loop.time()) <= 0:
                break
            consumers.require_room_to_wait(is_first := line[0] is wakeup)
            try:
                async with asyncio.timeout(min(pause_s, left_s) if is_first else left_s):
                    await wakeup.wait()
            except TimeoutError:
                if pause_s > left_s or not is_first:
                    break
    return models.Fetched(batch, policy_of(engine.settings, account).timeout / SECOND)


async def acknowledge(
    engine: Engine, bearer: Bearer, given: models.Acknowledgement
) -> models.Acknowledged:
    """An event that is given as both delivered and failed has failed."""
    failures = dict.fromkeys(given.delivered) | {each.receipt: each for each in given.failed}
    account, _ = await _read_account(engine, bearer)
    open_receipts = pull.receipts_of(account.ledger.lanes[bearer.endpoint_id])
    if places := [open_receipts[each] for each in failures if each in open_receipts]:
        async with _locked(engine, account, bearer) as (tx, locked, endpoint):
            for delivery in await pull_rows.sending(tx, endpoint.id, places):
                if (receipt := pull.receipt_of(delivery)) in failures:
                    pulling.acknowledge(locked, delivery, failures.pop(receipt))
    return models.Acknowledged(ignored=list(failures))


async def _glance_if_idle(engine: Engine, bearer: Bearer) -> tuple[Account, int] | None:
    """As `_read_account`, in one statement. None unless the endpoint has nothing to offer.

    Most fetches only renew a wait. They need no transaction, and no reading of the clock.
    """
    if engine.consumers.glancing.locked():
        return None
    async with engine.consumers.glancing:
        account = await pull_rows.glance_at_owner(engine.store, bearer.endpoint_id)
    if account is None or (endpoints := engine.endpoints.cached(account)) is None:
        return None
    lane = account.ledger.lanes.get(bearer.endpoint_among(endpoints).id)
    return (account, 0) if lane and lane.offers_at == NEVER else None


async def _read_account(engine: Engine, bearer: Bearer) -> tuple[Account, int]:
    """Check the token. Gives its account, and the time by the database's clock."""
    async with engine.store.read() as tx:
        if (account := await pull_rows.owner_of(tx, bearer.endpoint_id)) is None:
            raise wrong_token()
        [endpoints] = await engine.endpoints.load(tx, [account])
    bearer.endpoint_among(endpoints)
    engine.consumers.clock = tx.now
    return account, tx.now


@asynccontextmanager
async def _locked(
    engine: Engine, account: Account, bearer: Bearer
) -> AsyncIterator[tuple[Transaction, LockedAccount, Endpoint]]:
    """The token is checked again under the lock, so it does nothing once it has been revoked."""
    try:
        async with engine.consumers.turn_to_write(account.id), engine.locked(account.id) as held:
            tx, locked = held
            yield tx, locked, bearer.endpoint_among(locked.endpoints)
    except Refusal as refusal:  # The account may have been deleted since it was read.
        raise wrong_token() if refusal.code == "not_found" else refusal from None


async def _take(
    engine: Engine, account: Account, bearer: Bearer, limit: int, hurry: asyncio.Future[None]
) -> list[models.FetchedEvent]:
    async with _locked(engine, account, bearer) as (tx, locked, endpoint):
        starts = [] if hurry.done() else await _start_batch(tx, locked, endpoint, limit)
        event_ids = {start.delivery.event_id for start in starts}
        bodies = await events.bodies(tx, list(event_ids)) if starts else {}
        for event_id in event_ids - bodies.keys():
            raise Unservable(account.id, "body", f"its event {event_id} has no body")
    return [pull.signed(start, bodies[start.delivery.event_id]) for start in starts]


async def _start_batch(
    tx: Transaction, locked: LockedAccount, endpoint: Endpoint, limit: int
) -> list[Start]:
    if waiting := len(locked.lanes[endpoint.id].tests):
        found = await queues.read(tx, queues.BY_DUE, [(endpoint.id, TEST_GENERATION, waiting)])
        if starts := pulling.fetch_test(locked, endpoint, found[endpoint.id]):
            return starts
    if (head := pulling.head_to_read(locked, endpoint, limit)) is None:
        return []
    await queues.read_heads(tx, [head], body_bytes=0)
    return pulling.fetch(locked, head)
