"""Rebuilding an account's ledger from its rows.

It is done under the account's lock, like any other change, so it is safe beside running nodes.
"""

from collections.abc import AsyncIterator
from random import Random
from typing import get_args

from msgspec import Struct

from pombo.config import Settings
from pombo.domain.records import TEST_GENERATION, Account, Endpoint, Lane, Ledger
from pombo.domain.times import DAY, HOUR, NEVER
from pombo.domain.unservable import Unservable
from pombo.engine import consistency
from pombo.engine.unit_of_work import NodeContext, UnitOfWork, policy_of
from pombo.models import DeliveryState
from pombo.rules import limits
from pombo.rules.rebuilding import Evidence, rebuild_lane
from pombo.store import Store, Transaction, accounts, endpoints
from pombo.store.access import audit
from pombo.store.admin import recounting
from pombo.store.history import deliveries
from pombo.store.turn import queues
from pombo.store.vault import Vault

_ALL_ROWS = 2**31


class _Today(Struct):
    """What an account's attempts since midnight add up to."""

    day: int
    attempts: int = 0  # Those that count towards the quota.
    lanes: dict[str, Lane] = {}  # With only the counts of each endpoint's latest hour.


async def repair(store: Store, settings: Settings, remove_unreadable: bool) -> AsyncIterator[str]:
    """Mend each account that the check finds fault with. One line for each thing that is done."""
    assert settings.secret_key is not None
    vault = Vault(settings.secret_key, settings.old_secret_key)
    context = NodeContext(
        settings,
        store,
        endpoints.EndpointCache(vault),
        Random(),
    )
    async for account, _ in consistency.faulty_accounts(store, settings):
        today = await _count_today(store, account)
        try:
            # Counting a long queue can take more time than an ordinary transaction is allowed.
            async with store.migrating() as tx:
                done = [
                    line
                    for locked in await accounts.lock(tx, account.id)
                    if locked.key == account.key
                    for line in await _mend(
                        UnitOfWork(context, tx), locked, today, remove_unreadable
                    )
                ]
                if done:
                    await audit.record(tx, "account.repaired", account)
        except Unservable as error:
            done = [f"left as it is, because {error.why}"]
        for line in done:
            yield f"account {account.id}: {line}"


async def _count_today(store: Store, account: Account) -> _Today:
    """This scans the attempts of all accounts, so it takes no lock and reads an hour at a time.

    The count is used only if the ledger is lost. Such an account makes no attempts, so the count
    cannot go out of date before the lock is taken.
    """
    async with store.read() as tx:
        today = _Today(tx.now // DAY)
    midnight = today.day * DAY
    for hour in range(midnight, tx.now + 1, HOUR):
        async with store.read() as tx:
            rows = await recounting.attempts_between(tx, account.key, hour, hour + HOUR, midnight)
        for endpoint_id, charged, succeeded, failed in rows:
            today.attempts += charged
            today.lanes[endpoint_id] = Lane(hour=hour, succeeded=succeeded, failed=failed)
    return today


async def _mend(
    unit: UnitOfWork, account: Account, today: _Today, remove_unreadable: bool
) -> list[str]:
    tx, old, done = unit.tx, account.ledger, []
    policy = policy_of(unit.context.settings, account)
    [own], unreadable = await unit.context.endpoints.readable(tx, [account])
    if unreadable and remove_unreadable:
        await endpoints.remove(tx, unreadable[account.key])
        account.revision = unit.context.random.getrandbits(62)
        done += [f"removed the unreadable endpoint {each}" for each in unreadable[account.key]]

    clock = max(old.clock, tx.now, await recounting.last_tick(tx, account.key))
    ledger = account.ledger = Ledger(clock=clock, recent=old.recent)
    for endpoint_id in await recounting.endpoint_ids(tx, account.key):
        lane = old.lanes.get(endpoint_id) or today.lanes.get(endpoint_id) or Lane()
        found = await _gather(tx, endpoint_id, own.get(endpoint_id))
        lane = rebuild_lane(lane, old.clock, found, policy, tx.now)
        if ended := await recounting.fail_without_body(tx, endpoint_id, lane.generation):
            done.append(f"failed {ended} deliveries to {endpoint_id} that have no body")
            found = await _gather(tx, endpoint_id, own.get(endpoint_id))
            lane = rebuild_lane(lane, old.clock, found, policy, tx.now)
        ledger.lanes[endpoint_id] = lane
        ledger.clock = max(ledger.clock, found.last_tick + 1)

    ledger.day = max(old.day, tx.now // DAY)
    ledger.attempts = limits.attempts_today(old, tx.now)
    if not ledger.attempts and today.day == ledger.day:
        leases = [lease for lane in ledger.lanes.values() for lease in lane.leases.values()]
        started_today = [each for each in leases if each.started_at >= today.day * DAY]
        ledger.attempts = today.attempts + sum(not each.test for each in started_today)

    account.wake_at = None
    await unit.load_accounts([account])
    await unit.write()
    return [*done, f"rebuilt its ledger, with a backlog of {ledger.backlog}"]


async def _gather(tx: Transaction, endpoint_id: str, endpoint: Endpoint | None) -> Evidence:
    by_generation = await recounting.queues(tx, endpoint_id)
    by_generation.pop(TEST_GENERATION, None)
    tests = await queues.read(tx, queues.BY_DUE, [(endpoint_id, TEST_GENERATION, _ALL_ROWS)])
    sending = await deliveries.newest(tx, endpoint_id, [("sending", 0, NEVER)], None, 0, _ALL_ROWS)
    any_state = [(state, 0, NEVER) for state in get_args(DeliveryState)]
    newest = await deliveries.newest(tx, endpoint_id, any_state, None, 0, 1)
    return Evidence(
        endpoint,
        by_generation,
        tests[endpoint_id],
        sending,
        await recounting.with_bodies(tx, [each.event_id for each in sending]),
        newest[0] if newest else None,
        await endpoints.log(tx, endpoint_id, 0, _ALL_ROWS),
    )
