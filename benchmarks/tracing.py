"""What tracing costs: the workload `single`, exporting to a collector that discards the spans."""

import asyncio
from collections import deque

from benchmarks.workloads import WORKLOADS, workload
from tests.support.using import stub


async def _traced(system, receiver, seconds, share):
    with stub() as collector:
        collector.requests = deque(maxlen=0)
        collector.arrivals.put = lambda request: None
        system.service.env |= {
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
            "OTEL_TRACES_SAMPLER_ARG": str(share),
        }
        await asyncio.to_thread(system.service.stop)
        await asyncio.to_thread(system.start, system.service.config)
        async for figures in WORKLOADS["single"](system, receiver, seconds):
            yield figures


@workload("single-traced")
def single_traced(system, receiver, seconds):
    """`single` with every event traced"""
    return _traced(system, receiver, seconds, 1)


@workload("single-sampled")
def single_sampled(system, receiver, seconds):
    """`single` with one event in a hundred traced"""
    return _traced(system, receiver, seconds, 0.01)
