"""The consumer of a pull endpoint, for tests that use `world` or `Nodes`."""

import asyncio
from unittest.mock import patch

LONG_S = 55


class Consumer:
    def __init__(self, api, endpoint, token):
        self.api, self.endpoint, self.token = api, endpoint, token

    def through(self, api):
        return Consumer(api, self.endpoint, self.token)

    async def post(self, action, **body):
        headers = {"authorization": f"Bearer {self.token['token']}"}
        return await self.api.post(f"/v1/pull/{action}", json=body, headers=headers)

    async def fetch(self, wait_s=0, **body):
        return (await self.post("fetch", wait_s=wait_s, **body)).raise_for_status().json()["events"]

    async def acknowledge(self, events):
        """Gives the receipts that were ignored."""
        response = await self.post("acknowledge", delivered=[each["receipt"] for each in events])
        return response.raise_for_status().json()["ignored"]

    async def fail(self, events, **how):
        failed = [{"receipt": each["receipt"], **how} for each in events]
        (await self.post("acknowledge", failed=failed)).raise_for_status()


async def new_consumer(api, account="acme", **fields):
    """Of a new pull endpoint, which is active unless `verified` is false."""
    path, body = f"/v1/accounts/{account}/endpoints", {"kind": "pull", "verified": True, **fields}
    endpoint = (await api.post(path, json=body)).raise_for_status().json()
    token = (await api.post(f"{path}/{endpoint['id']}/tokens")).raise_for_status().json()
    return Consumer(api, endpoint, token)


async def waiting(engine, consumer):
    """The task of a long fetch, once it has found nothing and has begun to wait."""
    began, require_room = asyncio.Event(), engine.consumers.require_room_to_wait

    def note(is_first):
        began.set()
        require_room(is_first)

    with patch.object(engine.consumers, "require_room_to_wait", note):
        task = asyncio.create_task(consumer.fetch(LONG_S))
        await asyncio.wait_for(began.wait(), LONG_S)
    return task


def ids(events):
    return [each["id"] for each in events]
