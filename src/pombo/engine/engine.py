"""One running node."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from random import Random
from typing import TYPE_CHECKING, Any, Self

import structlog

from pombo.config import Settings
from pombo.destinations import kinds
from pombo.destinations.kinds import Sends
from pombo.destinations.senders import Senders
from pombo.destinations.webhook import Resolver, Sender
from pombo.domain.ids import checked_id
from pombo.domain.records import Account
from pombo.domain.refusal import not_found
from pombo.domain.times import SECOND
from pombo.domain.unservable import Unservable
from pombo.engine import holding, retention, startup
from pombo.engine.consumers import Consumers
from pombo.engine.turn.in_flight import AttemptsInFlight, attempts_that_fit
from pombo.engine.turn.inbox import Inbox, unavailable
from pombo.engine.turn.loop import Loop
from pombo.engine.unit_of_work import NodeContext, UnitOfWork
from pombo.rules.dispatch import LEASE_MARGIN
from pombo.rules.locked_account import LockedAccount
from pombo.store import Clock, Store, StoreError, Transaction, Unavailable, accounts
from pombo.store.access import audit
from pombo.store.driver import LockedOut
from pombo.store.endpoints import EndpointCache
from pombo.store.vault import KEY_CHECK, Vault
from pombo.telemetry.change_log import log_changes
from pombo.telemetry.counters import Counters
from pombo.telemetry.tracing import start_tracing

if TYPE_CHECKING:
    from pombo.telemetry.spans import Spans

_READY_S = 2

log = structlog.get_logger()


class Engine:
    _turns: asyncio.Task[None]  # Runs the turn loop.

    def __init__(self, settings: Settings, store: Store, sender: Sends, random: Random) -> None:
        assert settings.secret_key is not None
        self.settings = settings
        self.store = store
        self.vault = Vault(settings.secret_key, settings.old_secret_key)
        self.endpoints = EndpointCache(self.vault)
        self.context = NodeContext(settings, store, self.endpoints, random)
        self.svix_names: dict[str, str] = {}  # The account that each name last stood for.
        self.inbox = Inbox()
        self.in_flight = AttemptsInFlight(settings, sender, self.inbox)
        self.loop = Loop(self.context, self.inbox, self.in_flight)
        self.watchers = self.context.watchers
        self.counters = Counters()
        self.consumers = Consumers(store, max_connections=attempts_that_fit())
        self.watchers += [log_changes, self.counters.count_changes, self.consumers.note_changes]
        self.loop.timers.append(self.counters.count_turn)
        self._background_reads = asyncio.Lock()
        self.failed = False
        self.leaving = False  # It still serves, but a load balancer should send it nothing more.
        self.on_failure: Callable[[], None] = lambda: None
        self._tasks: list[asyncio.Task[None]] = []

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        settings: Settings,
        clock: Clock | None = None,
        resolver: Resolver | None = None,
        sender: Sends | None = None,
    ) -> AsyncIterator[Self]:
        """A node that runs until the block ends, and then lets its attempts finish."""
        async with AsyncExitStack() as stack:
            sender = sender or _new_sender(settings, resolver)
            stack.push_async_callback(sender.close)
            store = await startup.open_store(settings, clock)
            stack.push_async_callback(store.close)
            engine = cls(settings, store, sender, Random())
            stack.push_async_callback(engine.context.checker.close)
            await startup.prepare(store, settings, engine.vault, engine.context.cache)
            stack.push_async_callback(startup.hand_over, store, settings)
            if spans := start_tracing(os.environ):
                stack.push_async_callback(spans.close)
                engine.trace_with(spans)
            stack.push_async_callback(engine._stop)
            engine._turns = engine.own(engine.loop.run())
            engine.own(engine.context.cache.follow())
            if store.shared:
                engine.own(holding.follow_releases(store, engine.context.cache))
                engine.own(engine.consumers.follow())
            if settings.role != "api":
                engine.own(retention.run(engine))
            yield engine

    def trace_with(self, spans: "Spans") -> None:
        self.context.tracing = True
        self.watchers.append(spans.report)
        if self.settings.send_traceparent:
            self.in_flight.add_context = spans.with_traceparent

    def own(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run this for as long as the node does. If it dies, the node has failed."""
        self._tasks.append(task := asyncio.create_task(work))
        task.add_done_callback(self._note_end)
        return task

    def _note_end(self, task: asyncio.Task[None]) -> None:
        try:
            task.result()
        except BaseException:  # A panic in a library written in Rust is not an Exception.
            log.exception("a background task died; this node is stopping")
            self.failed = self.inbox.closed = True
            self.inbox.refuse_all(unavailable("This node has failed."))
            self.on_failure()

    async def why_not_ready(self) -> str | None:
        """None if a publish can be expected to succeed."""
        try:
            async with asyncio.timeout(_READY_S), self.store.read() as tx:
                if self.inbox.closed or self.leaving:
                    return "This node is stopping."
                if self.vault.old_key and not await self.vault.fits(tx):
                    raise LockedOut(KEY_CHECK)
                return Unavailable.detail if self.loop.in_outage else None
        except Unavailable as error:
            return error.detail
        except TimeoutError:
            return Unavailable.detail

    async def is_ready(self) -> bool:
        return await self.why_not_ready() is None

    def stop_sending(self) -> None:
        self.in_flight.max_attempts = 0

    async def _stop(self) -> None:
        self.stop_sending()
        self.inbox.closed = True
        longest = max(policy.timeout for policy in self.settings.all_policies.values())
        # A result cannot be recorded after its lease has ended, so a longer wait is of no use.
        with suppress(TimeoutError):
            async with asyncio.timeout((longest + LEASE_MARGIN) / SECOND):
                while not (self.loop.idle or self._turns.done()):
                    await asyncio.sleep(0.01)
        tasks = [*self._tasks, *self.in_flight.tasks, *self.loop.lone_turns.values()]
        for task in tasks:
            task.remove_done_callback(self._note_end)
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self.inbox.refuse_all(unavailable("This node is shutting down."))

    @asynccontextmanager
    async def locked(self, account_id: str) -> AsyncIterator[tuple[Transaction, LockedAccount]]:
        """Change one account under its lock. A refusal inside the block undoes everything."""
        async with self.unit_of_work(account_id) as unit:
            yield unit.tx, unit.locked_accounts[account_id]

    @asynccontextmanager
    async def unit_of_work(self, account_id: str) -> AsyncIterator[UnitOfWork]:
        checked_id("account", account_id)
        async with self.context.open() as unit:
            await unit.load_accounts(await accounts.lock(unit.tx, account_id))
            if not unit.locked_accounts:
                raise not_found("account")
            yield unit
            who = audit.acting()
            for entry in unit.changes.log:
                entry.via, entry.actor = who.via, who.actor
        self.loop.note(unit)

    @asynccontextmanager
    async def read_in_background(self) -> AsyncIterator[Transaction]:
        """For one short step of a long read, such as a search or an export.

        Steps run one at a time, and each is followed by a pause as long as itself. So however many
        long reads there are, they share one connection and leave the node half of its time.
        """
        async with self._background_reads:
            began_s = time.monotonic()
            async with self.store.read() as tx:
                yield tx
            await asyncio.sleep(time.monotonic() - began_s)

    @asynccontextmanager
    async def reading(self, account_id: str) -> AsyncIterator[tuple[Transaction, Account]]:
        checked_id("account", account_id)
        async with self.store.read() as tx:
            account = await accounts.get(tx, account_id)
            if account is None:
                raise not_found("account")
            try:
                accounts.require_ledger(account)
                yield tx, account
            except Unservable as error:
                self.context.set_aside.add(error)
                raise


def _new_sender(settings: Settings, resolver: Resolver | None) -> Senders:
    try:
        for name in settings.portal.kinds:
            kinds.load(name)
        return Senders(Sender(settings.network, max_idle=attempts_that_fit(), resolver=resolver))
    except kinds.NotInstalled as error:
        raise StoreError(f"portal.kinds: {error}") from None
    except OSError as error:
        raise StoreError(f"network.ca_file: {settings.network.ca_file}: {error}") from None
