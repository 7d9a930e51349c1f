"""Adding and editing an endpoint: faults, warnings, conflicts, and what an edit cancels."""

import html
import re

import pytest

from tests.portal.visitor import customer, hidden_fields, prose
from tests.support.world import HOLD, URL, path_of, sqlite_only

pytestmark = sqlite_only
NEW_URL = "https://h.test/new"


@pytest.fixture
async def endpoint(world):
    await world.account(policy="simple")
    return await world.endpoint(headers={"X-Key": "kept"}, description="Shop")


@pytest.fixture
async def edit(world, endpoint):
    """Opens the form now, and gives a function that submits the page that was last answered."""
    visitor, path = await customer(world), f"endpoints/{endpoint['id']}/edit"
    page = await visitor.get(path)
    as_shown = {"url": URL, "description": "Shop", "headers_name": "X-Key", "headers_value": "***"}

    async def submit(**typed):
        nonlocal page
        page = await visitor.post(path, **as_shown | hidden_fields(page) | typed)
        return page

    return submit


def marked(page):
    """The name and value of each field that is marked as wrong."""
    found = re.findall(r'name="([\w.]+)"[^>]*? value="([^"]*)"[^>]*aria-invalid', page.text)
    return [(name, html.unescape(value)) for name, value in found]


async def test_saving_one_field_keeps_what_someone_else_changed_in_others(world, endpoint, edit):
    theirs = {"url": NEW_URL, "event_types": ["b", "a"], "filter": {"n": [1]}}
    await world.edit(endpoint, headers={"X-Key": "***", "X-Theirs": "1"}, **theirs)
    assert "Changes saved" in (await edit(description="Mine")).text
    saved = await world.get(path_of(endpoint))
    assert {name: saved[name] for name in theirs} == theirs
    assert (saved["description"], list(saved["headers"])) == ("Mine", ["X-Key", "X-Theirs"])


async def test_a_field_that_both_changed_is_a_conflict_until_saved_again(world, endpoint, edit):
    await world.edit(endpoint, description="Theirs", headers={"X-Theirs": "1"})
    conflict = await edit(description="Mine")
    assert conflict.status_code == 409
    assert "Description Theirs" in prose(conflict) and ">Mine</textarea>" in conflict.text
    assert 'value="X-Theirs"' in conflict.text
    assert (await world.get(path_of(endpoint)))["description"] == "Theirs"
    await edit(description="Mine", headers_name="X-Theirs")
    assert (await world.get(path_of(endpoint)))["description"] == "Mine"


@pytest.fixture
async def broker(world):
    await world.account()
    login = {"username": "shop", "password": "hidden"}
    return await world.endpoint("amqps://h.test/", kind="rabbitmq", rabbitmq=login)


@pytest.fixture
async def edit_login(world, broker):
    visitor, path = await customer(world), f"endpoints/{broker['id']}/edit"
    form = hidden_fields(await visitor.get(path)) | {"url": broker["url"]}
    return lambda username, password: visitor.post(
        path, **form | {"rabbitmq.username": username, "rabbitmq.password": password}
    )


async def test_a_conflict_lists_a_connections_settings(world, broker, edit_login):
    await world.edit(broker, rabbitmq={"username": "theirs", "password": "hidden"})
    said = prose(await edit_login("mine", "***"))
    assert "rabbitmq.password: *** rabbitmq.username: theirs" in said


async def test_the_mask_of_a_connections_secret_cannot_be_edited(edit_login):
    for password in ("***new", "**"):
        page = await edit_login("shop", password)
        assert marked(page) == [("rabbitmq.password", password)] and "cannot be edited" in page.text
    assert "Changes saved" in (await edit_login("shop", "new")).text


async def test_a_filter_can_change_from_one_to_true(world, endpoint, edit):
    for text in ("1", "true"):
        await edit(filter_name="n", filter_value=text, confirmed="1")
    assert repr((await world.get(path_of(endpoint)))["filter"]) == "{'n': [True]}"


async def test_attempts_in_flight_count_among_those_cancelled(world, endpoint, edit):
    world.sender.always(HOLD)
    await world.publish_many(20)
    assert "cancels 20 waiting deliveries" in (await edit(url=NEW_URL)).text
    assert "20 deliveries were cancelled" in (await edit(url=NEW_URL, confirmed="1")).text
    while world.sender.held:
        await world.release("timeout")
    assert len(await world.deliveries(endpoint, state="cancelled")) == 20


async def test_attempts_in_flight_that_no_longer_match_are_counted(world, endpoint, edit):
    await world.account(policy="standard")
    world.sender.always(HOLD)
    for name in "aab":
        await world.publish(name)
    assert "cancels 2 waiting deliveries" in (await edit(event_types="b")).text


async def test_events_that_arrive_before_the_confirmation_are_counted(world, endpoint, edit):
    await world.act(endpoint, "pause")
    assert "No deliveries are waiting" in (await edit(url=NEW_URL)).text
    await world.publish_many(10)
    assert "cancels 10 waiting" in (await edit(url=NEW_URL, confirmed="1")).text
    await world.publish_many(5)
    assert "15 deliveries were cancelled" in (await edit(url=NEW_URL, confirmed="1")).text


