import pytest

from pombo.store import accounts


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
async def test_a_turn_that_was_overtaken_before_its_lock_does_not_act_in_the_past(world):
    await world.account()
    async with world.engine.context.open() as unit:
        await world.advance(1000)
        await world.publish()
        locked = await accounts.lock_free(unit.tx, ["acme"])
        await unit.load_accounts(await accounts.read_locked(unit.tx, locked))
        assert unit.locked_accounts["acme"].now == world.now
