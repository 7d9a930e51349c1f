"""The ways to set up nodes and their database. Each is under load inside its block."""

from contextlib import asynccontextmanager

from faults.proxy import Proxy
from tests.support.postgres import Postgres

_NODES = 3


def url_of(*servers):
    hosts = ",".join(f"127.0.0.1:{server.port}" for server in servers)
    return f"postgresql://pombo@{hosts}/postgres?sslmode=disable"


def on_sqlite(trial, data_dir=None):
    trial.add_node(data_dir=data_dir)
    return trial.under_load()


@asynccontextmanager
async def on_postgres(trial, *servers, nodes=_NODES, flags=()):
    url = url_of(*servers or [trial.enter_context(Postgres())])
    for _ in range(nodes):
        trial.add_node(url).service.flags += tuple(flags)
    async with trial.under_load(f"{url}&target_session_attrs=read-write"):
        yield


@asynccontextmanager
async def through_proxies(trial):
    """Gives each node's own proxy. The application reaches the database directly."""
    server = trial.enter_context(Postgres())
    proxies = [await trial.enter_async_context(Proxy(server.port)) for _ in range(_NODES)]
    for proxy in proxies:
        trial.add_node(url_of(proxy))
    async with trial.under_load(url_of(server)):
        yield proxies
