"""How soon a hold, and its release, reach a node other than the one that was told."""

import asyncio
import time
from itertools import cycle
from random import Random

from benchmarks.load import drive
from benchmarks.measure import percentile
from benchmarks.workloads import events, workload
from tests.support.service import Service

_HOLDS = 10
_RATE = 200


async def _hold_and_lift(system, receiver, other_node, requests, lead_s):
    """From placing the hold to the last arrival, and from lifting it to the next, in ms."""
    receiver.new_lines()
    publishing = asyncio.create_task(
        drive(system.url, cycle(requests), seconds=lead_s + 1.1, rate=_RATE)
    )
    await asyncio.sleep(lead_s)
    placed_at = time.time()
    await asyncio.to_thread(other_node.http.put, "/v1/hold", json={})
    published = [system.event_ids(body)[0] for _, body in (await publishing).accepted]
    lifted_at = time.time()
    await asyncio.to_thread(other_node.http.delete, "/v1/hold")
    arrivals = (await receiver.collect(published)).values()
    last = max(at for at in arrivals if at < lifted_at)
    first = min(at for at in arrivals if at >= lifted_at)
    return (last - placed_at) * 1000, (first - lifted_at) * 1000, len(published) - len(arrivals)


@workload("hold", alone=True, only="postgres")
async def hold(system, receiver, _seconds):
    """A hold is placed and lifted ten times on one node, while another sends 200 a second"""
    requests = events(system, await system.add_accounts(10, lambda n: [receiver.url("ok", n)]))
    with Service("--role", "api", config=system.service.config, env=system.service.env) as api:
        yield
        random = Random(0)  # Each hold comes at another moment between two of the nodes' polls.
        runs = [
            await _hold_and_lift(system, receiver, api, requests, random.uniform(0.2, 0.45))
            for _ in range(_HOLDS)
        ]
    stops, resumes, missing = zip(*runs, strict=True)
    yield {
        "stop_p50_ms": percentile(stops, 0.5),
        "stop_max_ms": max(stops),
        "resume_p50_ms": percentile(resumes, 0.5),
        "resume_max_ms": max(resumes),
        "missing": sum(missing),
    }
