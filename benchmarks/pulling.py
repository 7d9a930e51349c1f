"""Pull endpoints. The consumers use the Python client, in the load generator's process."""

import asyncio
import time
from contextlib import AsyncExitStack
from itertools import cycle, repeat

from benchmarks import usage
from benchmarks.load import drive, send_all
from benchmarks.measure import percentile
from benchmarks.workloads import ACCOUNTS, KIB, workload
from pombo import AsyncPombo
from pombo.models import MAX_FETCHED, MAX_WAIT_S, Fetch

_USUAL_WAIT_S = Fetch().wait_s
_WAKINGS_PER_S = 50
_PATIENCE_S = 60


async def _add_consumers(system, count):
    """Each new account has one pull endpoint. Gives a token by account."""
    accounts = await system.add_accounts(count, lambda _: [])
    made = await send_all(system.url, (system.endpoint(a, "", kind="pull") for a in accounts))
    paths = [f"/v1/accounts/{each['account']}/endpoints/{each['id']}/tokens" for each in made]
    named = [{"name": each["account"]} for each in made]
    tokens = await send_all(system.url, map(system.call, repeat("POST"), paths, named))
    return {each["name"]: each["token"] for each in tokens}


async def _consume(client, arrived, wait_s=_USUAL_WAIT_S, first_wait_s=0):
    """One request at a time. An event counts once its acknowledgement has been answered."""
    batch = await client.fetch(limit=MAX_FETCHED, wait_s=first_wait_s)
    while True:
        if batch.events:
            await client.acknowledge(each.receipt for each in batch.events)
            arrived.update(dict.fromkeys((each.id for each in batch.events), time.time()))
        batch = await client.fetch(limit=MAX_FETCHED, wait_s=wait_s)


async def _until_arrived(system, answers, arrived):
    """Gives each event's time of publishing, once all have arrived or the patience is over."""
    published = {each: due for due, body in answers.accepted for each in system.event_ids(body)}
    given_up = time.time() + _PATIENCE_S
    while len(arrived) < len(published) and time.time() < given_up:
        await asyncio.sleep(0.02)
    return published


@workload("pull")
async def one_consumer(system, receiver, seconds):
    """One consumer; 1 KiB events published flat out in batches of 100, until acknowledged"""
    [(account, token)] = (await _add_consumers(system, 1)).items()
    requests = [system.batch([account] * 100, KIB)]

    async def run(seconds):
        arrived, began, cpu_s = {}, time.time(), usage.cpu_s(system.pids)
        async with AsyncPombo(system.url, token, trust_env=False) as client:
            consuming = asyncio.create_task(_consume(client, arrived))
            answers = await drive(system.url, cycle(requests), seconds=seconds, connections=4)
            published = await _until_arrived(system, answers, arrived)
            consuming.cancel()
            await asyncio.wait([consuming])
        return {
            "per_s": len(arrived) / (max(arrived.values()) - began),
            "cpu_us": (usage.cpu_s(system.pids) - cpu_s) / len(arrived) * 1e6,
            "missing": len(published.keys() - arrived.keys()),
            "refused": answers.refused,
        }

    await run(1)
    yield
    while True:
        yield await run(seconds)


@workload("pull-waiting", alone=True)
def waiting_consumers(system, receiver, seconds):
    """1,000 consumers wait, for the default 25 s at a time; then 50 a second get an event"""
    return _waiting(system, seconds, _USUAL_WAIT_S)


@workload("pull-waiting-long", alone=True)
def waiting_longest(system, receiver, seconds):
    """The same with the longest wait, 55 s"""
    return _waiting(system, seconds, MAX_WAIT_S)


async def _waiting(system, seconds, wait_s):
    tokens, arrived = await _add_consumers(system, ACCOUNTS), {}
    yield
    async with AsyncExitStack() as stack:
        tasks = []
        for number, token in enumerate(tokens.values()):
            client = AsyncPombo(system.url, token, timeout_s=2 * MAX_WAIT_S, trust_env=False)
            await stack.enter_async_context(client)
            await client.fetch(wait_s=0)
            # The first waits differ, so that from the start they end at an even rate.
            tasks.append(_consume(client, arrived, wait_s, wait_s * number / ACCOUNTS))
        tasks = list(map(asyncio.create_task, tasks))
        await asyncio.sleep(2)
        cpu_s = usage.cpu_s(system.pids)
        await asyncio.sleep(2 * seconds)
        figures = {"cpu_percent": (usage.cpu_s(system.pids) - cpu_s) / (2 * seconds) * 100}
        figures["memory_mb"] = usage.memory_mb(system.pids)

        requests = (system.event(account, KIB) for account in tokens)
        answers = await drive(system.url, requests, seconds=seconds / 2, rate=_WAKINGS_PER_S)
        published = await _until_arrived(system, answers, arrived)
        waits = [(at - published[event_id]) * 1000 for event_id, at in arrived.items()]
        figures |= {"p50_ms": percentile(waits, 0.5), "p99_ms": percentile(waits, 0.99)}
        figures["missing"] = len(published.keys() - arrived.keys())
        assert not any(task.done() for task in tasks), "a consumer failed"
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    yield figures
