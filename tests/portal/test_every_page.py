"""Every page fits its screen and passes axe. A new page needs its path in `scene.py`."""

from typing import get_args
from urllib.parse import urlsplit

import pytest
from axe_playwright_python.async_playwright import Axe
from playwright.async_api import expect
from starlette.routing import compile_path

from pombo import models
from pombo.operations.access import sessions
from pombo.portal import PAGES
from tests.portal.browsing import enter
from tests.portal.scene import stage, stage_every_option
from tests.portal.visitor import link
from tests.support.world import sqlite_only

pytestmark = sqlite_only

WIDEN_FONT = """() => {
    for (const { style } of document.querySelectorAll("body *")) {
        Object.assign(style, { fontFamily: "monospace", letterSpacing: "0.1em" });
    }
}"""
STICKING_OUT = """() => [...document.querySelectorAll("body :not(pre *, .clip *)")]
    .filter((element) => element.getBoundingClientRect().right > innerWidth)
    .map((element) => `${element.tagName}.${element.className}`).slice(0, 4)"""
UNFOLD = """() => document.querySelectorAll("main details").forEach((each) => (each.open = true))"""
KEEP_A_FEW_ARTICLES = """() => [...document.querySelectorAll("article")]
    .slice(7).forEach((each) => each.remove())"""
HIDES_AN_EVENT_ID = """() => [...document.querySelectorAll(".list code")]
    .some((each) => each.textContent.startsWith("evt_") && !each.checkVisibility())"""


@pytest.fixture
def world_options(world_options):
    return world_options | {"portal": {"kinds": get_args(models.EndpointKind)}}


async def submit(page, button="main form .primary", **typed):
    for name, text in typed.items():
        await page.locator(f"[name={name}]").last.fill(text)
    async with page.expect_navigation():
        await page.locator(button).last.click()


async def tour(world, url, page):
    """Shows each page in turn, and then what forms can answer. Yields a name for each."""
    portal, console = await stage(world)
    options = await stage_every_option(world)
    homes, seen = {}, []
    for name, entrance, paths in (
        ("acme", await link(world), portal.values()),
        ("empty", await link(world, "empty"), [""]),
        ("options", await link(world, "options"), options),
        ("console", await sessions.create_console_link(world.engine), console.values()),
    ):
        homes[name] = await enter(page, url + entrance)
        for path in paths:
            await page.goto(homes[name] + path)
            await page.evaluate(UNFOLD)
            seen.append(urlsplit(page.url).path)
            yield f"{name}: {path}"
    for path in ("/portal/signed-out", "/docs"):
        await page.goto(url + path)
        seen.append(path)
        yield path
    # The page of a sign-in link leaves by itself as soon as it has loaded.
    routes = [each.path for each in PAGES if "GET" in each.methods and "{token}" not in each.path]
    assert [path for path in routes if not any(map(compile_path(path)[0].match, seen))] == []

    await page.goto(homes["acme"] + portal["edit"])
    await submit(page, filter_name="a..b", filter_value="1")
    await expect(page.locator(".fault")).to_be_visible()
    yield "a fault on a row"
    await page.goto(homes["acme"] + portal["edit"] + "?again")  # A reload would keep the draft.
    await submit(page, event_types="invoce.paid")
    await expect(page.locator("[name=asked]")).to_be_attached()
    yield "the question before an edit"
    await world.call("PATCH", "/" + portal["edit"].removesuffix("/edit"), {"description": "Theirs"})
    await submit(page, description="Mine")
    await expect(page.get_by_role("alert")).to_contain_text("Theirs")
    yield "a conflict"
    await page.goto(homes["acme"] + portal["endpoint"] + "/recover")
    await submit(page)
    await expect(page.get_by_role("status")).to_be_visible()
    yield "a recovery's result"
    await page.goto(homes["options"] + options[-1])
    await submit(page, "form[action$=tokens] button")
    await expect(page.locator("#token-text")).to_be_visible()
    yield "a new token"
    await page.goto(homes["console"] + console["account"])
    await page.locator("[name=policy][value=simple]").check()
    await submit(page, "form:has([name=shown]) .primary")
    await expect(page.locator("[name=confirmed]")).to_be_visible()
    yield "the question before a change of policy"
    await page.goto(homes["console"] + console["outbox"])
    await submit(page, "[name=discard]")
    await expect(page.locator("[name=confirmed]")).to_be_visible()
    yield "the question before a discard"


@pytest.mark.parametrize(
    ("scheme", "width", "locale"), [("light", 1280, "en"), ("dark", 360, "pt-BR")]
)
async def test_every_page_fits_and_passes_axe(browser, world, url, scheme, width, locale):
    viewport = {"width": width, "height": 800}
    page = await browser.new_page(color_scheme=scheme, viewport=viewport, locale=locale)
    faults = []
    async for name in tour(world, url, page):
        if await page.evaluate("document.documentElement.scrollWidth") > width:
            faults.append((name, "too wide"))
        if await page.evaluate(HIDES_AN_EVENT_ID):
            faults.append((name, "hides an event's id"))
        if name == "/docs":  # The rest is more of the same, and would take axe a minute.
            await page.evaluate(KEEP_A_FEW_ARTICLES)
        report = (await Axe().run(page)).response
        assert "color-contrast" in [rule["id"] for rule in report["passes"]]
        for violation in report["violations"]:
            faults += [(name, violation["id"], node["html"]) for node in violation["nodes"]]
    assert not faults, "\n".join(map(str, faults))


async def test_every_page_fits_in_a_very_wide_font(browser, world, url):
    page = await browser.new_page(locale="pt-BR")
    faults = []
    async for name in tour(world, url, page):
        await page.evaluate(WIDEN_FONT)
        # A small phone, and the narrowest screen of each wider layout.
        for width in (320, 705, 961):
            await page.set_viewport_size({"width": width, "height": 800})
            if await page.evaluate("document.documentElement.scrollWidth") > width:
                faults.append((name, width, await page.evaluate(STICKING_OUT)))
    assert not faults, "\n".join(map(str, faults))


async def test_saving_an_untouched_form_changes_nothing(browser, world, url):
    paths = await stage_every_option(world)
    page = await browser.new_page()
    home = await enter(page, url + await link(world, "options"))
    before = await world.pages("/v1/accounts/options/endpoints")
    for path in (each for each in paths if each.endswith("/edit")):
        await page.goto(home + path)
        await submit(page)
        await expect(page.get_by_role("status")).to_contain_text("Changes saved")
    assert await world.pages("/v1/accounts/options/endpoints") == before
