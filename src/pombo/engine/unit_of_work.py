"""A write transaction, with the accounts that it has locked."""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from random import Random

import structlog

from pombo.checker import Checker
from pombo.config import Settings
from pombo.domain.policy import Policy
from pombo.domain.records import Account, Endpoint
from pombo.domain.unservable import Unservable
from pombo.engine.cache import KeyAndSchemaCache
from pombo.engine.set_aside import SetAside
from pombo.engine.turn.outbox_checks import OutboxChecks
from pombo.rules import overdue
from pombo.rules.locked_account import Changes, LockedAccount
from pombo.store import Store, Transaction, pulling
from pombo.store.endpoints import EndpointCache, require_whole
from pombo.store.turn import changes as change_rows

Watcher = Callable[[Changes], None]

log = structlog.get_logger()


class NodeContext:
    """What every transaction of one node shares."""

    def __init__(
        self, settings: Settings, store: Store, endpoints: EndpointCache, random: Random
    ) -> None:
        self.settings = settings
        self.store = store
        self.endpoints = endpoints
        self.random = random
        self.cache = KeyAndSchemaCache(store)
        self.checker = Checker()
        self.outbox_checks = OutboxChecks(self.checker)
        self.set_aside = SetAside()
        self.watchers: list[Watcher] = []  # Each is called with the changes, after a commit.
        self.tracing = False
        self.leases_hold_until = 0  # After an outage, no lease is taken over before this time.
        self.next_in_outbox = ""  # The account whose outbox rows the next turn starts with.

    @asynccontextmanager
    async def open(self, urgent: bool = False) -> AsyncIterator["UnitOfWork"]:
        async with self.store.write(urgent) as tx:
            unit = UnitOfWork(self, tx)
            yield unit
            await unit.write()
        for watcher in self.watchers:
            try:
                watcher(unit.changes)
            except Exception:  # The commit has happened, so it must not look as if it failed.
                log.exception("watcher failed")


class UnitOfWork:
    def __init__(self, context: NodeContext, tx: Transaction) -> None:
        self.context = context
        self.tx = tx
        self.changes = Changes(tx.now)
        self.locked_accounts: dict[str, LockedAccount] = {}

    async def load_accounts(self, rows: Sequence[Account]) -> None:
        """Set aside each account that cannot be served, and raise the first one's error."""
        context, settings = self.context, self.context.settings
        if any(account.ledger.clock > self.tx.now for account in rows):
            # Another node served the account after this transaction read the clock. With the older
            # time, a new attempt would seem to start before the one whose slot it takes had ended.
            await self.tx.read_clock()
        self.changes.now = self.tx.now
        endpoints, unreadable = await context.endpoints.readable(self.tx, rows)
        errors = []
        for account, own in zip(rows, endpoints, strict=True):
            try:
                require_whole(account, own, unreadable)
                _require_schemes(settings, account, own.values())
                policy = policy_of(settings, account)
            except Unservable as error:
                context.set_aside.add(error)
                errors.append(error)
            else:
                self.locked_accounts[account.id] = LockedAccount(
                    account,
                    own,
                    policy,
                    settings.retention.bodies_us,
                    self.changes,
                    context.random,
                    context.cache.hold,
                )
        if errors:
            raise errors[0]

    async def write(self) -> None:
        for locked in self.locked_accounts.values():
            overdue.schedule_next_wake(locked, self.context.leases_hold_until)
            if self.changes.endpoints:  # This saves decrypting all of them again after an edit.
                self.context.endpoints.remember(locked.account, locked.endpoints)
        accounts = [locked.account for locked in self.locked_accounts.values()]
        await change_rows.write(self.tx, self.changes, accounts, self.context.endpoints)
        if self.changes.offers and self.context.store.shared:
            await pulling.note_offers(self.tx, self.changes.offers)


def policy_of(settings: Settings, account: Account) -> Policy:
    if (policy := settings.all_policies.get(account.policy)) is None:
        why = f"its policy, {account.policy}, is not in the configuration"
        raise Unservable(account.id, "policy", why)
    return policy


def _require_schemes(settings: Settings, account: Account, endpoints: Iterable[Endpoint]) -> None:
    """A node with another configuration may have given an endpoint a scheme since this started."""
    for endpoint in endpoints:
        if (extra := endpoint.credentials.signature) and extra.scheme not in settings.signatures:
            why = f"the signature scheme {extra.scheme} is not in the configuration"
            raise Unservable(account.id, "scheme", why)
