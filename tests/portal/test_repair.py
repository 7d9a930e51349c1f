"""What the pages say while an endpoint is in trouble, and while it is being mended."""

import base64
import hmac
import html
import re

import pytest
from standardwebhooks import Webhook

from pombo.domain import causes
from pombo.domain.outcome import Outcome
from pombo.domain.times import DAY, HOUR
from pombo.operations import resending
from pombo.portal.rendering import environment
from tests.portal.visitor import customer, prose
from tests.support.world import sqlite_only


@pytest.fixture
async def endpoint(world):
    await world.account()
    return await world.endpoint()


@pytest.fixture
def page(endpoint):
    return f"endpoints/{endpoint['id']}"


async def recover_as_offered(visitor, page):
    since = re.search(r'name="since" value="(.*?)"', await visitor.text(f"{page}/recover"))[1]
    return prose(await visitor.post(f"{page}/recover", since=since))


async def test_recover_reaches_back_past_a_long_pause_and_a_second_stop(world, endpoint, page):
    world.sender.always(503)
    await world.publish_many(3)
    await world.act(endpoint, "pause")
    await world.advance(3 * DAY)
    world.sender.always(401)
    await world.publish()
    visitor = await customer(world)
    await visitor.post(f"{page}/activate")
    world.sender.always(200)
    assert f'{page}/recover">Recover missed events' in (await visitor.post(f"{page}/activate")).text
    assert "4 events were queued" in await recover_as_offered(visitor, page)


async def test_recover_counts_what_only_the_platform_can_and_what_expired(world, endpoint, page):
    world.sender.always(404)
    resent, *_ = [await world.deliver() for _ in range(3)]
    world.sender.script(200)
    await world.call("POST", f"/deliveries/{resent['id']}/resend")
    await world.advance(8 * DAY)
    await world.publish_many(4)
    await world.edit(endpoint, url="https://h.test/mended")
    world.sender.always(200)
    visitor = await customer(world)
    await visitor.post(f"{page}/test-and-activate")
    said = await recover_as_offered(visitor, page)
    assert "4 events were missed before the URL" in said and "2 missed events have expired" in said
    assert "nothing to recover" not in said

    await world.act(endpoint, "recover", since=endpoint["created_at"], include_changed=True)
    assert "missed before the URL" not in await recover_as_offered(visitor, page)


@sqlite_only
async def test_a_count_that_was_cut_short_says_so(world, endpoint, page, monkeypatch):
    monkeypatch.setattr(resending, "_MAX_EXPIRED", 2)
    world.sender.always(404)
    await world.publish_many(3)
    await world.advance(8 * DAY)
    assert "2+ missed events" in await recover_as_offered(await customer(world), page)


@sqlite_only
async def test_a_refused_recover_keeps_its_form(world, endpoint, page):
    visitor = await customer(world)
    for _ in range(6):
        answer = await visitor.post(f"{page}/recover", since="2030-01-02T03:04")
    assert answer.status_code == 429 and 'value="2030-01-02T03:04"' in answer.text
    for since in ("9999-12-31T23:59", "0001-01-01T00:00", "+010000-01-01T02:59:00.000Z"):
        assert (await visitor.post(f"{page}/recover", since=since, count="1")).status_code == 200
    answer = await visitor.post(f"{page}/recover", since="yesterday")
    assert "Give a date and a time" in answer.text and 'name="since"' in answer.text


@sqlite_only
async def test_an_endpoint_that_stops_again_is_not_called_active(world, endpoint, page):
    world.sender.always(401)
    await world.publish_many(2)
    said = prose(await (await customer(world)).post(f"{page}/activate"))
    assert "has stopped again" in said and "Paused since" in said
    assert "The endpoint is active" not in said


@pytest.mark.parametrize("status", [401, 410])
async def test_the_answer_that_stopped_an_endpoint_is_on_its_page(world, endpoint, page, status):
    await world.endpoint("https://h.test/other")
    world.sender.script(404, Outcome(status_code=status, excerpt=b"We moved"), url=endpoint["url"])
    await world.publish()
    deliveries = (await world.publish())["deliveries"]
    [stopper] = [each for each in deliveries if each["endpoint_id"] == endpoint["id"]]
    await world.publish_many(30)
    text = await (await customer(world)).text(page)
    assert f"HTTP {status}" in text and "We moved" in text
    assert f'{stopper["id"]}">See the delivery that stopped it' in text

    await world.advance(8 * DAY)
    assert "We moved" not in await (await customer(world)).text(page)
    await world.advance(30 * DAY)
    assert "See failed deliveries" in await (await customer(world)).text(page)


@sqlite_only
async def test_a_passed_test_says_that_activation_is_still_needed(world):
    await world.account()
    visitor, page = (
        await customer(world),
        f"endpoints/{(await world.endpoint(verified=False))['id']}",
    )
    passed = await visitor.post(f"{page}/test")
    assert "no events until it is activated" in passed.text and f'{page}/activate"' in passed.text
    await visitor.post(f"{page}/activate")
    assert "no events until" not in (await visitor.http.get(passed.url)).text
    await visitor.post(f"{page}/pause")
    assert "no events until it is resumed" in (await visitor.post(f"{page}/test")).text


@sqlite_only
async def test_the_page_says_when_an_old_secret_ends(world, endpoint, page):
    visitor = await customer(world)
    rotated = await visitor.post(f"{page}/rotate", grace="1h")
    assert "also signs requests until 7 Jan 2030, 13:00:00 UTC" in prose(rotated)
    await world.advance(HOUR)
    assert "also signs" not in await visitor.text(page)


@sqlite_only
async def test_the_helps_formula_answers_the_challenge(world, endpoint):
    text = await (await customer(world)).text("help")
    names = {
        "secret": endpoint["secret"],
        "challenge": "abc",
        "base64_decode": base64.b64decode,
        "base64_encode": lambda data: base64.b64encode(data).decode(),
        "hmac_sha256": lambda key, message: hmac.digest(key, message.encode(), "sha256"),
    }
    exec(html.unescape(re.search(r">(bytes = .*?)</pre>", text, re.S)[1]), names)
    assert names["answer"] == Webhook(endpoint["secret"]).endpoint_verification_response("abc")


@sqlite_only
async def test_the_advice_fits_the_failure(world, endpoint):
    visitor = await customer(world)
    for answer, advice in [
        (400, "current secret"),
        (402, "asks for payment"),
        (408, "gave up waiting"),
        (409, "already has this event"),
        (413, "larger than your server accepts"),
        (415, "application/json"),
        (422, "refused its content"),
        (451, "should say why"),
        (503, "down or overloaded"),
        (Outcome(status_code=500, error="response_too_large"), "Look in its logs"),
        (Outcome(status_code=404, error="response_too_large"), "Check its path"),
        (Outcome(status_code=200, error="response_too_large"), "an empty body"),
        (Outcome(error="timeout", cause="timeout_connect"), "no firewall"),
        (Outcome(error="timeout", cause="timeout_answer"), "Answer first"),
        (Outcome(error="tls_error", cause="not_tls"), "Check the port"),
        (Outcome(error="connection_error", cause="proxy_failed"), "on our side"),
    ]:
        world.sender.script(answer)
        said = prose(await visitor.get(f"deliveries/{(await world.deliver())['id']}"))
        assert advice in said, answer
        assert ("signature" in said) == (answer == 400)
        assert ("empty body" in said) == (advice == "an empty body")


def test_advice_is_only_for_causes_that_exist():
    advice = environment("en").get_template("advice.html").module
    assert advice.by_cause.keys() <= causes.SENTENCES.keys()
