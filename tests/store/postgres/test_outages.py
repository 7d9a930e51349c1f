import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

from pombo.store import Unavailable
from pombo.store.postgres.driver import PostgresStore
from tests.support.nodes import Nodes, eventually
from tests.support.postgres import Postgres


class Proxy:
    """Passes everything on, but can lose the answer to the commit of an INSERT."""

    def __init__(self, server_port):
        self.server_port = server_port
        self.lose_after = None
        self.silent = False

    async def serve(self, reader, writer):
        server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self.server_port)
        losing = False

        async def requests():
            nonlocal losing
            while data := await reader.read(65536):
                if self.lose_after and self.lose_after in data:
                    self.lose_after, losing = None, True
                server_writer.write(data)

        async def answers():
            while (data := await server_reader.read(65536)) and not (losing and b"COMMIT" in data):
                if not self.silent:
                    writer.write(data)

        async def until_closed(direction):
            with suppress(OSError):
                await direction
            writer.close()
            server_writer.close()

        await asyncio.gather(until_closed(requests()), until_closed(answers()))


@asynccontextmanager
async def proxied(postgres, url):
    proxy = Proxy(postgres.port)
    async with await asyncio.start_server(proxy.serve, "127.0.0.1", 0) as server:
        yield proxy, url.replace(f":{postgres.port}/", f":{server.sockets[0].getsockname()[1]}/")


async def test_while_the_database_is_away_publishes_get_503_and_results_are_held(own_postgres):
    async with Nodes(own_postgres.url()) as nodes:
        node = await nodes.start()
        await node.customer()
        nodes.wire.answering.clear()
        event = await node.publish()
        await asyncio.to_thread(own_postgres.stop, "immediate")
        nodes.wire.answering.set()

        refused = await node.offer()
        assert (refused.status_code, refused.json()["code"]) == (503, "unavailable")
        assert (await node.api.get("/v1/accounts/acme")).status_code == 503
        assert (await node.api.get("/readyz")).status_code == 503
        assert (await node.api.get("/healthz")).status_code == 200

        await asyncio.to_thread(own_postgres.start)
        await eventually(node.engine.is_ready)
        await node.delivered(1)
        assert nodes.wire.event_ids == [event["id"]]
        await node.check()


async def test_a_publish_whose_commit_had_no_answer_is_stored_once(nodes, postgres):
    async with proxied(postgres, nodes.database) as (proxy, url):
        api = await nodes.start(database=url, role="api")
        await api.customer()
        proxy.lose_after = b"INSERT INTO events"
        event = await api.publish()
        assert proxy.lose_after is None
        assert await api.value("SELECT backlog FROM accounts") == 1
        await (await nodes.start()).delivered(1)
        assert nodes.wire.event_ids == [event["id"]]
        await api.check()
        await nodes.aclose()


async def test_a_result_whose_commit_had_no_answer_is_recorded_once(nodes, postgres):
    async with proxied(postgres, nodes.database) as (proxy, url):
        node = await nodes.start(database=url)
        await node.customer()
        proxy.lose_after = b"INSERT INTO attempts"
        await node.publish()
        await node.delivered(1)
        await eventually(lambda: node.engine.loop.idle)
        assert proxy.lose_after is None
        assert await node.value("SELECT count(*) FROM attempts") == len(nodes.wire.event_ids) == 1
        await node.check()
        await nodes.aclose()


async def test_a_server_that_goes_silent_is_given_up_on(postgres, postgres_url, monkeypatch):
    async with proxied(postgres, postgres_url) as (proxy, url):
        store = await PostgresStore.open(url)
        with monkeypatch.context() as patch, pytest.raises(Unavailable):
            patch.setattr("pombo.store.postgres.driver._TRANSACTION_S", 0.2)
            proxy.silent = True
            async with store.write():
                pass
        proxy.silent = False
        async with store.write() as tx:
            assert await tx.fetch("SELECT 1")
        await store.close()


async def test_the_accounts_of_a_frozen_node_are_taken_over(nodes, store, application, monkeypatch):
    node = await nodes.start()
    await node.customer()
    monkeypatch.setattr("pombo.store.postgres.driver._OVERDUE_S", 1)
    async with application.transaction(), store.read() as reader:
        await application.execute("CREATE TABLE theirs ()")
        with pytest.raises(Unavailable):
            async with store.write() as frozen:
                await frozen.fetch("SELECT 1 FROM accounts FOR NO KEY UPDATE")
                await node.publish()
        assert await reader.fetch("SELECT 1")
    await node.delivered(1)
    assert await application.fetchval("SELECT count(*) FROM theirs") == 0


async def test_a_url_with_several_hosts_follows_a_failover(own_postgres):
    with Postgres(standby_of=own_postgres) as standby:
        hosts = f"127.0.0.1:{standby.port},127.0.0.1:{own_postgres.port}"
        async with Nodes(f"postgresql://pombo@{hosts}/postgres") as nodes:
            node = await nodes.start()
            await node.customer()
            await node.publish()
            await node.delivered(1)
            await asyncio.to_thread(own_postgres.stop)
            assert (await node.offer()).status_code == 503
            await asyncio.to_thread(standby.promote)
            await eventually(node.engine.is_ready)
            await node.publish()
            await node.delivered(2)
            await node.check()
