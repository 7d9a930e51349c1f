"""The loads under which Pombo is measured.

A workload sets a system up, yields once, and from then on yields the figures of one run each time
it is asked. That lets the runs of several systems be interleaved. One marked `alone` leaves work
behind, or takes long, so each system runs it by itself, once.
"""

import asyncio
import time
from itertools import cycle, islice

from benchmarks import usage
from benchmarks.handicaps import busy_cores
from benchmarks.load import drive, send_all
from benchmarks.measure import flood, latency, throughput
from benchmarks.systems import EVENT_TYPE, data_of

ACCOUNTS = 1000
KIB = data_of(1024)
_WARM_UP_S = 2
_REOPEN_S = 0.1
# The default policy, as it is after a night's outage has used up the early retries.
_HOURS_AWAY = '[policies.hours-away]\nextends = "standard"\nschedule = ["5h", "10h"]\n'

WORKLOADS = {}


def workload(name, peers=False, alone=False, only=None, config="", dns=False):
    def register(function):
        WORKLOADS[name] = function
        function.peers, function.alone = peers, alone
        function.only, function.config, function.dns = only, config, dns
        return function

    return register


async def thousand(system, receiver, kind="ok", **endpoint):
    return await system.add_accounts(ACCOUNTS, lambda n: [receiver.url(kind, n)], **endpoint)


def rate_workload(name, **options):
    """For a function that sets up and gives the requests to repeat and `throughput`'s options."""

    def register(set_up):
        async def run(system, receiver, seconds):
            requests, more = await set_up(system, receiver)
            await throughput(system, receiver, requests, _WARM_UP_S, **more)
            yield
            while True:
                # Its connections may have expired while the other systems ran.
                await flood(system, receiver, requests, _REOPEN_S, **more)
                yield await throughput(system, receiver, requests, seconds, **more)

        run.__doc__ = set_up.__doc__
        return workload(name, **options)(run)

    return register


def events(system, accounts, data=KIB):
    return [system.event(account, data) for account in accounts]


@rate_workload("single", peers=True)
async def single(system, receiver):
    """1,000 accounts, one endpoint each, 1 KiB, one event a request"""
    return events(system, await thousand(system, receiver)), {}


@rate_workload("batch")
async def batch(system, receiver):
    """The same in batches of 100"""
    accounts = await thousand(system, receiver)
    batches = [system.batch(accounts[n : n + 100], KIB) for n in range(0, ACCOUNTS, 100)]
    return batches, {"connections": 4}


async def _five_each(system, receiver, policy):
    accounts = await system.add_accounts(
        ACCOUNTS, lambda _: [receiver.url("ok", n) for n in range(5)], policy
    )
    return events(system, accounts), {"copies": 5}


@rate_workload("fan-out", peers=True)
def fan_out(system, receiver):
    """Each event goes to 5 endpoints; deliveries a second"""
    return _five_each(system, receiver, None)


@rate_workload("fan-out-strict")
def fan_out_strict(system, receiver):
    """The same through the 2 slots that `strict` gives an account"""
    return _five_each(system, receiver, "lifted")


@workload("latency", peers=True)
async def steady(system, receiver, seconds):
    """200 events a second, from publish to arrival"""
    requests = events(system, await thousand(system, receiver))
    await throughput(system, receiver, requests, _WARM_UP_S)
    yield
    while True:
        yield await latency(system, receiver, requests, seconds, rate=200)


async def _beside_trouble(system, receiver, seconds):
    """500 accounts each get an event that hangs every 5 s, so they always have one in flight."""
    healthy = events(system, await system.add_accounts(200, lambda n: [receiver.url("ok", n)]))
    hanging = await system.add_accounts(500, lambda n: [receiver.url("hang", n)])
    flooding = await system.add_accounts(1, lambda n: [receiver.url("ok", n)])
    capacity = (await throughput(system, receiver, healthy, 2 * _WARM_UP_S))["per_s"]
    yield

    def trouble(accounts, rate):
        requests = cycle(events(system, accounts))
        return drive(system.url, requests, seconds=lead_s + measured_s, rate=rate)

    async def probe():
        await asyncio.sleep(lead_s)
        return await latency(system, receiver, healthy, measured_s, rate=100, patience_s=15)

    lead_s, measured_s = 6, max(seconds, 12)  # Long enough to see the first timeouts.
    figures, _, flooded = await asyncio.gather(
        probe(), trouble(hanging, 100), trouble(flooding, capacity / 2)
    )
    flood_per_s = len(flooded.accepted) / (lead_s + measured_s)
    yield figures | {"capacity_per_s": capacity, "flood_per_s": flood_per_s}


@workload("isolation", peers=True, alone=True)
def isolation(system, receiver, seconds):
    """Healthy accounts, while 500 others hang and one floods at half of capacity"""
    return _beside_trouble(system, receiver, seconds)


@workload("isolation-busy", peers=True, alone=True)
async def isolation_busy(system, receiver, seconds):
    """The same, while each core is shared with a busy process"""
    steps = _beside_trouble(system, receiver, seconds)
    with busy_cores():
        await anext(steps)
        figures = await anext(steps)
    yield
    yield figures


