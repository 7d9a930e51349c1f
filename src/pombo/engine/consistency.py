"""Checking that the counters equal the rows, and that nothing waits for a turn that never comes.

Each account is read in a snapshot of its own, so this is safe beside running nodes.
"""

from collections.abc import AsyncIterator
from random import Random

from pombo.config import Settings
from pombo.domain.records import TEST_GENERATION, Account, Lane
from pombo.domain.times import NEVER, SECOND
from pombo.domain.unservable import Unservable
from pombo.engine.unit_of_work import policy_of
from pombo.rules import overdue
from pombo.rules.dispatch import LEASE_MARGIN
from pombo.rules.locked_account import Changes, LockedAccount
from pombo.rules.rebuilding import Queue, batches_of
from pombo.store import Store, Transaction, accounts, holds
from pombo.store.admin import recounting
from pombo.store.endpoints import EndpointCache
from pombo.store.turn import queues
from pombo.store.vault import Vault

_ACCOUNTS = 500
# A node with no capacity to send postpones an account's turn by less than this.
_LONGEST_POSTPONEMENT = SECOND


async def problems(store: Store, settings: Settings) -> list[str]:
    """One line for each thing that is wrong."""
    found = [
        f"account {account.id}: {fault}"
        async for account, faults in faulty_accounts(store, settings)
        for fault in faults
    ]
    for ownership in recounting.OWNERSHIPS:
        if count := await _count_orphans(store, ownership):
            found.append(f"{count} rows of {ownership.table} have no row in {ownership.owner}")
    return found


async def faulty_accounts(
    store: Store, settings: Settings
) -> AsyncIterator[tuple[Account, list[str]]]:
    assert settings.secret_key is not None
    endpoints = EndpointCache(Vault(settings.secret_key, settings.old_secret_key))
    async for key in _account_keys(store):
        async with store.read() as tx:
            account = (await accounts.with_keys(tx, [key])).get(key)
            if account is None:
                continue
            faults = [each async for each in _check_account(tx, settings, endpoints, account)]
        if faults:
            yield account, faults


async def _account_keys(store: Store) -> AsyncIterator[int]:
    keys = [0]
    while keys:
        async with store.read() as tx:
            keys = await recounting.account_keys(tx, keys[-1], _ACCOUNTS)
        for key in keys:
            yield key


async def _count_orphans(store: Store, ownership: recounting.Ownership) -> int:
    total = 0
    after: int | str | None = ownership.first
    while after is not None:
        async with store.read() as tx:
            count, after = await recounting.orphans(tx, ownership, after)
        total += count
    return total


async def _check_account(
    tx: Transaction, settings: Settings, endpoints: EndpointCache, account: Account
) -> AsyncIterator[str]:
    try:
        [own] = await endpoints.load(tx, [account])
        policy = policy_of(settings, account)
    except Unservable as error:
        yield error.why
        return
    hold = await holds.get_service_hold(tx)
    locked = LockedAccount(
        account, own, policy, settings.retention.bodies_us, Changes(tx.now), Random(), hold
    )
    if (backlog := await recounting.stored_backlog(tx, account.key)) != locked.ledger.backlog:
        yield f"its backlog is {backlog}, but its endpoints' add up to {locked.ledger.backlog}"
    for endpoint_id in sorted({*await recounting.endpoint_ids(tx, account.key), *locked.lanes}):
        async for fault in _check_lane(tx, locked, endpoint_id):
            yield f"endpoint {endpoint_id} {fault}"

    wake_at, due_at, account.wake_at = account.wake_at, account.due_at, None
    offers = {endpoint_id: lane.offers_at for endpoint_id, lane in locked.lanes.items()}
    overdue.schedule_next_wake(locked, tx.now + LEASE_MARGIN)
    if wake_at is None or wake_at > tx.now:  # Otherwise a turn is about to work them out again.
        for endpoint_id, lane in locked.lanes.items():
            if _is_late(offers[endpoint_id], lane.offers_at, tx.now):
                yield f"endpoint {endpoint_id} has something to fetch before its offers_at"
    if _is_late(wake_at, account.wake_at, tx.now + _LONGEST_POSTPONEMENT):
        yield "it has work to do before its wake_at"
    if _is_late(due_at, account.due_at, tx.now):
        yield "it has a delivery that is due before its due_at"


async def _check_lane(
    tx: Transaction, locked: LockedAccount, endpoint_id: str
) -> AsyncIterator[str]:
    endpoint, lane = locked.endpoints.get(endpoint_id), locked.lanes.get(endpoint_id, Lane())
    leases = {created_at: lease.number for created_at, lease in lane.leases.items()}
    if leases != (sending := await recounting.sending(tx, endpoint_id)):
        yield f"has {len(leases)} leases that do not match its {len(sending)} attempts in flight"
    if endpoint and lane.batches != (batches_of(lane.leases) if endpoint.is_pulled else None):
        yield "has batches that do not match its leases"

    generations = await recounting.queues(tx, endpoint_id)
    tests = generations.pop(TEST_GENERATION, Queue())
    queue = generations.pop(lane.generation, Queue())
    if queue.count != lane.pending:
        yield f"counts {lane.pending} pending deliveries, but has {queue.count}"
    if tests.count > len(lane.tests):
        yield f"counts {len(lane.tests)} waiting tests, but has {tests.count}"
    if generations.keys() - {cut.generation for cut in lane.cuts}:
        yield "has pending deliveries that nothing will send or end"
    if queue.count and (lost := await recounting.without_body(tx, endpoint_id, lane.generation)):
        yield f"has {lost} pending deliveries with no body"

    if queue.count and endpoint and endpoint.ordered:  # Only the oldest can be due.
        oldest = endpoint_id, lane.generation, 1, 0
        [head] = (await queues.read(tx, queues.BY_AGE_AFTER, [oldest]))[endpoint_id]
        queue.due_at = None if lane.leases else head.due_at
    if _is_late(lane.due_at, queue.due_at, tx.now):
        yield "has a delivery that is due before its due_at"
    if _is_late(lane.expires_at, queue.deadline, tx.now):
        yield "has a delivery that expires before its expires_at"


def _is_late(bound: int | None, needed_at: int | None, now: int) -> bool:
    """A stored time may be earlier than is needed, and one that has passed is never late."""
    return needed_at is not None and (NEVER if bound is None else bound) > max(needed_at, now)
