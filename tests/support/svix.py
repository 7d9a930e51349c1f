"""Calls on Svix's API in a `world`. A path that does not start with a slash is under acme's."""

from tests.support.world import URL


class Svix:
    def __init__(self, world):
        self.world = world

    async def send(self, method, path, body=None, key=None, token=None, **query):
        path = path if path.startswith("/") else f"/app/acme/{path}".rstrip("/")
        headers = {"idempotency-key": key} if key else {}
        headers |= {"authorization": f"Bearer {token}"} if token else {}
        return await self.world.api.request(
            method, f"/api/v1{path}", json=body, params=query or None, headers=headers
        )

    async def __call__(self, *request, **more):
        """A request that has to succeed."""
        response = await self.send(*request, **more)
        assert response.is_success, response.text
        return response.json() if response.content else None

    async def refused(self, *request, **more):
        """The status, and the code or else the place of the fault."""
        response = await self.send(*request, **more)
        assert not response.is_success, response.text
        answer = response.json()
        return response.status_code, answer.get("code") or ".".join(answer["detail"][0]["loc"])

    async def app(self, uid="acme", **fields):
        return await self("POST", "/app", {"name": "Acme", "uid": uid, **fields})

    async def endpoint(self, uid="main", app="acme", **fields):
        return await self("POST", f"/app/{app}/endpoint", {"url": URL, "uid": uid, **fields})

    async def message(self, app="acme", key=None, **fields):
        body = {"eventType": "order.paid", "payload": {"n": 1}, **fields}
        return await self("POST", f"/app/{app}/msg", body, key=key)

    async def all(self, path, field="id", **query):
        """A field of every item in a list."""
        found = []
        while True:
            page = await self("GET", path, **query)
            found += [item[field] for item in page["data"]]
            if page["done"]:
                return found
            query["iterator"] = page["iterator"]
