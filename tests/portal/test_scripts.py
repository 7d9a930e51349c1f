"""What the pages' scripts add: live updates, and drafts of forms."""

import pytest
from playwright.async_api import expect

from tests.portal.browsing import enter, in_both_browsers, poll_now
from tests.portal.visitor import link
from tests.support.world import path_of, sqlite_only

pytestmark = [sqlite_only, in_both_browsers]


@pytest.fixture
async def endpoint(world):
    await world.account(policy="standard")
    return await world.endpoint(headers={"X-Key": "kept"})


@pytest.fixture
async def page(browser, world, url, endpoint):
    page = await browser.new_page()
    await page.goto(await enter(page, url + await link(world)) + f"endpoints/{endpoint['id']}")
    return page


async def test_a_live_page_follows_changes_whatever_the_user_is_doing(world, endpoint, page):
    await world.publish("first")
    await poll_now(page)
    row = page.get_by_role("link", name="first")
    await row.focus()  # A Ctrl-click leaves the focus here.
    await world.publish("second")
    await poll_now(page)
    await expect(page.locator("#deliveries")).to_contain_text("second")
    await expect(row).to_be_focused()
    await expect(page.locator("#deliveries time").first).to_contain_text("2030")

    await row.select_text()
    await world.publish("third")
    await poll_now(page)
    await expect(page.get_by_text("while text in it is selected")).to_be_visible()
    assert await page.evaluate("String(getSelection())") == "first"

    await page.get_by_role("button", name="Reveal").click()
    await expect(page.locator("#secret-text")).to_have_text(endpoint["secret"])
    await page.locator("#secret-text").select_text()
    await world.edit(endpoint, url="https://h.test/moved", event_types=["moved.*"])
    await poll_now(page)
    await expect(page.locator("h1")).to_have_text("https://h.test/moved")
    await expect(page.locator("#details")).to_contain_text("moved.*")
    await expect(page.locator("#deliveries")).to_contain_text("third")
    await expect(page.get_by_text("while text in it is selected")).to_be_hidden()
    await expect(page.locator("#secret-text")).to_have_text(endpoint["secret"])

    await world.act(endpoint, "secret/rotate")
    await poll_now(page)
    await expect(page.locator("#secret-text")).to_contain_text("•")

    await world.call("PUT", "/hold", {})
    await poll_now(page)
    await expect(page.get_by_text("has put sending on hold")).to_be_visible()


async def test_options_are_folded_away_until_one_is_in_use(world, page):
    await page.get_by_role("link", name="Edit").click()
    await expect(page.get_by_label("Header name").first).to_be_visible()
    await page.goto(page.url.partition("/ep_")[0] + "/new")
    rate = page.locator("[name=rate_per_second]")
    await expect(rate).to_be_hidden()
    await page.get_by_text("More options").click()
    await rate.fill("many")
    await page.get_by_role("link", name="Português").click()
    await expect(page.locator("h1")).to_have_text("Adicionar endpoint")
    await expect(rate).to_be_visible()
    await page.locator("[name=url]").fill("https://h.test/new")
    await page.get_by_role("button", name="Adicionar endpoint").click()
    await expect(page.get_by_role("alert")).to_contain_text("100.000")
    await expect(rate).to_be_focused()


async def test_what_is_typed_outlasts_back_a_refusal_and_another_language(world, endpoint, page):
    async def is_still_there():
        await expect(page.locator("[name=description]")).to_have_value("Typed with care")
        await expect(page.locator("[name=filter_name]").nth(1)).to_have_value("a..b")
        await expect(page.locator("[name=event_types][value='order.paid']")).to_be_checked()

    async def leave_and_go_back():
        await page.locator("header nav a").last.click()
        await expect(page.locator("[name=description]")).to_be_hidden()
        await page.evaluate("history.back()")

    await world.call("PUT", "/v1/event-types/order.paid", {})
    await page.get_by_role("link", name="Edit").click()
    await page.wait_for_load_state()
    await page.locator("[name=description]").fill("Typed with care")
    await page.get_by_label("order.paid").check()
    await page.get_by_role("button", name="Add a filter").click()
    for row, name in enumerate(["status", "a..b"]):
        await page.locator("[name=filter_name]").nth(row).fill(name)
        await page.locator("[name=filter_value]").nth(row).fill("1")
    await world.edit(endpoint, headers={"X-Key": "***", "X-Theirs": "1"})
    await leave_and_go_back()
    await is_still_there()

    await page.get_by_role("button", name="Save").click()
    await expect(page.locator("#filter-1")).to_be_visible()
    await page.wait_for_load_state()
    await leave_and_go_back()
    await is_still_there()
    await page.get_by_role("link", name="Português").click()
    await expect(page.locator("h1")).to_have_text("Editar endpoint")
    await is_still_there()

    await page.locator("[name=filter_name]").nth(1).fill("a.b")
    await page.get_by_role("button", name="Salvar").click()
    await expect(page.get_by_role("status")).to_be_visible()
    saved = await world.get(path_of(endpoint))
    assert saved["filter"] == {"status": [1], "a.b": [1]}
    assert list(saved["headers"]) == ["X-Key", "X-Theirs"]
