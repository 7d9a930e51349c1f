"""Pombo with a large database, and over a long time."""

import asyncio
import statistics
import time
from contextlib import asynccontextmanager, closing
from itertools import cycle

import apsw
import asyncpg

from benchmarks import usage
from benchmarks.load import Answers, drive
from benchmarks.measure import throughput
from benchmarks.systems import pombo
from benchmarks.workloads import ACCOUNTS, KIB, events, thousand, workload
from pombo.domain.times import DAY, HOUR, SECOND
from pombo.engine import retention

_HISTORY = 5_000_000
_PENDING = 1_000_000
_WITH_BODIES = 500_000  # The oldest of the history, which retention reaches during the runs.
_SPACING_US = 200  # So 5,000 events fall due for deletion each second.

# The columns that a benchmark fills by hand. The others keep their defaults.
DELIVERIES = """deliveries (event_id, ordinal, endpoint_id, event_type, trigger, size, generation,
    published_at, created_at, state, reason, due_at, deadline, first_attempt_at, attempt_count,
    slots_used, interruptions)"""
ATTEMPTS = """attempts (event_id, ordinal, number, account, recorded_at, started_at, duration_us,
    status_code)"""


@asynccontextmanager
async def opened(system):
    """Gives a function that runs SQL on the system's database, behind its back."""
    if system.database:
        connection = await asyncpg.connect(
            system.database, server_settings={"search_path": "pombo"}
        )
        try:
            yield connection.fetch
        finally:
            await connection.close()
    else:
        with closing(apsw.Connection(str(system.service.data_dir / "pombo.db"))) as database:
            database.execute("PRAGMA cache_size = -2000000")

            async def run(sql):
                return database.execute(sql).fetchall()

            yield run


def _rows(first, count, began):
    """Numbered events, spread over the endpoints. Decimal digits make valid ids that sort early."""
    return f"""WITH RECURSIVE numbers (n) AS (
            SELECT CAST({first} AS BIGINT) UNION ALL SELECT n + 1 FROM numbers
            WHERE n < {first + count - 1}
        ), made AS (
            SELECT 'evt_000000000' || (1000000000000000000 + n) AS event, e.id AS endpoint,
                e.account AS owner, {began} + (n - {first}) * {_SPACING_US} AS at
            FROM numbers CROSS JOIN endpoints e WHERE e.key = n % {ACCOUNTS} + 1
        )"""


async def _fill(system, now):
    """Writes the rows that Pombo would have: publishing six million would take a long while."""
    body = f"'\\x{KIB.hex()}'" if system.database else f"x'{KIB.hex()}'"
    history_began = now - DAY
    history = _rows(0, _HISTORY, history_began)
    pending = _rows(_HISTORY, _PENDING, now - _PENDING * _SPACING_US)
    due_at = now + HOUR
    lane = f'{{"pending":{_PENDING // ACCOUNTS},"due_at":{due_at},"expires_at":{due_at}}}'
    async with opened(system) as run:
        for rows, state in ((history, "delivered"), (pending, "pending")):
            await run(f"""{rows} INSERT INTO events SELECT
                event, owner, 'bench.event', 'production', 'none', at, at, NULL, NULL FROM made""")
            await run(f"""{rows} INSERT INTO {DELIVERIES} SELECT event, 0, endpoint,
                'bench.event', 'event', {len(KIB)}, 1, at, at, '{state}', NULL, {due_at},
                {due_at + HOUR}, at, 1, 0, 0 FROM made""")
            await run(f"""{rows} INSERT INTO {ATTEMPTS} SELECT event, 0, 1, owner, at, at, 900,
                {200 if state == "delivered" else 500} FROM made""")
        for rows in (_rows(0, _WITH_BODIES, history_began), pending):
            await run(f"{rows} INSERT INTO bodies SELECT event, at, {body} FROM made")
        await run(f"""UPDATE accounts SET backlog = {_PENDING // ACCOUNTS}, wake_at = {due_at},
            ledger = (SELECT '{{"lanes":{{"' || id || '":{lane}}}}}' FROM endpoints
                WHERE endpoints.account = accounts.key)""")
        if system.database:
            await run("VACUUM ANALYZE")  # As autovacuum would have, had the rows come over days.
            await run("CHECKPOINT")
    return history_began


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
            async with opened(system) as run:
                [(newer,)] = await run("SELECT min(created_at) FROM events")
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
    async with opened(system) as run:
        return (await run("SELECT pg_database_size(current_database())"))[0][0] / 1e6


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
