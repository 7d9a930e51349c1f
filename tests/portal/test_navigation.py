"""Signing in and out, mistyped addresses, and the list of event types."""

import html
import re

import pytest

from pombo.domain.times import HOUR
from tests.portal.visitor import Visitor, customer, operator, prose
from tests.support.world import API_KEY, sqlite_only


@pytest.fixture(autouse=True)
async def account(world):
    await world.account()


async def open_portal(console):
    return (await console.post("portal", id="acme")).url


async def test_a_portal_ends_with_the_console_session_that_opened_it(world):
    first, second, own = await operator(world), await operator(world), await customer(world)
    portals = [await Visitor(world).enter(await open_portal(each)) for each in (first, second)]
    unused = await open_portal(first)
    assert "You have signed out" in (await first.post("sign-out")).text
    assert [(await each.get()).status_code for each in (*portals, own)] == [401, 200, 200]
    assert (await Visitor(world).http.post(unused)).status_code == 401
    await world.restart(api_key="another-admin-key-of-the-tests-0123456789")
    assert [(await each.get()).status_code for each in (portals[1], own)] == [401, 200]


@sqlite_only
async def test_signing_in_from_a_deep_link_leads_to_its_page(world):
    browser = Visitor(world).http
    page = await browser.get("/console/account?id=acme")
    for key in ("mistyped", API_KEY):
        action = html.unescape(re.search(r'method="post" action="(.*?)"', page.text)[1])
        page = await browser.post(action, data={"key": key})
    assert page.url.raw_path == b"/console/account?id=acme"


@sqlite_only
@pytest.mark.parametrize("wanted", ["https://h.test/", "/../docs", "/%2e%2e/docs", "\n", ""])
async def test_signing_in_never_leads_out_of_the_console(world, wanted):
    browser = Visitor(world).http
    page = await browser.post("/console/sign-in", params={"next": wanted}, data={"key": API_KEY})
    assert page.url == "http://127.0.0.1:8040/console/"


@sqlite_only
async def test_signing_out_is_no_error_and_the_language_outlasts_the_session(world):
    left, idle = await customer(world, locale="pt-BR"), await customer(world, locale="pt-BR")
    page = await left.post("sign-out")
    assert page.status_code == 200 and "Você saiu" in page.text
    await world.advance(12 * HOUR)
    assert '<html lang="pt-BR">' in (await idle.get()).text


@sqlite_only
async def test_a_mistyped_address_gets_a_page(world):
    visitor, console, stranger = await customer(world), await operator(world), Visitor(world).http
    for page in (
        await visitor.get("halp"),
        await visitor.get("sign-out"),
        await console.get("x/y"),
    ):
        assert page.status_code == 404 and "Back" in prose(page)
    for path in ("/portal", "/portal/", "/portal/x", "/portal/link/a/b", "/console/acounts"):
        for method in ("GET", "POST"):
            page = await stranger.request(method, path)
            assert page.status_code == 404 and "<h1>Not found" in page.text, path


@sqlite_only
async def test_a_missing_or_extra_final_slash_is_mended(world):
    visitor, console = await customer(world), await operator(world)
    assert (await visitor.http.get(visitor.home.rstrip("/"))).url.path == visitor.home
    assert (await console.http.get("/console")).url.path == "/console/"
    assert (await console.get("accounts/", q="a")).url.raw_path == b"/console/accounts?q=a"


async def test_event_types_are_sorted_across_pages_and_searched(world):
    names = [f"{'aBc'[number % 3]}.{number:02}" for number in range(64)]
    for name in names:
        await world.call("PUT", f"/v1/event-types/{name}", {"description": f"Cobrança {name[2:]}"})
    visitor = await customer(world)

    def listed(text):
        return re.findall(r"<h2><code>(.*?)<", text)

    first = await visitor.text("event-types")
    second = await visitor.text("event-types" + re.search(r'rel="next" href="(.*?)"', first)[1])
    assert listed(first) + listed(second) == sorted(names, key=str.lower)
    assert listed(await visitor.text("event-types", q="cobranca 61")) == ["B.61"]
    assert "No event types match" in await visitor.text("event-types", q="nothing\0")
