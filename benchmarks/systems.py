"""The systems under test, each as the requests that set it up and publish to it."""

import asyncio
import os
import re
import subprocess
import sys
import tempfile
import uuid
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from random import Random
from unittest.mock import patch

import asyncpg
import httpx
import msgspec

from benchmarks import handicaps
from benchmarks.load import request, send_all
from tests.support.postgres import Postgres, free_port
from tests.support.service import Service

EVENT_TYPE = "bench.event"
# After the database: `2` is two workers, `far` is 1 ms each way, and `slow-disk` a 2 ms fsync.
POMBOS = (
    "sqlite",
    "sqlite-slow-disk",
    "postgres",
    "postgres-2",
    "postgres-far",
    "postgres-slow-disk",
)
_LOG_FILES = 48  # Of 16 MB each.

# Every safety and durability default stays on. The receiver's range and authority are let in.
# Accounts have the default policy, except in the workloads that are about these two.
_CONFIG = """
[network]
allow = ["127.0.0.0/8", "::1"]
ca_file = "{ca}"
nameservers = {nameservers}
[policies.lifted]
extends = "strict"
daily_attempts = "unlimited"
max_backlog = "unlimited"
[policies.wide]
extends = "lifted"
endpoint_concurrency = 64
account_concurrency = 64
resends_per_minute = 60
"""


def data_of(size):
    """A JSON object of exactly this many bytes, which compresses about as well as a real event."""
    random = Random(size)
    head = b'{"id":"ord_1","status":"approved","total":1999,"items":['
    item = b'{"sku":"sku_%08x","quantity":%d,"unit_price":%05d,"currency":"eur"}'
    tail = b'],"note":"'
    count = (size - len(head + tail) - 2) // len(item % (0, 0, 0) + b",")
    items = [
        item % (random.getrandbits(32), random.randrange(10), random.randrange(10_000, 100_000))
        for _ in range(count)
    ]
    return (head + b",".join(items) + tail).ljust(size - 2, b"x") + b'"}'


class System:
    settles_s = 0  # For how long it goes on writing about a delivery.

    def __init__(self, name, url, token, pids, database=None):
        self.name, self.url, self.token, self.pids = name, url, token, pids
        self.database = database  # A PostgreSQL URL, for counting commits and ageing its log.

    def call(self, method, path, body):
        return request(method, path, self.token, body)

    async def add_accounts(self, count, urls, policy=None, **endpoint):
        """New accounts, each with an endpoint for every URL that `urls(number)` gives."""
        prefix = uuid.uuid4().hex[:6]
        names = [f"{prefix}-{number}" for number in range(count)]
        await send_all(self.url, filter(None, (self.account(name, policy) for name in names)))
        await send_all(
            self.url,
            (self.endpoint(a, url, **endpoint) for n, a in enumerate(names) for url in urls(n)),
        )
        return names

    def account(self, name, policy):
        return None

    def event_ids(self, answer):
        return [msgspec.json.decode(answer)["id"]]

    async def commits(self):
        """A counter of committed write transactions, if there is a way to read one."""
        return self.database and await self._ask("SELECT txid_current()")

    async def age_log(self):
        """Gives PostgreSQL log files to reuse, as it has in service.

        A new cluster makes each one within a commit, which then stalls for some 50 ms.
        """
        if self.database:
            for _ in range(_LOG_FILES):
                await self._ask("SELECT pg_logical_emit_message(true, '', ''), pg_switch_wal()")
            await self._ask("CHECKPOINT")

    async def _ask(self, sql):
        connection = await asyncpg.connect(self.database)
        try:
            return await connection.fetchval(sql)
        finally:
            await connection.close()


