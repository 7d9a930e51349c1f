"""Workloads in which attempts must look a name up and open a TLS connection."""

import asyncio
from itertools import accumulate, cycle
from random import Random

from benchmarks import names
from benchmarks.load import drive
from benchmarks.measure import flood, latency, send_each_once, throughput
from benchmarks.receiver import IDLE_S
from benchmarks.workloads import ACCOUNTS, events, rate_workload, workload

HOSTS = 5000


async def _one_host_each(system, receiver, count, kind):
    accounts = await system.add_accounts(count, lambda n: [receiver.url(kind, n, names.host(n))])
    return events(system, accounts)


def _skewed(requests):
    """By Zipf's law: of 5,000, the first gets 11%, the first 50 get half, and the last 0.002%."""
    random = Random(0)
    weights = list(accumulate(1 / rank for rank in range(1, len(requests) + 1)))
    while True:
        yield from random.choices(requests, cum_weights=weights, k=1000)


async def _with_handshakes(receiver, measurement):
    receiver.new_handshakes()
    figures = await measurement
    resumed = receiver.new_handshakes()
    return figures, len(resumed), sum(resumed) / max(1, len(resumed))


@workload("many-hosts", peers=True, dns=True)
async def many_hosts(system, receiver, seconds):
    """5,000 host names with skewed traffic, which close connections that are idle for 5 s"""
    each_host = await _one_host_each(system, receiver, HOSTS, "host")
    # At these rates, a service that has run for a few minutes has met every host before.
    await send_each_once(system, receiver, each_host)
    requests = _skewed(each_host)
    yield
    while True:
        # After this long, as many connections are open as steady traffic keeps open.
        await flood(system, receiver, requests, IDLE_S)
        figures, handshakes, resumed = await _with_handshakes(
            receiver, throughput(system, receiver, requests, seconds)
        )
        yield figures | {"handshakes": handshakes, "share_resumed": resumed}


@rate_workload("full-handshakes", peers=True, dns=True)
async def full_handshakes(system, receiver):
    """A new connection for each attempt, to 1,000 host names that resume no TLS session"""
    requests = await _one_host_each(system, receiver, ACCOUNTS, "unresumed")
    await send_each_once(system, receiver, requests)
    return requests, {"connections": 8}


@workload("isolation-handshakes", peers=True, dns=True)
async def beside_handshakes(system, receiver, seconds):
    """Accounts with open connections, while 1,000 others make 300 full handshakes a second"""
    warm = events(system, await system.add_accounts(200, lambda n: [receiver.url("ok", n)]))
    cold = cycle(await _one_host_each(system, receiver, ACCOUNTS, "unresumed"))
    yield
    while True:
        await flood(system, receiver, warm, 0.5)
        both = asyncio.gather(
            latency(system, receiver, warm, seconds, rate=100),
            drive(system.url, cold, seconds=seconds, rate=300),
        )
        (figures, _), handshakes, _ = await _with_handshakes(receiver, both)
        yield figures | {"handshakes_per_s": handshakes / seconds}
