"""One account with a long history, and the timing of requests that read it."""

import argparse
import asyncio
import re
import statistics
import time
from contextlib import ExitStack

from benchmarks.filling import Events, numbers, opened
from pombo.domain.times import DAY, HOUR, MINUTE
from pombo.operations.trouble import PERIODS
from tests.support.postgres import Postgres
from tests.support.service import Service

_LIMIT_MS = 50
_REQUESTS = 40
_ACCOUNTS = 10_000
_EVENT_TYPES = 50


async def _fill(service, postgres_url, endpoint_id, count, now):
    """Five days of history in which one delivery in 50 failed, and a day of every chart."""
    history = Events(
        count,
        began=now - 5 * DAY,
        spacing_us=5 * DAY // count,
        endpoint_id=endpoint_id,
        types=tuple(f"order.t{number}" for number in range(47)),
        failed_every=50,
        tagged=True,
    )
    # The oldest events have rare types, so a search for those has the whole history in its way.
    rare = Events(100, history.began - 1000, 10, count, endpoint_id, ("refund.made", "refund.void"))
    rare.tagged = True
    names = "events attempts_succeeded attempts_failed backlog overdue_s rejected expired"
    async with opened(service.data_dir, postgres_url) as database:
        await database.add(rare)
        await database.add(history)
        await database.run(f"""{numbers(24)} INSERT INTO hours SELECT
            '{endpoint_id}', {now - now % HOUR} - (n + 1) * {HOUR}, 8000, 160 FROM numbers""")
        await database.run(f"""{numbers(_ACCOUNTS)}
            INSERT INTO accounts (id, name, policy, envelope, created_at)
            SELECT 'customer-' || n, 'Customer ' || n, 'strict', 'data', {now} FROM numbers""")
        for name in names.split():
            await database.run(f"""{numbers(24 * 60)} INSERT INTO totals
                SELECT {now - now % MINUTE} - (n + 1) * {MINUTE}, '{name}', n + 1 FROM numbers""")
        for step, steps in PERIODS.values():
            await database.run(f"""{numbers(steps)} INSERT INTO losses SELECT id, {step},
                {now - now % step} - n * {step}, 'rejected', '404', 3, {now} - n * {step}, 0
                FROM numbers CROSS JOIN endpoints""")
        await database.settle()


def prepare(service, database, count, now):
    """Gives the id of the endpoint that has all of the history."""
    http, account = service.http, "/v1/accounts/acme"
    http.put(account, json={}).raise_for_status()
    for number in range(_EVENT_TYPES):
        http.put(f"/v1/event-types/order.t{number}", json={"example": {"id": number}})
    for environment in ("sandbox", "production") * 5:
        new = {"url": f"{service.url}/unused", "environment": environment, "verified": True}
        endpoint_id = http.post(f"{account}/endpoints", json=new).json()["id"]
    service.stop()
    asyncio.run(_fill(service, database, endpoint_id, count, now))
    service.start()
    return endpoint_id


def time_requests(name, request, count=_REQUESTS):
    """Prints a line of timings, and gives the 95th percentile."""
    first, *rest = (
        request().raise_for_status().elapsed.total_seconds() * 1000 for _ in range(count + 1)
    )
    high = statistics.quantiles(rest, n=20)[-1]
    print(f"{first:7.1f} {statistics.median(rest):7.1f} {high:7.1f}  {name}", flush=True)
    return high


def time_paths(service, paths):
    """Gives the exit code, which is 1 if a path's 95th percentile is over the limit."""
    print("In ms: first request, median, 95th percentile")
    slowest_ms = max(
        time_requests(re.sub("[0-9a-f]{13,}", "…", path), lambda p=path: service.http.get(p))
        for path in paths
    )
    print(f"The slowest 95th percentile is {slowest_ms:.1f} ms; the limit is {_LIMIT_MS} ms.")
    return int(slowest_ms >= _LIMIT_MS)


def main(description, measure):
    parser = argparse.ArgumentParser(description=description.partition("\n")[0])
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true")
    options, now = parser.parse_args(), time.time_ns() // 1000
    with ExitStack() as stack:
        database = stack.enter_context(Postgres()).url() if options.postgres else None
        service = stack.enter_context(Service("--dev", database=database))
        endpoint_id = prepare(service, database, options.events, now)
        return measure(service, endpoint_id, options.events, now)
