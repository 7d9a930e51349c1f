import html
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pombo.domain.outcome import Outcome
from pombo.domain.times import DAY, HOUR, MINUTE
from pombo.operations.pages import portal_queries
from pombo.portal.customer.forms import read_values, write_values
from tests.portal.visitor import customer, operator
from tests.support.world import URL, path_of, stamp

MARKUP = "<i onclick='x'>\"</pre></textarea>"


@pytest.fixture
async def endpoint(world):
    await world.account()
    return await world.endpoint()


@pytest.fixture
def page(endpoint):
    return f"endpoints/{endpoint['id']}"


def listed(text):
    return re.findall(r'class="cover" href="[^"]*/deliveries/(\w+)"', text)


async def test_an_edit_says_what_it_would_cancel_before_it_does(world, endpoint, page):
    await world.act(endpoint, "pause")
    await world.publish_many(3)
    visitor = await customer(world)
    asked = await visitor.post(f"{page}/edit", url="https://h.test/new")
    assert "cancels 3 waiting deliveries" in asked.text
    await visitor.post(f"{page}/edit", url=URL, description="Only this")
    saved = await world.get(path_of(endpoint))
    assert (saved["url"], saved["description"], saved["backlog"]) == (URL, "Only this", 3)
    await visitor.post(f"{page}/edit", url="https://h.test/new", confirmed="1")
    assert len(await world.deliveries(endpoint, state="cancelled")) == 3


async def test_a_form_keeps_masked_values_and_reads_types_and_filters(world, endpoint, page):
    await world.edit(endpoint, url="https://u:p@h.test/", headers={"X-Key": "kept"})
    await (await customer(world)).post(
        f"{page}/edit",
        url="https://***@h.test/",
        event_types=["a.b", " order.*,c "],
        filter_name=["n", ""],
        filter_value=['1, "2", three', ""],
        headers_name="X-Key",
        headers_value="***",
        confirmed="1",
    )
    saved = await world.act(endpoint, "test") and await world.get(path_of(endpoint))
    assert set(saved["event_types"]) == {"a.b", "order.*", "c"}
    assert set(saved["filter"]["n"]) == {1, "2", "three"}
    assert world.sender.sent[-1].request.url == "https://u:p@h.test/"
    assert "kept" in repr(world.sender.sent[-1].request.headers)


SCALARS = st.text() | st.sampled_from(["1", "null", " a", "a,b", '"', None, True, 1.5, -7])


@settings(derandomize=True, deadline=None)
@given(st.lists(SCALARS))
def test_filter_values_read_back_as_they_were(values):
    assert repr(read_values(write_values(values))) == repr(values)


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"url": "http://h.test/"}, "starts with https://"),
        ({"url": "not a URL"}, "Give a complete URL"),
        ({"event_types": "a*b"}, "Each is letters"),
        ({"filter_name": "status", "filter_value": ""}, "at least one value"),
        ({"headers_name": "Host", "headers_value": "x"}, "is reserved"),
        ({"headers_name": ["A", "A"], "headers_value": ["1", "2"]}, "Another row has this name"),
    ],
)
@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
async def test_a_bad_form_says_what_to_fix_and_loses_nothing(world, endpoint, fields, advice):
    form = {"url": URL, "description": "Typed with care", **fields}
    response = await (await customer(world)).post("endpoints/new", **form)
    assert response.status_code == 422
    assert advice in response.text
    assert "Typed with care" in response.text
    assert "aria-invalid" in response.text


async def test_bad_queries_and_huge_forms_get_a_page(world, endpoint, page):
    visitor = await customer(world)
    for name in ("state", "event_type", "cursor", "event", "test", "done", "lang"):
        assert (await visitor.get(page, **{name: "\0é"})).status_code == 200
    assert (await visitor.post("endpoints/new", url="x" * 600_000)).status_code == 413
    many = {f"f{number}": "" for number in range(5000)}
    assert (await visitor.post("endpoints/new", **many)).status_code == 413


async def test_history_is_paged_filtered_and_searched(world, endpoint, page):
    await world.publish_many(25)
    await world.advance(HOUR)
    world.sender.script(404)
    failed = await world.deliver("order.lost")
    visitor = await customer(world)
    first = await visitor.text(page)
    second = await visitor.text(
        page + html.unescape(re.search(r'rel="next" href="(.*?)#', first)[1])
    )
    assert listed(first) + listed(second) == [d["id"] for d in await world.deliveries(endpoint)]
    for query in (
        {"state": "failed"},
        {"event_type": "order.lost"},
        {"since": stamp(world.now - MINUTE)},
        {"event": f" {failed['event_id'].upper()} "},
    ):
        assert listed(await visitor.text(page, **query)) == [failed["id"]]


