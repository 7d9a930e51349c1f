"""The other ways in, and the bulk operations: the client, the CLI, the outbox, recover, delete."""

import asyncio
import time
from functools import partial
from itertools import cycle, islice

import asyncpg
import msgspec

from benchmarks import measure
from benchmarks.at_scale import opened
from benchmarks.load import CONNECTIONS, send_all
from benchmarks.systems import EVENT_TYPE
from benchmarks.workloads import KIB, events, thousand, workload
from pombo import AsyncPombo, Pombo
from tests.support.service import Process

_BULK = 50_000


async def _arrivals_per_s(receiver, count, began):
    """For loads whose event ids are not known here: distinct ids are counted instead."""
    seen, progress = set(), time.time()
    while len(seen) < count and time.time() < progress + 30:
        await asyncio.sleep(0.1)
        if lines := receiver.new_lines():
            seen.update(line.split()[2] for line in lines)
            progress = float(lines[-1].split()[0])
    return {"per_s": len(seen) / (progress - began), "missing": count - len(seen)}


@workload("client", alone=True)
async def client(system, receiver, seconds):
    """The Python client: one call at a time, and 64 at a time with AsyncPombo"""
    accounts, data = await thousand(system, receiver), msgspec.json.decode(KIB)
    requests = list(islice(events(system, accounts), len(accounts)))

    async def one_by_one(queue, **options):
        with Pombo(system.url, system.token, **options) as pombo:
            for account in queue:
                pombo.publish(account, EVENT_TYPE, data)

    async def together(queue, **options):
        async def publish():
            for account in queue:
                await pombo.publish(account, EVENT_TYPE, data)

        async with AsyncPombo(system.url, system.token, **options) as pombo:
            await asyncio.gather(*(publish() for _ in range(CONNECTIONS)))

    await send_all(system.url, requests, CONNECTIONS)
    await _arrivals_per_s(receiver, len(requests), time.time())
    yield
    httpx = {"follow_redirects": False}  # Any option of httpx makes the client use it.
    figures = {"missing": 0}
    for name, count, load in [
        ("server_", 10_000, lambda _: send_all(system.url, requests * 10, CONNECTIONS)),
        ("", 2000, one_by_one),
        ("async_", 10_000, together),
        ("httpx_", 1000, partial(one_by_one, **httpx)),
        ("async_httpx_", 1000, partial(together, **httpx)),
    ]:
        began, cpu_s = time.time(), time.process_time()
        await load(islice(cycle(accounts), count))
        figures[f"{name}cpu_us"] = (time.process_time() - cpu_s) / count * 1e6
        arrived = await _arrivals_per_s(receiver, count, began)
        figures[f"{name}per_s"] = arrived["per_s"]
        figures["missing"] += arrived["missing"]
    del figures["server_cpu_us"]  # That is the load generator's.
    yield figures


@workload("cli", alone=True)
async def cli(system, receiver, seconds):
    """`pombo publish --file` with 50,000 events"""
    path = system.service.directory / "events.jsonl"
    with path.open("wb") as file:
        for account in islice(cycle(await thousand(system, receiver)), _BULK):
            line = {"account": account, "type": EVENT_TYPE, "data": msgspec.Raw(KIB)}
            file.write(msgspec.json.encode(line) + b"\n")
    yield
    began, env = time.time(), {"POMBO_URL": system.url, "POMBO_API_KEY": system.token}
    with Process("publish", "--file", path, env=env) as process:
        assert process.wait() == 0, process.output
    yield await _arrivals_per_s(receiver, _BULK, began)


@workload("outbox", alone=True, only="postgres")
async def outbox(system, receiver, seconds):
    """50,000 rows committed to the outbox at once"""
    accounts = await thousand(system, receiver)
    rows = [(account, EVENT_TYPE, KIB.decode()) for account in islice(cycle(accounts), _BULK)]
    yield
    connection = await asyncpg.connect(system.database)
    await connection.copy_records_to_table(
        "outbox", schema_name="pombo", columns=["account", "type", "data"], records=rows
    )
    await connection.close()
    yield await _arrivals_per_s(receiver, _BULK, time.time())


@workload("repair", alone=True)
async def repair(system, receiver, seconds):
    """Recovering 50,000 missed events, then deleting their account beside 200 events a second"""
    [account] = await system.add_accounts(1, lambda _: [], "wide")
    others, http = events(system, await thousand(system, receiver)), system.service.http
    root = f"/v1/accounts/{account}"
    endpoint = http.post(f"{root}/endpoints", json={"url": receiver.url(), "challenge": False})
    path = f"{root}/endpoints/{endpoint.json()['id']}"
    await send_all(system.url, [system.batch([account] * 500, KIB)] * (_BULK // 500), 2)
    http.post(f"{path}/test").raise_for_status()
    http.post(f"{path}/activate").raise_for_status()
    await asyncio.sleep(0.3)
    receiver.new_lines()
    yield

    began, slowest_s, remaining = time.time(), 0, True
    while remaining:
        answer = http.post(f"{path}/recover", json={"since": "2000-01-01T00:00:00Z"})
        remaining = answer.raise_for_status().json()["remaining"]
        slowest_s = max(slowest_s, answer.elapsed.total_seconds())
    recovered = await _arrivals_per_s(receiver, _BULK, began)

    began = time.time()
    answered_s = http.delete(root).raise_for_status().elapsed.total_seconds()
    beside = asyncio.create_task(measure.latency(system, receiver, others, 3, rate=200))
    while await _rows(system, "SELECT count(*) FROM accounts WHERE id IS NULL"):
        await asyncio.sleep(0.2)
    purged_s = time.time() - began
    yield {
        "recovered_per_s": recovered["per_s"],
        "slowest_recover_ms": slowest_s * 1000,
        "delete_ms": answered_s * 1000,
        "rows_gone_s": purged_s,
        "others_p99_ms": (await beside)["p99_ms"],
        "missing": recovered["missing"],
    }


async def _rows(system, sql):
    async with opened(system) as database:
        return (await database.run(sql))[0][0]
