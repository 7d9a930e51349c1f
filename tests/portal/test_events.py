"""Finding, following and exporting events in the portal and the console."""

import html
import re

import pytest

from pombo.domain.outcome import Outcome
from pombo.domain.times import HOUR
from pombo.operations.search import finding
from pombo.server.front import create_front
from pombo.telemetry.chart_totals import ChartTotals
from tests.portal.visitor import customer, operator, prose
from tests.support.pulling import new_consumer
from tests.support.world import URL, sqlite_only, stamp

pytestmark = sqlite_only


@pytest.fixture
def world_options():
    policies = {"small": {"extends": "simple", "daily_attempts": 1, "max_endpoints": 30}}
    return {"app": create_front, "default_policy": "simple", "policies": policies}


async def follow(visitor, response, words):
    """Click the first link with these words."""
    found = re.search(rf'href="([^"]*)"[^>]*>(<strong>)?{re.escape(words)}<', response.text)
    return await visitor.http.get(response.url.join(html.unescape(found[1])))


async def test_one_box_finds_an_event_by_id_tag_or_text(world):
    await world.account()
    await world.endpoint()
    tagged = await world.publish(tags=["<b>1234"])
    quoted = await world.publish(data={"note": "about <b>1234"})
    for visitor, more in (
        (await customer(world), {}),
        (await operator(world), {"account": "acme"}),
    ):
        by_tag = await visitor.get("events", q=" <b>1234 ", **more)
        assert tagged["id"] in by_tag.text and quoted["id"] not in by_tag.text
        assert "<b>" not in by_tag.text
        by_text = await follow(visitor, by_tag, "Search the bodies instead")
        assert quoted["id"] in by_text.text and tagged["id"] not in by_text.text
        for text in (tagged["id"], tagged["deliveries"][0]["id"]):
            assert "Attempt 1" in await visitor.text("events", q=text, **more)
    assert tagged["id"] in await visitor.text("events", q="<b>1234")
    assert "name the account" in await visitor.text("events", q="about")
    assert "No account has this id" in (await visitor.get("events", account="nobody")).text


async def test_a_search_that_stops_early_says_how_far_it_got(world, monkeypatch):
    monkeypatch.setattr(finding, "_PAGE_EVENTS", 2)
    monkeypatch.setattr(finding, "_STEP_EVENTS", 2)
    await world.account()
    oldest, *_ = await world.publish_many(3)
    visitor = await customer(world)
    first = await visitor.get("events", q='"n":0')
    assert "Searched back to" in first.text and "No events match" not in first.text
    assert oldest["id"] in (await follow(visitor, first, "Next page")).text


async def test_search_story_and_export_keep_to_the_session(world):
    await world.account()
    await world.endpoint("https://live.test/token")
    await world.endpoint("https://sandbox.test/token", environment="sandbox")
    live = await world.publish(tags=["t"])
    own = await world.publish(environment="sandbox", tags=["t"], idempotency_key="private")
    visitor = await customer(world, environment="sandbox", read_only=True)
    export = {"format": "jsonl", "bodies": "on"}
    for path, query in [
        ("events", {}),
        ("events", {"q": "t"}),
        ("events", {"q": '"n"'}),
        (f"events/{own['id']}", {}),
        ("events/export", export),
        ("events/export", {"format": "csv"}),
    ]:
        text = await visitor.text(path, **query)
        assert own["id"] in text
        assert not re.search(f"{live['id']}|live.test|/token|private", text)
    for query in ({"q": live["id"]}, {"environment": "production"}, {"q": "private"}):
        assert "No events match" in await visitor.text("events", **query)
    assert (await visitor.get("events/export", environment="production", **export)).is_error
    entry = (await world.pages("/v1/audit", action="events.exported"))[0]
    assert (entry["via"], entry["environment"]) == ("portal", "sandbox")
    whole = await (await customer(world)).get("events/export", **export)
    assert "https://live.test/token" in whole.text
    assert whole.headers["content-disposition"] == 'attachment; filename="events.jsonl"'


async def test_the_story_says_why_an_endpoint_got_nothing_and_what_a_delivery_waits_for(world):
    await world.account(policy="small")
    await world.endpoint()
    picky = await world.endpoint(URL + "/picky", event_types=["invoice.*"])
    await world.publish()
    waiting = await world.deliver()
    await world.advance(HOUR)
    await world.edit(picky, event_types=["refund.*"])
    visitor = await customer(world)
    story = prose(await visitor.get(f"events/{waiting['event_id']}"))
    assert f"{URL}/picky The endpoint does not take this event type. The endpoint has cha" in story
    for text in (story, prose(await visitor.get(f"deliveries/{waiting['id']}"))):
        assert re.search(r"The quota resets at [^:]*8[^:]*00:00", text)
        assert "Next attempt" not in text
    assert "A cota é renovada" in await visitor.text(f"deliveries/{waiting['id']}", lang="pt-BR")


