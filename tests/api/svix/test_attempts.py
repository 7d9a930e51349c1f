from pombo.domain.outcome import Outcome
from pombo.domain.times import HOUR, MINUTE, SECOND
from tests.support.world import HOLD, START, sqlite_only, stamp

OF_ENDPOINT = "attempt/endpoint/main"


async def test_an_endpoints_attempts_are_in_the_order_they_were_made(world, svix):
    made = await svix.endpoint()
    own = await world.get(f"/endpoints/{made['id']}")
    world.sender.script(Outcome(status_code=503, excerpt=b"busy"), 200, "timeout")
    retried = (await svix.message())["id"]
    await world.advance(SECOND)
    prompt = (await svix.message())["id"]
    await world.advance(5 * MINUTE)
    await world.act(own, "pause")
    held = (await svix.message())["id"]
    await world.advance(HOUR)
    await world.act(own, "activate")

    newest_first = [held, retried, retried, prompt, retried]
    assert await svix.all(OF_ENDPOINT, "msgId", limit=1) == newest_first
    assert await svix.all(OF_ENDPOINT, "responseStatusCode") == [200, 200, 0, 200, 503]
    assert await svix.all(OF_ENDPOINT, "response", status=2) == ["timeout", "busy"]
    assert await svix.all(OF_ENDPOINT, "msgId", status=0) == [held, retried, prompt]
    assert await svix.all(OF_ENDPOINT, status=3) == []
    for code_class, count in ((0, 1), (200, 3), (400, 0), (500, 1)):
        assert len(await svix.all(OF_ENDPOINT, status_code_class=code_class)) == count
    assert await svix.all(OF_ENDPOINT, "msgId", after=stamp(START + 30 * MINUTE)) == [held]
    assert await svix.all(OF_ENDPOINT, "msgId", before=stamp(START + 2 * SECOND)) == [
        prompt,
        retried,
    ]
    assert await svix.all(OF_ENDPOINT, "msgId", after=stamp(START + SECOND)) == newest_first[:3]


async def test_a_messages_attempts_are_listed_read_and_expunged(world, svix):
    await svix.endpoint()
    other = await svix.endpoint("other", url="https://other.test/")
    world.sender.script(Outcome(status_code=500, excerpt=b"oops"), url="https://other.test/")
    await svix.message(eventId="m")
    assert len(await svix.all("attempt/msg/m", limit=1)) == 2
    [failed] = (await svix("GET", "attempt/msg/m", endpoint_id="other"))["data"]
    assert (failed["endpointId"], failed["statusText"], failed["response"]) == (
        other["id"],
        "fail",
        "oops",
    )
    assert await svix.all("msg/m/endpoint/other/attempt", "response", with_content=False) == ["{}"]
    assert await svix.all("msg/m/endpoint", "status", limit=1) == [0, 3]

    path = f"msg/m/attempt/{failed['id']}"
    assert await svix("GET", path) == failed
    await svix("DELETE", f"{path}/content")
    await svix("DELETE", "endpoint/other")
    assert await svix("GET", path) == failed | {"response": "EXPUNGED", "url": "https://other.test"}
    await svix.message(eventId="n")
    assert await svix.refused("GET", f"msg/n/attempt/{failed['id']}") == (404, "not_found")


async def test_an_endpoints_messages_have_the_status_of_their_latest_delivery(world, svix):
    await world.account(policy="simple")
    own = await world.endpoint(external_id="main")
    world.sender.script(200, 400, 400, 503, HOLD)
    for name in ("ok", "failed", "resent", "retrying", "in-flight"):
        await svix.message(eventId=name)
    await svix("POST", "msg/resent/endpoint/main/resend")
    await world.act(own, "pause")
    for name in ("waiting", "erased"):
        await svix.message(eventId=name)
    await svix("DELETE", "msg/erased/content")

    async def having(**query):
        return await svix.all("endpoint/main/msg", "eventId", **query)

    assert len(await having()) == 7
    assert [await having(status=status) for status in range(4)] == [
        ["resent", "ok"],
        ["waiting"],
        ["erased", "failed"],
        ["in-flight", "retrying"],
    ]
    assert await svix.all("endpoint/main/msg", "statusText", status=4, expanded_statuses=True) == [
        "canceled"
    ]
    assert await svix.all("attempt/msg/resent", "triggerType") == [1, 0]


async def test_resending_what_waits_for_a_retry_tries_it_now_and_costs_no_retry(world, svix):
    await svix.endpoint()
    world.sender.always(500)
    await svix.message(eventId="m")
    for _ in range(15):
        await svix("POST", "msg/m/endpoint/main/resend")
    assert len(world.sender.sent) == 16
    world.sender.always(200)
    await world.advance(MINUTE)
    assert await svix.all("endpoint/main/msg", "statusText") == ["success"]


@sqlite_only
async def test_a_resend_that_cannot_be_made_is_refused(world, svix):
    await world.account(policy="simple")
    await svix.message(eventId="early")
    await svix.endpoint()
    world.sender.script(200, 503)
    for name in ("erased", "scheduled"):
        await svix.message(eventId=name)
    await svix("DELETE", "msg/erased/content")
    for name, expected in (
        ("early", (409, "not_resendable")),
        ("erased", (400, "missing_payload")),
        ("scheduled", (409, "not_resendable")),
    ):
        assert await svix.refused("POST", f"msg/{name}/endpoint/main/resend") == expected
