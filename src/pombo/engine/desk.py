"""A write transaction, with the books of the accounts it has locked."""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from random import Random

import structlog

from pombo.checker import Checker
from pombo.config import Settings
from pombo.engine.mirror import Mirror
from pombo.engine.outbox_checks import OutboxChecks
from pombo.engine.set_aside import SetAside
from pombo.rules import overdue
from pombo.rules.book import Book, Changes
from pombo.rules.policy import Policy
from pombo.rules.records import Account, Endpoint
from pombo.rules.unservable import Unservable
from pombo.store import Store, Transaction
from pombo.store import changes as change_rows
from pombo.store.endpoints import Endpoints, require_whole

Watcher = Callable[[Changes], None]

log = structlog.get_logger()


class Desks:
    """What every transaction of one node shares."""

    def __init__(
        self, settings: Settings, store: Store, endpoints: Endpoints, random: Random
    ) -> None:
        self.settings = settings
        self.store = store
        self.endpoints = endpoints
        self.random = random
        self.mirror = Mirror(store)
        self.checker = Checker()
        self.outbox_checks = OutboxChecks(self.checker)
        self.set_aside = SetAside()
        self.watchers: list[Watcher] = []
        self.leases_hold_until = 0
        self.next_in_outbox = ""  # The account whose outbox rows the next turn starts with.

    @asynccontextmanager
    async def open(self, urgent: bool = False) -> AsyncIterator["Desk"]:
        async with self.store.write(urgent) as tx:
            desk = Desk(self, tx)
            yield desk
            await desk.write()
        for watcher in self.watchers:
            try:
                watcher(desk.changes)
            except Exception:  # The commit has happened, so it must not look as if it failed.
                log.exception("watcher failed")


class Desk:
    def __init__(self, desks: Desks, tx: Transaction) -> None:
        self.desks = desks
        self.tx = tx
        self.changes = Changes(tx.now)
        self.books: dict[str, Book] = {}

    async def open_books(self, locked: Sequence[Account]) -> None:
        """Any of the accounts that cannot be served are set aside, and the first is raised."""
        desks, settings = self.desks, self.desks.settings
        if any(account.ledger.clock > self.tx.now for account in locked):
            # Another node served it after this transaction began: do not start attempts before
            # the end of those whose slots they take.
            await self.tx.read_clock()
        self.changes.now = self.tx.now
        endpoints, unreadable = await desks.endpoints.readable(self.tx, locked)
        errors = []
        for account, own in zip(locked, endpoints, strict=True):
            try:
                require_whole(account, own, unreadable)
                _require_schemes(settings, account, own.values())
                policy = policy_of(settings, account)
            except Unservable as error:
                desks.set_aside.add(error)
                errors.append(error)
            else:
                self.books[account.id] = Book(
                    account, own, policy, settings.retention.bodies_us, self.changes, desks.random
                )
        if errors:
            raise errors[0]

    async def write(self) -> None:
        for book in self.books.values():
            overdue.close(book, self.desks.leases_hold_until)
            if self.changes.endpoints:  # Or one change would mean decrypting them all again.
                self.desks.endpoints.remember(book.account, book.endpoints)
        accounts = [book.account for book in self.books.values()]
        await change_rows.write(self.tx, self.changes, accounts, self.desks.endpoints)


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
