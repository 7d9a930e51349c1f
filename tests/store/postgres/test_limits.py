"""Each limit is exact however many nodes press on it."""

import asyncio
from collections import Counter

URLS = [f"https://h.test/{number}" for number in range(3)]


def policy(**limits):
    return {"own": {"extends": "simple", **limits}}


async def test_one_attempt_an_endpoint_and_two_an_account(nodes):
    several = await nodes.several()
    await several[0].customer(policy="strict", urls=URLS)
    await asyncio.gather(*(node.publish() for node in several * 10))
    await several[0].delivered(90)
    assert nodes.wire.peaks == {"all": 2, **dict.fromkeys(URLS, 1)}
    assert set(Counter(nodes.wire.event_ids).values()) == {3}
    await several[0].check()


async def test_the_daily_quota(nodes):
    several = await nodes.several(policies=policy(daily_attempts=20))
    await several[0].customer(policy="own")
    await asyncio.gather(*(node.publish() for node in several * 15))
    await several[0].delivered(20)
    assert await several[0].value("SELECT count(*) FROM deliveries WHERE state = 'pending'") == 25
    assert len(nodes.wire.event_ids) == 20
    await several[0].check()


async def test_the_backlog(nodes):
    several = await nodes.several(role="api", policies=policy(max_backlog=20))
    await several[0].customer(policy="own")
    await asyncio.gather(*(node.offer() for node in several * 15))
    assert await several[0].value("SELECT count(*) FROM deliveries WHERE state = 'pending'") == 20
    await several[0].check()


async def test_the_resend_rate(nodes):
    several = await nodes.several(policies=policy(resends_per_minute=5))
    await several[0].customer(policy="own")
    nodes.wire.status = 400
    events = await asyncio.gather(*(node.publish() for node in several * 4))
    await several[0].until("SELECT count(*) FROM deliveries WHERE state = 'failed'", 12)
    answers = await asyncio.gather(
        *(
            node.api.post(f"/v1/accounts/acme/deliveries/{event['deliveries'][0]['id']}/resend")
            for node, event in zip(several * 4, events, strict=True)
        )
    )
    assert Counter(answer.status_code for answer in answers) == {202: 5, 429: 7}


async def test_an_idempotency_key_makes_one_event(nodes):
    several = await nodes.several()
    await several[0].customer()
    answers = await asyncio.gather(*(node.offer(idempotency_key="once") for node in several * 10))
    assert Counter(answer.status_code for answer in answers) == {202: 1, 200: 29}
    await several[0].delivered(1)
    assert {answer.json()["id"] for answer in answers} == set(nodes.wire.event_ids)
