"""Someone using the pages without a script: a cookie jar, and forms that carry their token."""

import html
import re

import httpx

from tests.support.world import API_KEY


class Visitor:
    def __init__(self, world):
        self.http = httpx.AsyncClient(
            transport=httpx.ASGITransport(world.asgi),
            base_url=world.settings.public_url or "http://127.0.0.1:8040",
            follow_redirects=True,
            verify=False,
        )

    async def enter(self, url, **form):
        landing = await self.http.post(url, data=form)
        assert landing.status_code == 200
        self.home = landing.url.path
        self.csrf = re.search(r'name="csrf" value="(\w+)"', landing.text)[1]
        return self

    async def get(self, path="", **query):
        return await self.http.get(self.home + path, params=query or None)

    async def text(self, path="", **query):
        response = await self.get(path, **query)
        assert response.status_code == 200
        return response.text

    async def post(self, path, **form):
        return await self.http.post(self.home + path, data={"csrf": self.csrf, **form})


def prose(response):
    """The words of a page, without its markup."""
    text = re.sub(r"<[^>]*>", " ", re.sub(r"</?code>", "", response.text))
    return html.unescape(" ".join(text.split()))


def hidden_fields(response):
    found = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', response.text)
    return {name: html.unescape(value) for name, value in found}


async def link(world, account="acme", **fields):
    return (await world.call("POST", f"/v1/accounts/{account}/portal-links", fields))["url"]


async def customer(world, account="acme", **fields):
    return await Visitor(world).enter(await link(world, account, **fields))


async def operator(world):
    return await Visitor(world).enter("/console/sign-in", key=API_KEY)
