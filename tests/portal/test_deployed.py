"""The pages as they are deployed: real processes, a proxy, and real failures of DNS and TLS."""

import asyncio
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from types import SimpleNamespace

import msgspec
import pytest
import trustme
from playwright.async_api import expect

from pombo import models
from pombo.config import Settings
from pombo.destinations.webhook.resolver import DnsResolver
from pombo.engine import Engine
from pombo.operations import accounts
from pombo.operations.access import sessions
from pombo.server.front import create_front
from tests.portal.browsing import enter, in_both_browsers, poll_now
from tests.portal.visitor import Visitor, prose
from tests.support.names import NO_ERROR, NO_SUCH_NAME, SERVER_FAILURE, serving_names
from tests.support.nginx import nginx
from tests.support.postgres import free_port
from tests.support.receiver import Receiver, certificate, then_close, write_ca_file
from tests.support.service import API_KEY, SECRET_KEY, Service


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@in_both_browsers
async def test_two_nodes_behind_an_https_proxy_under_a_path(browser, postgres, stack):
    """The proxy sends requests to the nodes in turn, so each step uses what the other node did."""
    port, database = free_port(), postgres.create_database()
    root = f"https://127.0.0.1:{port}/hooks"
    nodes = [
        stack.enter_context(Service("--dev", database=database, env={"POMBO_PUBLIC_URL": root}))
        for _ in range(2)
    ]
    stack.enter_context(nginx([node.port for node in nodes], port, https=True, path="/hooks"))
    receiver = await stack.enter_async_context(Receiver())
    nodes[0].http.put("/v1/accounts/acme", json={})
    page, faults = await browser.new_page(ignore_https_errors=True), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("response", lambda answer: answer.status >= 400 and faults.append(answer.url))

    await page.goto(f"{root}/console/account?id=acme")
    await page.get_by_label("Admin key").fill(API_KEY)
    await page.get_by_role("button", name="Sign in").click()
    await expect(page.get_by_role("heading", name="acme")).to_be_visible()
    await page.goto(f"{root}/console")
    await expect(page).to_have_url(f"{root}/console/")

    link = nodes[1].http.post("/v1/accounts/acme/portal-links", json={}).json()["url"]
    await enter(page, link)
    await page.get_by_role("link", name="Add endpoint").click()
    await page.get_by_label("Endpoint URL").fill(receiver.url("/hook"))
    await page.get_by_role("button", name="Add endpoint").click()
    await page.get_by_role("button", name="Test", exact=True).click()
    await expect(page.locator("#test")).to_contain_text("The test passed")
    await page.get_by_role("button", name="Reveal").click()
    await expect(page.locator("#secret-text")).not_to_contain_text("•")
    receiver.requests[0].verify(await page.locator("#secret-text").text_content())
    cookies = await page.context.cookies()
    assert [each["secure"] and each["path"].startswith("/hooks/") for each in cookies] == [True] * 2
    assert faults == []

    await asyncio.to_thread(nodes[0].kill)
    nodes[1].http.post("/v1/accounts/acme/events", json={"type": "order.paid", "data": {}})
    await poll_now(page)
    await expect(page.locator("#deliveries")).to_contain_text("order.paid")

    name, stopped = database.rpartition("/")[2], page.get_by_text("Updates have stopped")
    postgres.sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    postgres.sql(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'")
    await poll_now(page)
    await expect(stopped).to_be_visible()
    postgres.sql(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    await expect(stopped).to_be_hidden()

    await page.get_by_role("button", name="Sign out").click()
    await expect(page.get_by_role("heading", name="You have signed out")).to_be_visible()
    assert page.url.startswith(root)


async def test_a_live_page_says_when_its_server_has_gone_and_goes_on_when_it_is_back(browser):
    with Service() as service:
        page = await browser.new_page()
        await page.goto(f"{service.url}/console/")
        await page.get_by_label("Admin key").fill(service.api_key)
        await page.get_by_role("button", name="Sign in").click()
        await expect(page.get_by_label("Live", exact=True)).to_be_checked()
        service.kill()
        await poll_now(page)
        await expect(page.get_by_text("Updates have stopped")).to_be_visible()
        await asyncio.to_thread(service.start)
        await poll_now(page)
        await expect(page.get_by_text("Updates have stopped")).to_be_hidden()


async def test_real_dns_and_tls_failures_are_shown_with_what_to_fix(stack, tmp_path):
    statuses = {"h.test": (NO_ERROR, 1), "broken.test": (SERVER_FAILURE, None)}
    names = serving_names(lambda name: statuses.get(name, (NO_SUCH_NAME, None)))
    resolver = DnsResolver([(await stack.enter_async_context(names)).address])
    stack.push_async_callback(resolver.close)
    network = {"allow": ["127.0.0.1"], "ca_file": write_ca_file(tmp_path)}
    keys = {"api_key": API_KEY, "secret_key": SECRET_KEY}
    settings = msgspec.convert({"data_dir": str(tmp_path), "network": network, **keys}, Settings)
    engine = await stack.enter_async_context(Engine.open(settings, resolver=resolver))
    await accounts.put_account(engine, "acme", models.AccountChange())
    link = await sessions.create_portal_link(engine, "acme", models.NewPortalLink())
    site = SimpleNamespace(asgi=create_front(engine), settings=settings)
    visitor = await Visitor(site).enter(link.url)

    async def serving(tls):
        receiver = await stack.enter_async_context(Receiver(tls))
        return f"https://h.test:{receiver.port}/"

    async def answer_plainly(reader, writer):
        await then_close(b"HTTP/1.1 400 Bad Request\r\n\r\n")(await reader.read(4096), writer)

    plain = await stack.enter_async_context(await asyncio.start_server(answer_plainly, "127.0.0.1"))
    expired = certificate(not_after=datetime(2020, 1, 1, tzinfo=UTC))
    for url, *expected in [
        ("https://missing.test/", "name does not exist", "Check its spelling"),
        ("https://broken.test/", "could not resolve", "name servers are working"),
        (await serving(expired), "has expired", "Renew the certificate"),
        (await serving(certificate("other.test")), "for another name", "names this host"),
        (await serving(certificate(issuer=trustme.CA())), "not trusted", "a public authority"),
        (f"https://h.test:{plain.sockets[0].getsockname()[1]}/", "not speak TLS", "Check the port"),
    ]:
        added = await visitor.post("endpoints/new", url=url)
        tested = await visitor.post(added.url.path.removeprefix(visitor.home) + "/test")
        assert all(text in prose(tested) for text in ("The test failed", *expected)), url
