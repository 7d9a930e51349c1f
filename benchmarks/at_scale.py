"""Pombo with a large database, and over a long time."""

import asyncio
import statistics
import time
from itertools import cycle

from benchmarks import filling, usage
from benchmarks.filling import Events
from benchmarks.load import Answers, drive
from benchmarks.measure import throughput
from benchmarks.systems import pombo
from benchmarks.workloads import KIB, events, thousand, workload
from pombo.domain.times import DAY, HOUR, SECOND
from pombo.engine import retention

_HISTORY = 5_000_000
_PENDING = 1_000_000
_WITH_BODIES = 500_000  # The oldest of the history, which retention reaches during the runs.
_SPACING_US = 200  # So 5,000 events fall due for deletion each second.


def opened(system):
    return filling.opened(system.service.data_dir, system.database)


async def _fill(system, now):
    """Return the time of the oldest event."""
    history = Events(_HISTORY, now - DAY, _SPACING_US, bodies=_WITH_BODIES, body=KIB)
    began = now - _PENDING * _SPACING_US
    pending = Events(_PENDING, began, _SPACING_US, first=_HISTORY, due_at=now + HOUR, body=KIB)
    async with opened(system) as database:
        await database.add(history)
        await database.add(pending)
        await database.settle()
    return history.began


def _slowest_list_ms(system, accounts):
    """Of each kind of list, the median over 20 accounts; of those, the worst."""
    http, timings = system.service.http, {}
    for account in accounts[:: len(accounts) // 20]:
        root = f"/v1/accounts/{account}"
        endpoint = http.get(f"{root}/endpoints").json()["data"][0]["id"]
        queries = ("", "state=pending", "state=failed", "event_type=bench.event", "event_type=none")
        paths = ["/v1/accounts", "/v1/endpoints", "/v1/attempts", f"{root}/events"]
        paths += [f"{root}/endpoints/{endpoint}/deliveries?{query}" for query in queries]
        for kind, path in enumerate(paths):
            elapsed = http.get(path).raise_for_status().elapsed
            timings.setdefault(kind, []).append(elapsed.total_seconds() * 1000)
    return max(map(statistics.median, timings.values()))


@workload("large")
async def large(system, receiver, seconds):
    """1 million pending and 5 million in the history, of which 5,000 a second pass their time"""
    accounts = await thousand(system, receiver)
    requests = events(system, accounts)
    system.service.stop()
    oldest = await _fill(system, time.time_ns() // 1000)
    config = system.service.config
    with pombo(system.name, system.ca) as empty:
        await empty.age_log()
        to_empty = events(empty, await thousand(empty, receiver))
        await throughput(empty, receiver, to_empty, 2)
        yield
        while True:  # Each run starts the service anew, with retention at the oldest event.
            empty_per_s = (await throughput(empty, receiver, to_empty, seconds))["per_s"]
            system.start(config)  # With the default retention, nothing is old enough to go.
            await throughput(system, receiver, requests, 1)
            keeping_per_s = (await throughput(system, receiver, requests, seconds))["per_s"]
            system.service.stop()
            lag = retention.LAG if system.database else 0
            kept = f"{(time.time_ns() // 1000 - lag - oldest) // SECOND}s"
            system.start(f'{config}[retention]\nbodies = "{kept}"\nhistory = "{kept}"\n')
            began = time.time()
            await throughput(system, receiver, requests, 3)
            figures = await throughput(system, receiver, requests, seconds)
            figures["share_of_empty"] = figures["per_s"] / empty_per_s
            figures["share_while_keeping"] = keeping_per_s / empty_per_s
            figures["own_memory_mb"] = usage.memory_mb(system.pids[:1])
            figures["slowest_list_ms"] = _slowest_list_ms(system, accounts)
            system.service.stop()
            async with opened(system) as database:
                [(newer,)] = await database.run("SELECT min(created_at) FROM events")
            deleted, oldest = (newer - oldest) / _SPACING_US, newer
            yield figures | {"deleted_per_s": deleted / (time.time() - began)}


class _Counted(Answers):
    """Twenty minutes of answers would not fit in memory."""

    count = 0

    def note(self, due, status, body):
        self.count += status < 300
        self.refused += status >= 300


async def _size_mb(system):
    if not system.database:
        return sum(file.stat().st_size for file in system.service.data_dir.iterdir()) / 1e6
    async with opened(system) as database:
        [(size,)] = await database.run("SELECT pg_database_size(current_database())")
    return size / 1e6


@workload("soak", alone=True, config='[retention]\nbodies = "30s"\nhistory = "60s"\n')
async def soak(system, receiver, seconds):
    """Flat out, keeping bodies for 30 s and history for 60 s; figures by the minute"""
    minutes = 4 * seconds  # 20 by default.
    requests, answers = events(system, await thousand(system, receiver)), _Counted()
    yield
    receiver.new_lines()
    load = asyncio.create_task(
        drive(system.url, cycle(requests), seconds=60 * minutes, answers=answers)
    )
    figures, began, arrived = {"per_s": [], "database_mb": [], "own_memory_mb": []}, time.time(), 0
    for minute in range(minutes):
        before = arrived
        for second in range(1, 61):
            await asyncio.sleep(began + 60 * minute + second - time.time())
            arrived += len(receiver.new_lines())
        figures["per_s"].append((arrived - before) / 60)
        figures["database_mb"].append(await _size_mb(system))
        figures["own_memory_mb"].append(usage.memory_mb(system.pids[:1]))
    await load
    await asyncio.sleep(5)
    arrived += len(receiver.new_lines())
    yield figures | {"missing": max(0, answers.count - arrived), "refused": answers.refused}
