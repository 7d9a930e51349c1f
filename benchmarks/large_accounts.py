"""Small accounts' latency beside an account that gives each turn all the work it can take."""

import asyncio
from itertools import cycle

from benchmarks.load import drive, send_all
from benchmarks.measure import latency, throughput
from benchmarks.workloads import KIB, events, workload

_CONFIG = """
[policies.large]
extends = "wide"
max_endpoints = 1000
"""
_BATCH = 256
_WARM_UP_S = 2


async def _beside(system, receiver, seconds, endpoints, data, **endpoint):
    """The large account has a batch of 256 events waiting for as long as the others are timed."""
    small = events(system, await system.add_accounts(200, lambda n: [receiver.url("ok", n)]))
    [large] = await system.add_accounts(1, lambda _: [], "large")
    urls = [receiver.url("ok", number % 200) for number in range(endpoints)]
    await send_all(system.url, (system.endpoint(large, url, **endpoint) for url in urls), 1)
    await throughput(system, receiver, small, _WARM_UP_S)
    yield

    seconds = max(seconds, 12)
    batches = cycle([system.batch([large] * _BATCH, data)])
    figures, answers = await asyncio.gather(
        latency(system, receiver, small, seconds, rate=100),
        drive(system.url, batches, seconds=seconds, connections=1),
    )
    yield figures | {
        "large_events": len(answers.accepted) * _BATCH,
        "refused": figures["refused"] + answers.refused,
    }


@workload("beside-wide", alone=True, config=_CONFIG)
def beside_wide(system, receiver, seconds):
    """Small accounts, while one with 1,000 endpoints publishes batches of 256"""
    return _beside(system, receiver, seconds, 1000, KIB)


@workload("beside-filters", alone=True, config=_CONFIG)
def beside_filters(system, receiver, seconds):
    """The same while one has 20 endpoints, each with a filter of 20 paths and 100 values a path"""
    paths = {f"key{number}": [f"value{each}" for each in range(100)] for number in range(20)}
    data = "{" + ",".join(f'"{path}":"value99"' for path in paths) + "}"
    return _beside(system, receiver, seconds, 20, data.encode(), filter=paths)
