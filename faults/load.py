"""The platform's side: publishers, an application that uses the outbox, and a flood."""

import asyncio
import time
from contextlib import suppress
from random import Random

import asyncpg
import msgspec

from faults import workload
from faults.client import Client

_ROUND_S = 0.12  # With the sizes below, about 1,000 events a second in all.
_BATCH = 10
_PATIENCE_S = 2
_FLOOD_BATCH = 1000
_FLOOD_FACTOR = 11
_FLOOD_CONNECTIONS = 200
_BATCH_PATH = "/v1/events/batch"
_OUTBOX_INSERT = "INSERT INTO pombo.outbox (account, type, data) VALUES ($1, $2, $3)"


class _Result(msgspec.Struct):
    id: str | None = None
    error: dict | None = None


class _Answer(_Result):
    results: list[_Result] | None = None


_decode = msgspec.json.Decoder(_Answer).decode


def _event(number, event_type, **more):
    fields = "".join(f'"{name}":"{value}",' for name, value in more.items())
    return f'{{{fields}"type":"{event_type}","data":{workload.data(number)}}}'


def _batch(events):
    return f'{{"events":[{",".join(events)}]}}'


def _keyless_batch(events):
    return _batch(_event(n, t, account=a) for n, a, t in events).encode()


class Load:
    def __init__(self, ledger, nodes, seed, short):
        # A short run is light, so that a slow machine does not spend minutes on its backlog.
        self._round_s = _ROUND_S * (4 if short else 1)
        self.stopping = False
        self.balancer_port = None  # While this is set, publishes go there, and none may fail.
        self.client = Client()
        self._ledger = ledger
        self._nodes = nodes
        self._seed = seed

    async def publish(self, account, in_batches):
        """One request at a time, so that the order of the numbers is the order of acceptance."""
        random = Random(f"{self._seed} {account}")
        while not self.stopping:
            pause = asyncio.get_running_loop().time() + random.uniform(0, 2 * self._round_s)
            events = [
                (
                    number,
                    account,
                    random.choice([workload.ORDERED_TYPE, *[workload.PLAIN_TYPE] * 7]),
                )
                for number in self._ledger.take_numbers(_BATCH if in_batches else 1)
            ]
            if in_batches:
                path = _BATCH_PATH
                body = _batch(_event(n, t, account=a, idempotency_key=n) for n, a, t in events)
            else:
                [(number, _, event_type)] = events
                path = f"/v1/accounts/{account}/events"
                body = _event(number, event_type, idempotency_key=number)
            while not await self._offer_to_any(random, path, body.encode(), events):
                await asyncio.sleep(0.05)
            await asyncio.sleep(pause - asyncio.get_running_loop().time())

    async def publish_without_keys(self):
        """Publish each event once, with no idempotency key: any duplicate is Pombo's fault."""
        random = Random(f"{self._seed} without keys")
        while not self.stopping:
            numbers, event_type = self._ledger.take_numbers(2), workload.PLAIN_TYPE
            events = [(number, random.choice(workload.ACCOUNTS), event_type) for number in numbers]
            await self._offer_to_any(random, _BATCH_PATH, _keyless_batch(events), events)
            await asyncio.sleep(random.uniform(0, 0.04))

    async def _offer_to_any(self, random, path, body, events):
        """Publish through any node but one that has just failed, as a load balancer would."""
        if self.balancer_port:
            acknowledged = await self._offer(self.balancer_port, path, body, events)
            self._ledger.wrongs["publishes that failed behind the balancer"] += not acknowledged
            return acknowledged
        nodes = [node for node in self._nodes if node.port and node.shunned_until < time.time()]
        if not nodes:
            return False
        node = random.choice(nodes)
        try:
            async with asyncio.timeout(_PATIENCE_S if len(self._nodes) > 1 else None):
                return await self._offer(node.port, path, body, events)
        except TimeoutError:
            node.shunned_until = time.time() + _PATIENCE_S
            return False

    async def _offer(self, port, path, body, events):
        """Whether all of the events were acknowledged."""
        try:
            status, content = await self.client.post(port, path, body)
        except OSError:
            self.client.forget(port)
            return False
        if status >= 300:
            self._note_refusal(status)
            return False
        answer = _decode(content)
        results = answer.results or [answer]
        for event, result in zip(events, results, strict=True):
            if result.error:
                self._note_refusal(result.error["status"])
            else:
                self._ledger.acknowledge(*event, result.id)
        return all(result.id for result in results)

    def _note_refusal(self, status):
        if status == 503:
            self._ledger.refusals += 1
        else:
            self._ledger.wrongs[f"publish answered {status}"] += 1

    async def use_outbox(self, url, name):
        """Transactions of uneven length, so that several of these commit out of order."""
        random = Random(f"{self._seed} {name}")
        while not self.stopping:
            # A transaction that loses its connection may or may not have committed, so the ledger
            # records it as neither committed nor rolled back.
            with suppress(OSError, asyncpg.PostgresError, asyncpg.exceptions.InternalClientError):
                await self._write_outbox(url, random)
            await asyncio.sleep(0.1)

    async def _write_outbox(self, url, random):
        ledger, connection = self._ledger, await asyncpg.connect(url, timeout=_PATIENCE_S)
        try:
            while not (self.stopping or connection.is_closed()):
                [number], account = ledger.take_numbers(1), random.choice(workload.ACCOUNTS)
                # No idempotency key, which would hide a row that was drained twice.
                row = account, workload.PLAIN_TYPE, workload.data(number)
                await connection.execute("BEGIN")
                await connection.execute(_OUTBOX_INSERT, *row)
                await asyncio.sleep(random.uniform(0, 0.1))
                if random.random() < 0.3:
                    ledger.rolled_back.add(number)
                    await connection.execute("ROLLBACK")
                else:
                    await connection.execute("COMMIT")
                    ledger.acknowledge(number, account, workload.PLAIN_TYPE)
                    ledger.outbox_commits += 1
        except asyncpg.InterfaceError:
            if not connection.is_closed():
                raise
        finally:
            connection.terminate()

    async def flood(self, node, until_taken):
        """Offers full batches, never repeated, at over ten times the pace the node takes them.

        Gives the events offered, and those taken.
        """
        sent = taken = 0
        accounts = workload.ACCOUNTS * (_FLOOD_BATCH // len(workload.ACCOUNTS) + 1)

        async def offer_batches():
            nonlocal sent, taken
            while taken < until_taken:
                # The 15 batches stand for those that the node has received but not yet answered.
                if sent < _FLOOD_FACTOR * (taken + 15 * _FLOOD_BATCH):
                    sent += _FLOOD_BATCH
                    numbers = self._ledger.take_numbers(_FLOOD_BATCH)
                    events = [(n, accounts[n % _FLOOD_BATCH], workload.PLAIN_TYPE) for n in numbers]
                    await self._offer(node.port, _BATCH_PATH, _keyless_batch(events), events)
                    taken += sum(number in self._ledger.acknowledged for number in numbers)
                else:
                    await asyncio.sleep(0.05)

        await asyncio.gather(*(offer_batches() for _ in range(_FLOOD_CONNECTIONS)))
        return sent, taken
