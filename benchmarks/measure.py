"""The two measurements that the workloads are made of: a rate, and a latency."""

import asyncio
import time
from itertools import cycle

from benchmarks import usage
from benchmarks.load import drive


def percentile(values, share):
    return sorted(values)[min(len(values) - 1, int(len(values) * share))]


def _published(system, answers):
    return {each: due for due, body in answers.accepted for each in system.event_ids(body)}


async def flood(system, receiver, requests, seconds, copies=1, **options):
    """Publishes flat out. Gives the answers, the events and their deliveries' arrivals."""
    answers = await drive(system.url, cycle(requests), seconds=seconds, **options)
    published = _published(system, answers)
    return answers, published, await receiver.collect(published, copies)


async def send_each_once(system, receiver, requests):
    """A warm-up that reaches every endpoint."""
    await receiver.collect(_published(system, await drive(system.url, requests)))


async def throughput(system, receiver, requests, seconds, copies=1, **options):
    """A flood's deliveries a second, from the first publish to the last arrival."""
    receiver.new_lines()
    commits, cpu_s = await system.commits(), usage.cpu_s(system.pids)
    async with usage.watching_memory(system.pids) as memory:
        began = time.time()
        answers, published, arrived = await flood(
            system, receiver, requests, seconds, copies, **options
        )
    await asyncio.sleep(system.settles_s)
    figures = {
        "per_s": len(arrived) / (max(arrived.values()) - began),
        "cpu_us": (usage.cpu_s(system.pids) - cpu_s) / len(arrived) * 1e6,
        "memory_mb": max(memory),
        "missing": len(published) * copies - len(arrived),
        "refused": answers.refused,
    }
    if commits is not None:
        figures["commits_per_event"] = (await system.commits() - commits) / len(published)
    return figures


async def latency(system, receiver, requests, seconds, rate, patience_s=30):
    """From each publish to its arrival, which nginx logs to the millisecond, rounding down."""
    receiver.new_lines()
    answers = await drive(system.url, cycle(requests), seconds=seconds, rate=rate)
    published = _published(system, answers)
    arrived = await receiver.collect(published, patience_s=patience_s)
    await asyncio.sleep(system.settles_s)
    # Half a millisecond makes up for the rounding. One that never came counts as endlessly late.
    waits = [(at - published[event_id]) * 1000 + 0.5 for (event_id, _), at in arrived.items()]
    missing = len(published) - len(arrived)
    waits += [float("inf")] * missing
    return {
        "p50_ms": percentile(waits, 0.5),
        "p99_ms": percentile(waits, 0.99),
        "missing": missing,
        "refused": answers.refused,
    }
