"""A node's copy of the API keys, the enforced schemas and the hold, to save querying them."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pombo.checker.schemas import Schema
from pombo.models import Scope
from pombo.rules.holding import NEVER_HELD, ServiceHold
from pombo.store import Store, Transaction, Unavailable, catalogue, holds
from pombo.store.access import keys
from pombo.store.access.audit import Who
from pombo.store.migrate import get_fact, glance_at_fact, set_fact
from pombo.store.polling import poll

# The name of the stored fact that gets a new random value with each change to what is copied.
_REVISION = "mirror"
_POLL_S = 0.25
_LONGEST_WAIT_S = 2


class KeyAndSchemaCache:
    def __init__(self, store: Store) -> None:
        self.scopes: dict[bytes, tuple[Scope, Who]] = {}  # By the key's digest.
        self.schemas: dict[str, Schema] = {}  # By event type.
        self.hold = NEVER_HELD
        self.hold_lifted = asyncio.Event()
        self._store = store
        self._revision: str | None = None
        self._refreshing = asyncio.Lock()  # Or a slow, older reading could replace a newer.
        self._next_poll = asyncio.Event()

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[Transaction]:
        """Change what is copied, one node at a time. This node's copy is then refreshed."""
        async with self._store.write() as tx:
            await set_fact(tx, _REVISION, secrets.token_hex(8))
            yield tx
        await self.refresh()

    async def refresh(self) -> None:
        async with self._refreshing:
            async with self._store.read() as tx:
                revision = await get_fact(tx, _REVISION)
                if revision == self._revision:
                    return
                self._note_hold(await holds.get_service_hold(tx))
                self.scopes = await keys.scopes(tx)
                texts = await catalogue.enforced_schemas(tx)
            known = {schema.text: schema for schema in self.schemas.values()}
            self.schemas = {name: known.get(text) or Schema(text) for name, text in texts.items()}
            self._revision = revision

    def _note_hold(self, hold: ServiceHold) -> None:
        if self.hold.held_at is not None and hold.held_at is None:
            self.hold_lifted.set()
        self.hold = hold

    async def follow(self) -> None:
        """Pick up other nodes' changes."""
        await poll(self._refresh_for_waiters, _POLL_S, "keys and schemas could not be read")

    async def _refresh_for_waiters(self) -> None:
        this_poll, self._next_poll = self._next_poll, asyncio.Event()
        if await glance_at_fact(self._store, _REVISION) != self._revision:
            await self.refresh()
        this_poll.set()

    async def catch_up(self) -> None:
        """Wait until the copy has every change committed so far. Callers share the next poll."""
        try:
            async with asyncio.timeout(_LONGEST_WAIT_S):
                await self._next_poll.wait()
        except TimeoutError:
            raise Unavailable("the keys could not be read") from None
