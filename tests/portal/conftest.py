import shutil

import pytest
from playwright.async_api import async_playwright

from pombo.server.front import create_front


@pytest.fixture
def world_options():
    return {"app": create_front}


@pytest.fixture
async def browser():
    chromium = shutil.which("chromium")
    assert chromium, "The portal's tests need chromium on the PATH."
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=chromium, args=["--test-third-party-cookie-phaseout"]
        )
        yield browser
        await browser.close()