async def test_a_delivery_says_why_it_cannot_be_resent(world, endpoint, page):
    path = f"deliveries/{(await world.deliver())['id']}"
    visitor = await customer(world)
    answers = [await visitor.post(f"{path}/resend") for _ in range(6)]
    assert [answer.status_code for answer in answers] == [200] * 5 + [429]
    assert "Try again in 1 minute" in answers[-1].text
    await world.advance(8 * DAY)
    visitor = await customer(world)
    assert "so it cannot be sent again" in await visitor.text(path)
    await visitor.post(f"{page}/remove")
    assert "The endpoint is not active" in await visitor.text(path)
    assert (await visitor.get(page)).status_code == 404


async def test_a_disabled_endpoint_is_tested_activated_and_recovered(world, endpoint, page):
    world.sender.script(410)
    await world.publish_many(3)
    visitor = await customer(world)
    assert "Disabled since" in await visitor.text(page)
    activated = await visitor.post(f"{page}/test-and-activate")
    offer = re.search(r'/(recover)">Recover missed events', activated.text)[1]
    since = re.search(r'name="since" value="(.*?)"', await visitor.text(f"{page}/{offer}"))[1]
    counted = await visitor.post(f"{page}/recover", since=since, count="1")
    assert "3 events are left" in counted.text
    assert "3 events were queued" in (await visitor.post(f"{page}/recover", since=since)).text


async def test_secrets_are_shown_only_on_request_and_logged(world, endpoint, page):
    visitor = await customer(world)
    assert endpoint["secret"] not in await visitor.text(page) + await visitor.text(f"{page}/secret")
    assert endpoint["secret"] in (await visitor.post(f"{page}/secret")).text
    log = (await visitor.post(f"{page}/rotate", grace="0s")).text
    assert log.index("Secret rotated") < log.index("Secret revealed")
    assert (await world.get(path_of(endpoint) + "/secret"))["secret"] != endpoint["secret"]


async def test_an_example_is_sent_as_a_test(world, endpoint, page):
    await world.call("PUT", "/v1/event-types/order.paid", {"example": {"total": 5}})
    await world.call("PUT", "/v1/event-types/order.bare", {})
    visitor = await customer(world)
    assert re.findall("<option>(.*?)<", await visitor.text(page)) == ["order.paid"]
    assert "The test passed" in (await visitor.post(f"{page}/example", type="order.paid")).text
    [sent] = await world.deliveries(endpoint)
    assert (sent["event_type"], sent["trigger"]) == ("order.paid", "test")


async def test_the_chart_covers_the_last_24_hours(world, endpoint):
    for hours, answer in ((2, 200), (22, 404), (1, 200), (0, 200)):
        world.sender.script(answer)
        await world.publish()
        await world.advance(hours * HOUR)
    [activity] = await portal_queries.list_activity(world.engine, "acme", None, True)
    assert activity.succeeded == [0] * 22 + [1, 1]
    assert activity.failed == [1] + [0] * 23
    assert "66.6%" in await (await customer(world)).text()


async def test_help_follows_the_accounts_policy(world, endpoint):
    visitor = await customer(world)
    assert "23 hours after the first" in await visitor.text("help")
    await world.account(policy="simple")
    text = await visitor.text("help")
    assert "2 hours after the one before" in text
    assert "401" not in text.partition("<main")[2].partition("</main")[0]


async def test_markup_stays_text(world):
    await world.account(name=MARKUP)
    await world.call("PUT", "/v1/event-types/a", {"description": MARKUP, "example": MARKUP})
    endpoint = await world.endpoint(URL + MARKUP, description=MARKUP, filter={MARKUP: [MARKUP]})
    world.sender.script(Outcome(status_code=401, excerpt=MARKUP.encode()))
    delivery = await world.deliver(data={MARKUP: MARKUP})
    visitor, console = await customer(world), await operator(world)
    page = f"endpoints/{endpoint['id']}"
    for text in (
        *[await visitor.text(path) for path in ("", f"{page}/edit", "event-types")],
        await visitor.text(page, event=MARKUP, event_type=MARKUP, state=MARKUP),
        await visitor.text(f"deliveries/{delivery['id']}"),
        await console.text("accounts", q=MARKUP),
        await console.text("account", id="acme"),
        await console.text("events", id=delivery["event_id"]),
    ):
        assert "&lt;i onclick" in text
        assert "<i " not in text


async def test_the_brand_is_the_platforms(world, endpoint, tmp_path):
    (tmp_path / "logo.png").write_bytes(b"a logo")
    brand = {"name": "Loja", "accent": "#ffd400", "logo": str(tmp_path / "logo.png")}
    await world.restart(portal=brand)
    assert "Endpoints · Loja" in await (await customer(world)).text()
    assert (await world.api.get("/portal/assets/logo")).content == b"a logo"
    assert "#ffd400; --on-accent: #000" in (await world.api.get("/portal/assets/theme.css")).text
