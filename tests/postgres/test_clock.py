import pytest

from pombo.store import accounts


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
async def test_a_turn_that_was_overtaken_before_its_lock_does_not_act_in_the_past(world):
    await world.account()
    async with world.engine.desks.open() as desk:
        await world.advance(1000)
        await world.publish()
        locked = await accounts.lock_free(desk.tx, ["acme"])
        await desk.open_books(await accounts.read_locked(desk.tx, locked))
        assert desk.books["acme"].now == world.now