class Pombo(System):
    service = ca = None

    def account(self, name, policy):
        return self.call("PUT", f"/v1/accounts/{name}", {"policy": policy} if policy else {})

    def endpoint(self, account, url, **more):
        body = {"url": url, "verified": True, **more}
        return self.call("POST", f"/v1/accounts/{account}/endpoints", body)

    def event(self, account, data):
        body = {"type": EVENT_TYPE, "data": msgspec.Raw(data)}
        return self.call("POST", f"/v1/accounts/{account}/events", body)

    def batch(self, accounts, data):
        events = [{"account": a, "type": EVENT_TYPE, "data": msgspec.Raw(data)} for a in accounts]
        return self.call("POST", "/v1/events/batch", {"events": events})

    def event_ids(self, answer):
        decoded = msgspec.json.decode(answer)
        return [event["id"] for event in decoded.get("results", [decoded])]

    async def commits(self):
        if self.database:
            return await super().commits()
        metrics = self.service.http.get("/metrics").text
        return float(re.search(r"^pombo_turn\w*_count (\S+)", metrics, re.MULTILINE)[1])

    def start(self, config):
        """Again, after `service.stop()`."""
        self.service.config = config
        self.pids[0] = self.service.start().process.pid


class Svix(System):
    def account(self, name, policy):
        return self.call("POST", "/api/v1/app", {"name": name, "uid": name})

    def endpoint(self, account, url):
        return self.call("POST", f"/api/v1/app/{account}/endpoint", {"url": url})

    def event(self, account, data):
        body = {"eventType": EVENT_TYPE, "payload": msgspec.Raw(data)}
        return self.call("POST", f"/api/v1/app/{account}/msg?with_content=false", body)


class Outpost(System):
    settles_s = 10

    def account(self, name, policy):
        return self.call("PUT", f"/api/v1/tenants/{name}", {})

    def endpoint(self, account, url):
        body = {"type": "webhook", "topics": ["*"], "config": {"url": url}}
        return self.call("POST", f"/api/v1/tenants/{account}/destinations", body)

    def event(self, account, data):
        body = {"tenant_id": account, "topic": EVENT_TYPE, "data": msgspec.Raw(data)}
        return self.call("POST", "/api/v1/publish", body | {"eligible_for_retry": True})


class Baseline(System):
    def endpoint(self, account, url):
        return self.call("POST", f"/accounts/{account}/endpoints", {"url": url})

    def event(self, account, data):
        return self.call("POST", f"/accounts/{account}/events", data)


@contextmanager
def pombo(name, ca, config="", nameservers=()):
    with ExitStack() as stack:
        database, route, others = None, None, []
        env = stack.enter_context(handicaps.slow_disk()) if name.endswith("slow-disk") else {}
        if name.startswith("postgres"):
            with patch.dict(os.environ, env):
                cluster = stack.enter_context(Postgres(shared_buffers="1GB", max_wal_size="4GB"))
            database = route = cluster.url()
            others = [int((cluster.data / "postmaster.pid").read_text().split()[0])]
        if name == "postgres-far":
            port = stack.enter_context(handicaps.distance(cluster.port))
            route = database.replace(f":{cluster.port}/", f":{port}/")
        flags = ["--workers", 2] if name == "postgres-2" else []
        config = _CONFIG.format(ca=ca.resolve(), nameservers=list(nameservers)) + config
        service = stack.enter_context(Service(*flags, config=config, database=route, env=env))
        system = Pombo(name, service.url, service.api_key, [service.process.pid, *others], database)
        system.service, system.ca = service, ca
        yield system


@contextmanager
def baseline(name, ca):
    redis_port, port = free_port(), free_port()
    env = os.environ | {
        "BASELINE_REDIS": f"redis://127.0.0.1:{redis_port}",
        "BASELINE_CA": str(ca.resolve()),
        "C_FORCE_ROOT": "1",
    }
    python = f"{sys.executable} -m"
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        pids = []
        for command in (
            f"redis-server --bind 127.0.0.1 --port {redis_port} --appendonly yes --dir {scratch}",
            f"{python} celery -A benchmarks.baseline.queue worker -c 2 -l ERROR --without-gossip",
            f"{python} uvicorn benchmarks.baseline:api --port {port} --log-level error",
        ):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            root = Path(__file__).parent.parent
            process = subprocess.Popen(command.split(), env=env, cwd=root, **quiet)
            stack.enter_context(process)
            stack.callback(process.terminate)
            pids.append(process.pid)
        yield Baseline(name, f"http://127.0.0.1:{port}", "", pids)


async def until_listening(system):
    for _ in range(300):
        with suppress(httpx.TransportError):
            httpx.get(system.url, trust_env=False)
            return
        await asyncio.sleep(0.1)
    raise TimeoutError(f"{system.name} does not answer at {system.url}")