@workload("slow-hosts", alone=True)
async def slow_hosts(system, receiver, seconds):
    """5,000 endpoints on distinct host names that take 1 s each; the limits allow 5,000 a second"""
    accounts = await system.add_accounts(
        5000, lambda n: [receiver.url("slow", n, f"h{n}.bench.localhost")], "lifted"
    )
    requests = events(system, accounts)

    async def rounds_of_events(count):
        receiver.new_lines()
        began, cpu_s = time.time(), usage.cpu_s(system.pids)
        answers = await drive(system.url, islice(cycle(requests), count * len(requests)))
        published = [each for _, body in answers.accepted for each in system.event_ids(body)]
        arrived = await receiver.collect(published)
        return {
            "per_s": len(arrived) / (max(arrived.values()) + 1 - began),  # Until its answer.
            "cpu_us": (usage.cpu_s(system.pids) - cpu_s) / len(arrived) * 1e6,
            "memory_mb": usage.memory_mb(system.pids),
            "missing": len(published) - len(arrived),
        }

    await rounds_of_events(2)  # This opens the 5,000 TLS connections.
    yield
    while True:
        yield await rounds_of_events(4 * seconds)


@workload("one-endpoint")
async def one_endpoint(system, receiver, seconds):
    """One account, one endpoint, concurrency 64; and that as a share of the rate over 1,000"""
    spread = events(system, await thousand(system, receiver))
    one = events(system, await system.add_accounts(1, lambda n: [receiver.url()], "wide"))
    await throughput(system, receiver, spread, _WARM_UP_S)
    yield
    while True:
        spread_per_s = (await throughput(system, receiver, spread, seconds))["per_s"]
        figures = await throughput(system, receiver, one, seconds)
        yield figures | {"share_of_spread": figures["per_s"] / spread_per_s}


@workload("one-slot", alone=True)
async def one_slot(system, receiver, seconds):
    """One endpoint at concurrency 1, while its account publishes flat out"""
    requests = events(system, await system.add_accounts(1, lambda n: [receiver.url()], "lifted"))
    yield
    receiver.new_lines()
    answers = await drive(system.url, cycle(requests), seconds=seconds)
    during = len(receiver.new_lines())
    await asyncio.sleep(seconds / 2)
    yield {
        "published_per_s": len(answers.accepted) / seconds,
        "per_s_during": during / seconds,
        "per_s_after": len(receiver.new_lines()) / (seconds / 2),
    }


@workload("catch-up", alone=True, config=_HOURS_AWAY)
async def catch_up(system, receiver, seconds):
    """10,000 events wait with their next retry hours away, and the receiver returns"""
    [account] = await system.add_accounts(1, lambda _: [receiver.url("outage")], "hours-away")
    http, count = system.service.http, 10_000
    with receiver.outage():
        answers = await drive(system.url, [system.batch([account] * 500, KIB)] * (count // 500))
        while http.get(f"/v1/accounts/{account}").json()["usage"]["attempts_today"] < count:
            await asyncio.sleep(0.2)
        await asyncio.sleep(1)  # For the last of those attempts to end.
    returned = time.time()
    yield
    published = [each for _, body in answers.accepted for each in system.event_ids(body)]
    arrived = await receiver.collect(published, patience_s=90)  # Probes are a minute apart.
    first, last = min(arrived.values()), max(arrived.values())
    yield {
        "first_success_s": first - returned,
        "first_to_last_s": last - first,
        "missing": count - len(arrived),
    }


@workload("idle", alone=True, only="sqlite")
async def idle(system, receiver, seconds):
    """Idle with 100,000 accounts, after a restart"""
    await send_all(system.url, (system.account(f"a{n}", None) for n in range(100_000)))
    system.service.stop()
    began = time.time()
    system.start(system.service.config)
    start_up_s = time.time() - began
    yield
    cpu_s = usage.cpu_s(system.pids)
    await asyncio.sleep(seconds)
    yield {
        "cpu_percent": (usage.cpu_s(system.pids) - cpu_s) / seconds * 100,
        "memory_mb": usage.memory_mb(system.pids),
        "start_up_s": start_up_s,
    }


def _sized(name, size, accounts, **options):
    async def set_up(system, receiver):
        names = await system.add_accounts(accounts, lambda n: [receiver.url("read", n)])
        return events(system, names, data_of(size)), options

    set_up.__doc__ = f"Events of {name}, over {accounts:,} accounts"
    rate_workload(name.replace(" ", ""), peers=True)(set_up)


_sized("100 B", 100, ACCOUNTS)
_sized("64 KiB", 64 * 1024, ACCOUNTS)
_sized("1 MiB", 1024 * 1024, 64, connections=16)


@rate_workload("new-connections", peers=True)
async def new_connections(system, receiver):
    """A new TLS connection for each attempt"""
    return events(system, await thousand(system, receiver, "close")), {"connections": 8}


@rate_workload("filters")
async def filters(system, receiver):
    """Every endpoint has a type prefix and a filter"""
    wanted = {"event_types": ["bench.*"], "filter": {"status": ["approved", "archived"]}}
    return events(system, await thousand(system, receiver, **wanted)), {}


@rate_workload("schemas")
async def schemas(system, receiver):
    """Every event is checked against a JSON Schema"""
    fields = {"id": "string", "status": "string", "total": "integer", "items": "array"}
    properties = {name: {"type": kind} for name, kind in fields.items()}
    body = {"schema": {"required": list(fields), "properties": properties}, "enforce": True}
    await send_all(system.url, [system.call("PUT", f"/v1/event-types/{EVENT_TYPE}", body)])
    return events(system, await thousand(system, receiver)), {}
