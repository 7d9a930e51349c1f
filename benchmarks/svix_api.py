"""Publishing through /api/v1 beside publishing through /v1, on one server."""

import uuid
from itertools import cycle

from benchmarks.measure import throughput
from benchmarks.systems import Svix
from benchmarks.workloads import events, thousand, workload


def _with_keys(requests):
    """The requests in turn and for ever, each time with a new key."""
    for request in cycle(requests):
        header = f"\r\nIdempotency-Key: {uuid.uuid4()}\r\n"
        yield request.replace(b"\r\n", header.encode(), 1)


async def _compare(system, receiver, seconds, prepare):
    """Each API publishes to the accounts that it made. They take turns at going first."""
    svix = Svix(system.name, system.url, system.token, system.pids)
    apis = [
        (name, prepare(events(api, await thousand(api, receiver))))
        for name, api in (("v1", system), ("svix", svix))
    ]
    for _, requests in apis:
        await throughput(system, receiver, requests, 1)
    yield
    while True:
        runs = {name: await throughput(system, receiver, each, seconds) for name, each in apis}
        own, figures = runs["v1"], runs["svix"]
        figures["missing"] += own["missing"]
        yield figures | {"v1_per_s": own["per_s"], "share_of_v1": figures["per_s"] / own["per_s"]}
        apis.reverse()


@workload("svix-api")
def svix_api(system, receiver, seconds):
    """`single` through /api/v1, as a share of the same through /v1"""
    return _compare(system, receiver, seconds, list)


@workload("svix-api-keyed")
def svix_api_keyed(system, receiver, seconds):
    """The same with an idempotency key on each request, as the SDKs and the client send"""
    return _compare(system, receiver, seconds, _with_keys)
