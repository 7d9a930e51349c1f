import pytest
from playwright.async_api import async_playwright

from pombo.server.front import create_front
from pombo.server.http import listen_on, local_url, serving
from tests.portal.browsing import launch


@pytest.fixture
def world_options():
    return {"app": create_front}


@pytest.fixture
async def browser(request):
    """Chromium, unless the test is marked `in_both_browsers`."""
    async with async_playwright() as playwright:
        browser = await launch(playwright, getattr(request, "param", "chromium"))
        yield browser
        await browser.close()


@pytest.fixture
async def url(world):
    """The world's pages, served on a socket."""
    with listen_on("127.0.0.1", 0) as listener:
        async with serving(world.asgi, listener, drain_s=1):
            yield local_url(listener)