async def test_the_story_tells_apart_endpoints_that_share_a_broker(world):
    await world.account()
    for name, answer in (("Billing", Outcome()), ("Stock", Outcome(error="credentials_wrong"))):
        login = {"username": "u", "password": "hidden-word", "exchange": name}
        await world.endpoint("amqps://h.test/", kind="rabbitmq", rabbitmq=login, description=name)
        world.sender.script(answer)
    event = await world.publish()
    for visitor in (await customer(world), await operator(world)):
        story = prose(await visitor.get("events", q=event["id"]))
        assert re.search("RabbitMQ Billing Delivered .* RabbitMQ Stock .* Access denied", story)
        assert not re.search("HTTP|None|hidden-word", story)


async def test_the_story_and_the_export_of_an_event_that_is_pulled(world):
    await world.account()
    consumer = await new_consumer(world.api)
    event, visitor = await world.publish(), await customer(world)
    page = f"events/{event['id']}"
    assert re.search("Pull Pending .* consumer to fetch it", prose(await visitor.get(page)))
    await consumer.acknowledge(await consumer.fetch())
    story = prose(await visitor.get(page))
    assert "Pull Delivered" in story and not re.search("HTTP|None", story)
    exported = await visitor.text("events/export", format="csv")
    assert f'"pull://{consumer.endpoint["id"]}","event","delivered"' in exported


async def test_a_failed_delivery_shows_that_its_event_has_since_arrived(world):
    await world.account()
    endpoint = await world.endpoint()
    world.sender.script(404)
    failed, visitor = await world.deliver(), await customer(world)
    page = f"deliveries/{failed['id']}"
    assert "/resend" in await visitor.text(page)
    await visitor.post(f"{page}/resend")
    assert "Arrived later" in await visitor.text(f"endpoints/{endpoint['id']}", state="failed")
    after = await visitor.get(page)
    assert "has since arrived" in after.text and "/resend" not in after.text
    assert "confirmed that it received" in (await follow(visitor, after, "See the resend")).text


async def test_filters_apply_together_in_an_endpoints_history(world):
    await world.account()
    page = f"endpoints/{(await world.endpoint())['id']}"
    paid, other = await world.deliver("invoice.paid"), await world.deliver("order.paid")
    visitor = await customer(world)

    async def shown(**query):
        text = await visitor.text(page, **query)
        return [each for each in (paid, other) if f"deliveries/{each['id']}" in text]

    assert await shown(event_type="invoice.*") == [paid]
    assert await shown(event=paid["id"], event_type="invoice.*", state="delivered") == [paid]
    for unmet in ({"state": "failed"}, {"event_type": "order.*"}, {"until": stamp(world.now - 1)}):
        assert await shown(event=paid["event_id"], **unmet) == []
    assert "optional * at the end" in await visitor.text(page, event_type="*.paid")


@pytest.mark.parametrize(
    "query",
    [
        {"until": "9999-12-31T23:59"},
        {"until": "9999-12-31T23:59-03:00"},
        {"until": "+010000-01-01T02:59:00.000Z"},
        {"since": "0001-01-01T00:00+09:00"},
        {"since": "0000-12-31T15:00:00.000Z"},
    ],
)
async def test_a_time_at_the_end_of_the_calendar_is_no_error(world, query):
    await world.account()
    endpoint = await world.endpoint()
    event, visitor = await world.publish(), await customer(world)
    for path, more in [
        (f"endpoints/{endpoint['id']}", {}),
        ("events", {}),
        ("events/export", {"format": "csv"}),
    ]:
        assert event["id"] in await visitor.text(path, **query, **more)
        assert "Give a date and a time" in (await visitor.get(path, since="soon", **more)).text


async def test_the_overview_names_who_is_losing_events_and_leads_to_the_attempts(world):
    totals = ChartTotals(world.engine.store, world.engine.counters)
    await world.account(name="Acme Ltda")
    await world.endpoint()
    await world.account("idle", policy="small")
    for number in range(26):
        await world.act(await world.endpoint(f"https://{number}.test/", "idle"), "pause")
    await world.publish_many(20, account="idle")
    world.sender.script(*[400] * 9)
    await world.publish_many(10)
    await totals.flush()

    console = await operator(world)
    overview = await console.get()
    assert "Acme Ltda acme · 1 endpoint HTTP 400 Rejected 9 0" in prose(overview)
    by_reason = await follow(console, overview, "9")
    assert "idle" not in by_reason.text
    failed = await follow(console, by_reason, "9")
    assert failed.text.count('class="badge failed"') == 9
    assert "Attempt 1" in (await follow(console, failed, "order.paid")).text

    of_account = await follow(console, overview, "idle")
    last = await follow(console, of_account, "Next page")
    assert (of_account.text.count(".test<"), last.text.count(".test<")) == (25, 1)
    waiting = await follow(console, await follow(console, last, "20"), "order.paid")
    assert "Waiting for the endpoint to be resumed" in waiting.text
