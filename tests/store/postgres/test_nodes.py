import asyncio
from contextlib import AsyncExitStack

import httpx
import pytest

from pombo.store.admin import rekeying
from pombo.store.vault import Vault
from tests.support.nodes import Nodes, eventually
from tests.support.pgbouncer import pgbouncer
from tests.support.postgres import require
from tests.support.receiver import Receiver
from tests.support.service import Service
from tests.support.world import SECRET_KEY, URL


async def test_a_worker_sends_what_an_api_node_took(nodes):
    api = await nodes.start(role="api")
    await api.customer()
    event = await api.publish()
    assert event["deliveries"][0]["state"] == "pending"
    await nodes.start(role="worker")
    await api.delivered(1)
    later = await api.publish()
    await api.delivered(2)
    assert nodes.wire.event_ids == [event["id"], later["id"]]


async def test_a_test_call_on_an_api_node_waits_for_a_worker(nodes):
    api, _ = await nodes.start(role="api"), await nodes.start(role="worker")
    [endpoint] = await api.customer()
    tested = await api.call("POST", f"/endpoints/{endpoint['id']}/test", {})
    assert (tested["state"], tested["attempts"][0]["status_code"]) == ("delivered", 200)


async def test_an_endpoints_rate_is_shared_by_all_nodes(nodes):
    several = await nodes.several()
    await several[0].customer()
    await several[0].call("PUT", "", {"rate_per_second": 20})
    await asyncio.gather(*(node.publish() for node in several * 10))
    await several[0].delivered(30)
    async with several[0].engine.store.read() as tx:
        starts = sorted(row[0] for row in await tx.fetch("SELECT started_at FROM attempts"))
    assert min(starts[n + 20] - starts[n] for n in range(10)) >= 1_000_000


async def test_nodes_that_start_together_migrate_once(nodes):
    several = await nodes.several(6)
    assert all([await node.engine.is_ready() for node in several])
    assert await several[0].value("SELECT count(*) FROM facts WHERE name = 'key_check'") == 1


async def test_a_raised_quota_holds_up_no_node_and_applies_once_the_old_one_leaves(
    nodes, application
):
    def quota(attempts):
        return {"own": {"extends": "simple", "daily_attempts": attempts}}

    async with Nodes(nodes.database) as leaving:
        old = await leaving.start(policies=quota(1))
        for account in ("acme", "held"):
            await old.customer(account, "own")
            await old.publish(account)
            await old.publish(account)
        await old.delivered(2)
        async with application.transaction():
            await application.execute("SELECT FROM pombo.accounts WHERE id = 'held' FOR UPDATE")
            starting = asyncio.create_task(nodes.start(policies=quota(9)))
            await old.until("SELECT count(*) FROM pg_locks WHERE NOT granted", 1)
            await old.call("PUT", "", {"name": "Asleep again, by the old quota"})
        new = await starting
    await new.delivered(4)


async def test_every_node_gets_its_turn_at_a_hot_account(nodes):
    several = await nodes.several()
    await several[0].customer()
    counts = [0, 0, 0]

    async def publish_until_all_have_had_many(number):
        while min(counts) < 60:
            await several[number].publish()
            counts[number] += 1

    async with asyncio.timeout(30):
        await asyncio.gather(*map(publish_until_all_have_had_many, [0, 1, 2] * 4))
    await several[0].delivered(sum(counts))
    assert len(nodes.wire.event_ids) == sum(counts)
    await several[0].check()


async def test_two_nodes_delete_old_events_while_more_arrive(nodes, monkeypatch, capsys):
    monkeypatch.setattr("pombo.engine.retention.LAG", 0)
    monkeypatch.setattr("pombo.engine.retention._SHARED_PAUSE_S", 0.01)
    several = await nodes.several(2, retention={"bodies": "1s", "history": "1s"})
    await several[0].customer()
    first = await several[0].publish()
    while await several[0].value(f"SELECT count(*) FROM events WHERE id = '{first['id']}'"):
        await asyncio.gather(*(node.publish() for node in several * 4))
    for _ in range(20):
        await asyncio.gather(*(node.publish() for node in several * 4))
    await several[0].check()
    for table in ("events", "bodies", "deliveries", "attempts"):
        await several[0].until(f"SELECT count(*) FROM {table}", 0)
    await several[0].check()
    logs = "".join(capsys.readouterr())
    assert "retention failed" not in logs
    assert "unavailable" not in logs


