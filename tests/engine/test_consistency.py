import pytest

from pombo.domain.times import DAY
from pombo.engine import consistency
from tests.support.world import HOLD, World

PENDING = "WHERE state = 'pending'"


@pytest.fixture
async def busy(tmp_path, database):
    """One delivery delivered, one waiting for a retry, and one in flight."""
    async with World(tmp_path, database) as world:
        await world.account(policy="simple")
        await world.endpoint()
        world.sender.script(200, 503, HOLD)
        for _ in range(3):
            await world.deliver()
        await world.check()
        yield world


@pytest.mark.parametrize(
    ("damage", "reported"),
    [
        (f"DELETE FROM deliveries {PENDING}", "counts 1 pending deliveries, but has 0"),
        ("UPDATE deliveries SET state = 'failed' WHERE state = 'sending'", "1 leases"),
        ("UPDATE accounts SET backlog = 7", "its backlog is 7"),
        ("UPDATE accounts SET wake_at = NULL", "before its wake_at"),
        (f"UPDATE accounts SET wake_at = wake_at + {DAY}", "before its wake_at"),
        (f"UPDATE deliveries SET due_at = due_at - 1 {PENDING}", "before its due_at"),
        (f"UPDATE deliveries SET deadline = deadline - {DAY // 2} {PENDING}", "expires_at"),
        (f"UPDATE deliveries SET generation = 9 {PENDING}", "nothing will send or end"),
        ("DELETE FROM bodies", "1 pending deliveries with no body"),
        ("DELETE FROM events", "3 rows of deliveries have no row in events"),
        ("DELETE FROM deliveries", "2 rows of attempts have no row in deliveries"),
        ("DELETE FROM accounts", "3 rows of events have no row in accounts"),
        ("UPDATE accounts SET ledger = '['", "cannot be read"),
        ("UPDATE endpoints SET id = 'ep_other'", "cannot be decrypted"),
    ],
)
async def test_damage_is_reported(busy, damage, reported):
    async with busy.engine.store.write() as tx:
        await tx.run_script(damage)
    assert reported in "\n".join(await consistency.problems(busy.engine.store, busy.settings))
