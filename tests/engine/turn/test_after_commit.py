"""When a busy node starts a turn's attempts and answers its publishers."""

import msgspec
import pytest

from pombo.engine.turn import intake
from pombo.models import NewEvent
from tests.support.world import HOLD


@pytest.fixture
def world_options():
    wide = {"extends": "strict", "endpoint_concurrency": 100, "account_concurrency": 100}
    return {"policies": {"wide": wide}}


@pytest.mark.parametrize(("policy", "at_once", "slots"), [("strict", 1, 1), ("wide", 0, 100)])
async def test_answers_and_many_attempts_wait_for_the_next_turn(world, policy, at_once, slots):
    await world.account(policy=policy)
    await world.endpoint()
    world.sender.always(HOLD)
    engine, new = world.engine, NewEvent("a", msgspec.Raw(b"1"))
    answers = [engine.inbox.publish(intake.check(engine.context, "acme", new)) for _ in range(200)]

    await engine.loop.step(scan_due=False)
    assert (len(engine.in_flight.tasks), answers[0].done()) == (at_once, False)
    await engine.loop.step(scan_due=False)
    assert (len(engine.in_flight.tasks), answers[0].done()) == (slots, True)
    await world.settle()
    assert all(answer.done() for answer in answers)
