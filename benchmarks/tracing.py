"""What tracing costs: the workload `single`, exporting to a collector that only counts spans."""

import asyncio
import re
from collections import deque

from benchmarks.workloads import WORKLOADS, workload
from tests.support.using import stub

_IN_EVERY_SPAN = b"pombo.event.id"


def _published(system):
    metrics = system.service.http.get("/metrics").text
    return float(re.search(r"^pombo_publishes_total (\S+)", metrics, re.MULTILINE)[1])


async def _traced(system, receiver, seconds, share):
    spans = 0

    def count(request):
        nonlocal spans
        spans += request.body.count(_IN_EVERY_SPAN)

    with stub() as collector:
        collector.requests = deque(maxlen=0)
        collector.arrivals.put = count
        system.service.env |= {
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.url,
            "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
            "OTEL_TRACES_SAMPLER_ARG": str(share),
        }
        await asyncio.to_thread(system.service.stop)
        await asyncio.to_thread(system.start, system.service.config)
        async for figures in WORKLOADS["single"](system, receiver, seconds):
            # Each traced event has two. Fewer means that the exporter fell behind and dropped some.
            yield figures and figures | {"spans_per_event": spans / _published(system)}


@workload("single-traced")
def single_traced(system, receiver, seconds):
    """`single` with every event traced"""
    return _traced(system, receiver, seconds, 1)


@workload("single-sampled")
def single_sampled(system, receiver, seconds):
    """`single` with one event in a hundred traced"""
    return _traced(system, receiver, seconds, 0.01)
