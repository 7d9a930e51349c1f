"""Starting a real browser, and the steps that most tests in one share."""

import os
import shutil

import pytest
from playwright.async_api import expect

expect.set_options(timeout=30_000)

in_both_browsers = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)

# Playwright turns off much of Firefox's background traffic, and these turn off the rest. With DNS
# off as well, it can reach only the IP addresses that a test gives it.
_FIREFOX_OFFLINE = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "app.normandy.enabled": False,
    "browser.region.update.enabled": False,
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "extensions.blocklist.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "security.OCSP.enabled": 0,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    "toolkit.telemetry.server": "data:,",
}


async def launch(playwright, name):
    program = shutil.which(name) or shutil.which(f"{name}-esr")
    assert program, f"The portal's tests need {name} on the PATH."
    if name == "chromium":
        arguments = ["--test-third-party-cookie-phaseout"]
        return await playwright.chromium.launch(executable_path=program, args=arguments)
    # This channel drives an ordinary Firefox through WebDriver BiDi. A release build takes the
    # settings server from its preferences only if the variable is set.
    return await playwright.firefox.launch(
        channel="moz-firefox",
        executable_path=program,
        firefox_user_prefs=_FIREFOX_OFFLINE,
        env=os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},
    )


async def enter(page, link):
    """Follow a sign-in link, and return the address of the session's first page."""
    await page.goto(link, wait_until="commit")
    await page.wait_for_url("**/")
    return page.url


async def poll_now(page):
    """Make a live page update at once, as it does when its tab is shown again."""
    await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
