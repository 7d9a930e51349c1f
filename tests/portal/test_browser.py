"""The pages in Chromium, with third-party cookies blocked."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from pombo.portal.rendering import translations
from pombo.server.front import banner_links
from tests.portal.browsing import enter
from tests.portal.visitor import link
from tests.support.receiver import Receiver, reply, verifying
from tests.support.service import Service

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.mark.parametrize("locale", ["en", "pt-BR"])
async def test_a_customer_sets_up_and_repairs_an_endpoint(browser, database, locale):
    say = translations(locale).gettext
    page = await browser.new_page(locale=locale, permissions=["clipboard-read", "clipboard-write"])
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))

    async def press(label, role="button"):
        await page.get_by_role(role, name=say(label), exact=True).first.click()

    async def sees(where, text):
        await expect(page.locator(where)).to_contain_text(say(text))

    async def post(path, **body):
        answer = await asyncio.to_thread(service.http.post, f"/v1/accounts/acme{path}", json=body)
        return answer.json()

    with Service("--dev") as service:
        service.http.put("/v1/accounts/acme", json={"policy": "strict"})
        async with Receiver() as receiver:
            await enter(page, (await post("/portal-links"))["url"])
            await press("Add endpoint", "link")
            await page.get_by_label(say("Endpoint URL")).fill(receiver.url("/hook"))
            await page.get_by_text(say("More options")).click()
            await press("Add a header")
            await page.get_by_label(say("Header name")).last.fill("X-Team")
            await page.get_by_label(say("Header value")).last.fill("shop")
            await press("Add endpoint")
            await sees("#health", "Awaiting test")

            await press("Test and activate")
            await sees("#test", "Challenge not met")
            await page.get_by_label("Node.js").check()
            await expect(page.get_by_text("endpointVerificationResponse")).to_be_visible()
            await press("Reveal")
            await page.locator("#secret").get_by_role("button", name=say("Copy")).click()
            receiver.default = verifying(await page.evaluate("navigator.clipboard.readText()"))
            await press("Test and activate")
            await sees("#test", "The test passed")
            await sees("#health", "Active")

            await post("/events", type="order.paid", data={})
            await sees("#deliveries tr:has-text('order.paid')", "Delivered")
            assert receiver.requests[-1].headers["x-team"] == "shop"
            receiver.script(reply(401, b"Who are you?"))
            refused = await post("/events", type="order.sent", data={})
            await sees("#health", "Paused")
            await press("Resume")
            await sees("[role=status]", "The endpoint is active.")
            await page.get_by_role("link", name="order.sent").click()
            await expect(page.locator("#attempts")).to_contain_text("Who are you?")
            await press("Resend")
            await sees("#heading", "Delivered")
            assert receiver.requests[-1].headers["webhook-id"] == refused["id"]
    assert faults == []


async def test_two_accounts_are_framed_side_by_side_by_a_listed_site_only(browser, world, url):
    async def site_framing(*accounts):
        frames = [f'<iframe src="{url}{await link(world, name)}"></iframe>' for name in accounts]
        return reply(body="".join(frames).encode(), headers={"Content-Type": "text/html"})

    async with Receiver() as listed, Receiver() as unlisted:
        # To a browser, localhost and 127.0.0.1 are different sites.
        await world.restart(portal={"frame_ancestors": [listed.url("", "localhost")]})
        for name in ("first", "second"):
            await world.account(name)
        listed.default = await site_framing("first", "second")
        unlisted.default = await site_framing("first")
        page = await browser.new_page()
        await page.goto(listed.url(host="localhost"))
        frames = [page.frame_locator(f"iframe >> nth={number}") for number in (0, 1)]
        for frame in frames:
            await frame.get_by_role("link", name="Add endpoint").click()
        for frame, name in zip(frames, ("first", "second"), strict=True):
            await frame.get_by_label("Endpoint URL").fill(f"https://h.test/{name}")
            await frame.get_by_label("Endpoint URL").press("Enter")
            await expect(frame.get_by_role("status")).to_contain_text("Endpoint added")
            [added] = await world.pages(f"/v1/accounts/{name}/endpoints")
            assert added["url"] == f"https://h.test/{name}"
        cookies = await page.context.cookies()
        assert [cookie["partitionKey"] for cookie in cookies] == ["http://localhost"] * 2

        async with page.expect_console_message(lambda line: "frame-ancestors" in line.text):
            await page.goto(unlisted.url(host="localhost"))


async def test_times_are_shown_and_typed_in_the_viewers_zone(browser, world, url):
    await world.account()
    endpoint = await world.endpoint()
    await world.publish()  # At noon UTC.
    page = await browser.new_page(timezone_id="America/Sao_Paulo", locale="pt-BR")
    await page.goto(await enter(page, url + await link(world)) + f"endpoints/{endpoint['id']}")
    await expect(page.locator("#deliveries time")).to_contain_text("9:00:00")
    await page.get_by_text("Buscar e filtrar").click()
    await page.get_by_label("De", exact=True).fill("2030-01-07T09:01")
    await page.get_by_role("button", name="Aplicar").click()
    await expect(page).to_have_url(re.compile("since=2030-01-07T12%3A01"))
    await expect(page.locator("#deliveries")).to_contain_text("Nenhuma entrega")
    await expect(page.get_by_label("De", exact=True)).to_have_value("2030-01-07T09:01")


async def test_a_link_opens_without_scripts(browser, world, url):
    await world.account()
    page = await browser.new_page(java_script_enabled=False)
    await page.goto(url + await link(world))
    await page.get_by_role("button", name="Continue").click()
    await expect(page.get_by_role("heading", name="Receive your first webhook")).to_be_visible()


async def test_the_banners_link_leads_through_the_console_to_a_portal(browser, world, url):
    await world.account(name="Acme")
    page = await browser.new_page()
    await enter(page, (await banner_links(world.engine, url))["Console"])
    await page.get_by_role("link", name="Accounts").click()
    await page.get_by_role("link", name="Acme").click()
    async with page.context.expect_page() as opened:
        await page.get_by_role("button", name="Open portal").click()
    await expect((await opened.value).get_by_role("link", name="Add endpoint")).to_be_visible()
