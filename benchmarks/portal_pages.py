"""Times every page of the portal and console with a large history behind it.

    python -m benchmarks.portal_pages [--deliveries 1000000] [--postgres]

All of the deliveries are one endpoint's, which is the hardest case for its pages. They have ended,
so nothing is sent. It exits with 1 if a page's 95th percentile is over the limit.
"""

import argparse
import asyncio
import re
import statistics
import sys
import time
from contextlib import ExitStack

from benchmarks.filling import Events, event_id, numbers, opened
from pombo.domain.times import DAY, HOUR, MINUTE, to_datetime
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
    names = "events attempts_succeeded attempts_failed backlog overdue_s rejected expired"
    async with opened(service.data_dir, postgres_url) as database:
        await database.add(history)
        await database.run(f"""{numbers(24)} INSERT INTO hours SELECT
            '{endpoint_id}', {now - now % HOUR} - (n + 1) * {HOUR}, 8000, 160 FROM numbers""")
        await database.run(f"""{numbers(_ACCOUNTS)}
            INSERT INTO accounts (id, name, policy, envelope, created_at)
            SELECT 'customer-' || n, 'Customer ' || n, 'strict', 'data', {now} FROM numbers""")
        for name in names.split():
            await database.run(f"""{numbers(24 * 60)} INSERT INTO totals
                SELECT {now - now % MINUTE} - (n + 1) * {MINUTE}, '{name}', n + 1 FROM numbers""")
        await database.settle()


def _prepare(service, database, count, now):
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


def _pages(service, endpoint_id, count, now):
    http = service.http
    link = http.post("/v1/accounts/acme/portal-links", json={}).json()["url"]
    home = http.post(link).headers["location"]
    http.post("/console/sign-in", data={"key": service.api_key})
    endpoint, digits = f"{home}endpoints/{endpoint_id}", event_id(count // 2)[4:]
    middle = f"{to_datetime(now - 2 * DAY):%FT%R}"
    queries = ["", "state=failed", "state=pending", "event_type=order.t7", "event_type=none"]
    queries += [f"until={middle}", f"cursor={now - 4 * DAY:x}", f"event=evt_{digits}"]
    console = ["", "?period=day", "accounts", "accounts?q=nobody", "accounts/new", "outbox"]
    console += ["account?id=acme", f"events?id=evt_{digits}", "sign-in"]
    return [
        *[home + path for path in ("", "endpoints/new", "event-types", "help")],
        *[f"{endpoint}?{query}" for query in queries],
        *[f"{endpoint}/{path}" for path in ("edit", "remove", "recover", "rotate", "secret")],
        f"{home}deliveries/dlv_{digits}0",
        *[f"/console/{path}" for path in console],
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--deliveries", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true")
    options, now, slowest_ms = parser.parse_args(), time.time_ns() // 1000, 0
    with ExitStack() as stack:
        database = stack.enter_context(Postgres()).url() if options.postgres else None
        service = stack.enter_context(Service("--dev", database=database))
        endpoint_id = _prepare(service, database, options.deliveries, now)
        print(f"{options.deliveries:,} deliveries; in ms: first request, median, 95th percentile")
        for path in _pages(service, endpoint_id, options.deliveries, now):
            first, *rest = (
                service.http.get(path).raise_for_status().elapsed.total_seconds() * 1000
                for _ in range(_REQUESTS + 1)
            )
            high = statistics.quantiles(rest, n=20)[-1]
            slowest_ms = max(slowest_ms, high)
            name = re.sub("[0-9a-f]{13,}", "…", path)
            print(f"{first:7.1f} {statistics.median(rest):7.1f} {high:7.1f}  {name}")
    print(f"The slowest 95th percentile is {slowest_ms:.1f} ms; the limit is {_LIMIT_MS} ms.")
    return int(slowest_ms >= _LIMIT_MS)


if __name__ == "__main__":
    sys.exit(main())
