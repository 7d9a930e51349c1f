"""One fault's run: set up, load, let the scenario strike, wait for quiet, and audit."""

import asyncio
import inspect
import time
from contextlib import AsyncExitStack, asynccontextmanager
from random import Random

from faults import audit, workload
from faults.ledger import Ledger
from faults.load import Load
from faults.node import Node
from faults.receiver import Receiver
from faults.records import PostgresRecords, SqliteRecords
from faults.report import Report

_WAIT_S = 120
_STALLED_S = 3 * workload.LEASE_S
_WARM_EVENTS = 300
_OUTBOX_WRITERS = 3


class Trial(AsyncExitStack):
    """A scenario adds nodes, and causes its fault inside `under_load`.

    Any context that the scenario enters on the trial is closed when the trial ends.
    """

    def __init__(self, name, seed, short):
        super().__init__()
        self.short = short
        self.random = Random(seed)
        self.report = Report(name)
        self.ledger = Ledger()
        self.nodes = []
        self.endpoints = {}  # Each endpoint's path in the ledger, by its id.
        self.tasks = None  # Under load, the publishers' group. They must end when the load stops.
        self.before_audit = []  # What to await once all has been delivered.
        self.load = Load(self.ledger, self.nodes, seed, short)

    def add_node(self, database=None, data_dir=None, **options):
        self.nodes.append(node := Node(self.ledger, database, data_dir, **options))
        self.callback(node.service.close)
        return node

    @asynccontextmanager
    async def under_load(self, database=None):
        """`database` is the URL by which the application and the audit reach PostgreSQL."""
        first = self.nodes[0]
        self.records = (
            PostgresRecords(database) if database else SqliteRecords(first.service.data_dir)
        )
        receiver_url = await self.enter_async_context(Receiver(self.ledger).serving())
        self.callback(self.load.client.close)
        await asyncio.gather(*(node.start() for node in self.nodes))
        self.endpoints |= await asyncio.to_thread(
            workload.create_accounts, first.service.http, receiver_url
        )

        async with asyncio.timeout(None) as limit, asyncio.TaskGroup() as group:
            self.tasks = group
            for number, account in enumerate([workload.CAPPED, *workload.ACCOUNTS]):
                group.create_task(self.load.publish(account, in_batches=number % 2 == 0))
            group.create_task(self.load.publish_without_keys())
            for writer in range(_OUTBOX_WRITERS if database else 0):
                group.create_task(self.load.use_outbox(database, writer))
            await self.publishes(_WARM_EVENTS)
            yield
            self.load.stopping = True
            limit.reschedule(asyncio.get_running_loop().time() + _WAIT_S)

        await self._settle()
        await asyncio.gather(*(node.stop() for node in self.nodes))
        for step in self.before_audit:
            await step()
        await audit.audit(self.report, self.ledger, self.records, self.endpoints)
        self.report.database_faults = await asyncio.to_thread(first.run_db, "check")

    async def until(self, what, condition):
        """Wait for `condition`. The run fails if the fault never happens or is never overcome."""
        given_up = time.monotonic() + _WAIT_S
        while not (await met if inspect.isawaitable(met := condition()) else met):
            if time.monotonic() > given_up:
                self.ledger.wrongs[f"waited in vain for {what}"] += 1
                return
            await asyncio.sleep(0.02)

    async def publishes(self, count):
        goal = len(self.ledger.acknowledged) + count
        await self.until("publishes", lambda: len(self.ledger.acknowledged) >= goal)

    async def refusals(self):
        before = self.ledger.refusals
        await self.until("a 503", lambda: self.ledger.refusals > before)

    @asynccontextmanager
    async def recovery(self):
        """Times from entering until every endpoint has received an event published since then.

        An ordered endpoint gets there only after all of its earlier events.
        """
        began, first, newest = time.monotonic(), self.ledger.next_number, self.ledger.newest
        paths = [p for a in workload.ACCOUNTS for p in workload.paths(a, workload.ORDERED_TYPE)]
        yield
        await self.until("recovery", lambda: all(newest[path] >= first for path in paths))
        self.report.recovery_s = max(self.report.recovery_s, time.monotonic() - began)

    async def _settle(self):
        """Wait until no work is left, or until the amount left has stopped shrinking."""
        fewest, progress_at = float("inf"), time.monotonic()
        while fewest and time.monotonic() < progress_at + _STALLED_S:
            await asyncio.sleep(0.3)
            if (left := await audit.count_unfinished(self.records, self.endpoints)) < fewest:
                fewest, progress_at = left, time.monotonic()
