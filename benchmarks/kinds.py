"""One endpoint of each kind, on a real server that shares the machine and sets the rate."""

import asyncio
import time
from itertools import count

from benchmarks import usage
from benchmarks.load import send_all
from benchmarks.workloads import KIB, workload
from tests.support.destinations import SERVERS

_BATCH = 100
_PATIENCE_S = 120


async def _deliver(system, server, name, events):
    """From the first publish until none is waiting. The server's own count says what arrived."""
    fields = server.create(name)
    url = fields.pop("url")
    [account] = await system.add_accounts(1, lambda _: [url], **fields)
    cpu_s, began = usage.cpu_s(system.pids), time.time()
    await send_all(system.url, [system.batch([account] * _BATCH, KIB)] * (events // _BATCH), 1)
    while _backlog(system, account) and time.time() < began + _PATIENCE_S:
        await asyncio.sleep(0.05)
    return {
        "per_s": events / (time.time() - began),
        "cpu_us": (usage.cpu_s(system.pids) - cpu_s) / events * 1e6,
        "missing": max(0, events - server.count(name)),
    }


def _backlog(system, account):
    return system.service.http.get(f"/v1/accounts/{account}").json()["usage"]["backlog"]


async def _to_kind(system, kind, events):
    await asyncio.to_thread(system.service.stop)
    config = system.service.config.replace("[network]", "[network]\nallow_http = true")
    await asyncio.to_thread(system.start, config)
    with SERVERS[kind]() as server:
        await _deliver(system, server, "warm-up", _BATCH)
        yield
        for run in count():
            yield await _deliver(system, server, f"run-{run}", events)


@workload("sqs")
def sqs(system, receiver, seconds):
    """200 events of 1 KiB to one standard queue on moto"""
    return _to_kind(system, "sqs", 200)


@workload("s3")
def s3(system, receiver, seconds):
    """2,000 events of 1 KiB to one bucket on SeaweedFS"""
    return _to_kind(system, "s3", 2000)


@workload("rabbitmq")
def rabbitmq(system, receiver, seconds):
    """5,000 events of 1 KiB to one durable queue on RabbitMQ, each confirmed"""
    return _to_kind(system, "rabbitmq", 5000)
