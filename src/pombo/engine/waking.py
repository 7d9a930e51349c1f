"""Waking every sleeping account, after a change that may let it send sooner."""

from pombo.store import Store, accounts

_WAKING_BATCH = 500


async def wake_all(store: Store) -> None:
    """Other nodes are running, so each transaction is short and never waits holding a lock."""
    after = 0
    while True:
        async with store.write() as tx:
            sleeping = await accounts.sleeping(tx, after, _WAKING_BATCH)
            if not sleeping:
                return
            woken = await accounts.wake(tx, sleeping, wait=False)
        for key in set(sleeping) - woken:
            async with store.write() as tx:
                await accounts.wake(tx, [key], wait=True)
        after = sleeping[-1]