async def test_a_confirmation_is_only_for_the_change_that_was_shown(world, endpoint, edit):
    await world.account(policy="standard")
    await world.act(endpoint, "pause")
    for name in "abc":
        await world.publish(name)
    assert "cancels 1 waiting" in (await edit(event_types="a, b")).text
    assert "cancels 2 waiting" in (await edit(event_types="a", confirmed="1")).text
    await world.account(policy="simple")
    assert "cancels 3 waiting" in (await edit(event_types="a", confirmed="1")).text


async def test_a_removal_says_how_many_it_cancelled(world, endpoint):
    await world.act(endpoint, "pause")
    await world.publish_many(2)
    page = await (await customer(world)).post(f"endpoints/{endpoint['id']}/remove")
    assert "2 deliveries were cancelled" in page.text


@pytest.mark.parametrize(
    ("field", "name", "value", "column", "cause"),
    [
        ("headers", "X-Renamed", "***", "value", "only under the name"),
        ("headers", "X-Key", "***new", "value", "cannot be edited"),
        ("headers", "X-Key", "Bearer ***", "value", "cannot be edited"),
        ("headers", "X-Key", "**", "value", "cannot be edited"),
        ("headers", "X Key:", "1", "name", "no space or colon"),
        ("headers", "Webhook_Id", "1", "name", "is reserved"),
        ("headers", "GOOD", "1", "name", "Another row has this name"),
        ("headers", "X-Tab", "a\tb", "value", "no tab"),
        ("filter", "a..b", "1", "name", "single dots"),
        ("filter", "", "1", "name", "Name the field"),
        ("filter", "good", "2", "name", "Another row has this field"),
        ("filter", "status", "", "value", "at least one value"),
        pytest.param("filter", "n", "1," * 101, "value", "100 values at most", id="many"),
        pytest.param("filter", "n", "x" * 1001, "value", "1,000 characters", id="long"),
    ],
)
async def test_a_fault_is_explained_on_its_own_row(edit, field, name, value, column, cause):
    page = await edit(**{f"{field}_name": ["good", name], f"{field}_value": ["*/*", value]})
    assert page.status_code == 422
    assert marked(page) == [(f"{field}_{column}", {"name": name, "value": value}[column])]
    assert cause in re.search(f'id="{field}-1">(.*)', page.text)[1]


async def test_a_new_host_marks_the_masked_rows_before_any_question(edit):
    headers = {"headers_name": ["X-Key", "X-New"], "headers_value": ["***", "typed"]}
    page = await edit(url="https://other.test/", **headers)
    assert marked(page) == [("headers_value", "***")] and "Save anyway" not in page.text


@pytest.mark.parametrize("login", ["***new", "user:***", "***:password"])
async def test_a_urls_mask_cannot_be_edited_either(edit, login):
    page = await edit(url=f"https://{login}@h.test/")
    assert marked(page) == [("url", f"https://{login}@h.test/")] and "are hidden" in page.text


@pytest.mark.parametrize(
    ("types", "path", "warning"),
    [
        ("invoice", "", "matches invoice. Did you mean invoice.*?"),
        ("invoce.paid", "", "matches invoce.paid. Did you mean invoice.paid?"),
        ("invoce.*", "", "Did you mean invoice.*?"),
        ("", "data.status", "data.status is probably not there. Did you mean status?"),
        ("invoice.*", "state", "has the field state"),
        ("invoice.*", "lines.sku", None),
        ("invoice.paid", "data.own", None),
        ("*", "state", None),  # One of the types has no example.
    ],
)
async def test_what_would_match_nothing_is_questioned(world, types, path, warning):
    example = {"status": "paid", "lines": [{"sku": 1}], "data": {"own": 1}}
    await world.call("PUT", "/v1/event-types/invoice.paid", {"example": example})
    await world.call("PUT", "/v1/event-types/order.sent", {})
    await world.account(policy="standard")
    visitor = await customer(world)
    form = {"url": URL, "event_types": types, "filter_name": path, "filter_value": path and "1"}
    page = await visitor.post("endpoints/new", **form)
    if warning:
        assert warning in prose(page) and await world.count("endpoints") == 0
        page = await visitor.post("endpoints/new", confirmed="1", **form | hidden_fields(page))
    assert "Endpoint added" in page.text


async def test_an_endpoints_page_warns_of_types_that_match_nothing(world, endpoint):
    await world.edit(endpoint, event_types=["invoice"])
    visitor, path = await customer(world), f"endpoints/{endpoint['id']}"
    assert "No known event type" not in await visitor.text(path)
    await world.call("PUT", "/v1/event-types/invoice.paid", {})
    assert "No known event type matches invoice." in prose(await visitor.get(path))


async def test_the_endpoint_limit_is_said_before_the_form_is_filled_in(world):
    await world.account()
    for _ in range(5):
        await world.endpoint()
    visitor, kept = await customer(world), await customer(world, environment="production")
    form = await visitor.text("endpoints/new")
    assert 'value="production" disabled' in form and 'value="sandbox" selected' in form
    for page in (await kept.text(), await kept.text("endpoints/new")):
        assert "as many endpoints as" in page
        assert 'autocomplete="off">' not in page and 'endpoints/new"' not in page