async def test_the_turn_loop_runs_while_every_other_connection_is_taken(nodes):
    node = await nodes.start()
    await node.customer()
    async with AsyncExitStack() as crowd:
        for begin in [node.engine.store.read] * 4 + [node.engine.store.write] * 6:
            await crowd.enter_async_context(begin())
        await node.publish()
        await eventually(lambda: nodes.wire.event_ids)


async def test_it_shares_a_database_with_tables_of_the_same_names(nodes, application):
    await application.execute("CREATE TABLE accounts (id int); CREATE TABLE facts (id int)")
    node = await nodes.start()
    await node.customer()
    await application.execute(
        "INSERT INTO pombo.outbox (account, type, data) VALUES ('acme', 'order.paid', '{}')"
    )
    await node.delivered(1)
    sql = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"
    assert await application.fetchval(sql) == 2
    assert await application.fetchval("SELECT count(*) FROM public.accounts") == 0


async def test_through_pgbouncer_in_transaction_mode(nodes, postgres):
    require("pgbouncer")
    with pgbouncer(postgres) as port:
        url = nodes.database.replace(f":{postgres.port}/", f":{port}/")
        several = await nodes.several(database=url)
        await several[0].customer(policy="strict")
        await asyncio.gather(*(node.publish() for node in several * 15))
        await several[1].delivered(45)
        await several[2].check()
        assert (len(nodes.wire.event_ids), nodes.wire.peaks["all"]) == (45, 1)
        assert await several[0].value("SELECT count(*) FROM pg_prepared_statements") == 0
        await nodes.aclose()
        for _ in range(3):  # Nothing is left behind for the pooler's other clients.
            assert postgres.sql("SHOW enable_seqscan", url) == "on"
            assert "pombo" not in postgres.sql("SHOW search_path", url)


@pytest.mark.parametrize("account", ["acme", "unseen"])
async def test_a_node_with_the_old_key_writes_no_secret(nodes, store, account):
    stale = await nodes.start(role="api")
    await stale.customer()
    await stale.publish()  # It has this account's endpoints in memory now, but not the other's.
    await (await nodes.start(role="api")).customer("unseen")
    await rekeying.rekey(store, Vault("n" * 32, SECRET_KEY))
    answer = await stale.api.post(f"/v1/accounts/{account}/endpoints", json={"url": URL + "/2"})
    assert answer.status_code == 503
    fresh = await nodes.start(secret_key="n" * 32)
    await fresh.delivered(1)
    await fresh.check()


async def test_several_worker_processes_send_each_event_once(postgres_url):
    service = Service("--dev", "--workers", "2", database=postgres_url)
    try:
        await asyncio.to_thread(service.start)
        async with (
            Receiver() as receiver,
            httpx.AsyncClient(
                base_url=f"{service.url}/v1/accounts", headers=service.http.headers, trust_env=False
            ) as api,
        ):
            await api.put("/acme", json={"policy": "simple"})
            await api.post("/acme/endpoints", json={"url": receiver.url(), "verified": True})
            body = {"type": "order.paid", "data": {}}
            answers = await asyncio.gather(
                *(api.post("/acme/events", json=body) for _ in range(40))
            )
            await eventually(lambda: len(receiver.requests) >= 40)
            assert await asyncio.to_thread(service.stop) == 0
        sent = [request.headers["webhook-id"] for request in receiver.requests]
        assert sorted(sent) == sorted(answer.json()["id"] for answer in answers)
    finally:
        service.close()
