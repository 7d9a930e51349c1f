"""Every statement that serving, listing and purging runs is answered from an index, unsorted."""

import re

import apsw

from pombo.domain.times import DAY, MINUTE
from tests.support.world import HOLD, START, World, path_of, stamp

# The lists that a statement is given, and the notices, which are read only from the front.
# `found` and `block` are subqueries with limits of their own.
BOUNDED = re.compile(r"SCAN (json_each|CONSTANT ROW|notices$|found$|block$)")


async def exercise(world):
    await world.account(policy="simple")
    plain, ordered = await world.endpoint(), await world.endpoint(ordered=True)
    world.sender.script(HOLD, 503, 404, 503)
    event = await world.publish(idempotency_key="k", tags=["order:1"])
    await world.publish_many(3)
    await world.publish(idempotency_key="k")
    await world.advance(2 * MINUTE)
    await world.act(plain, "test")
    await world.call("POST", f"/deliveries/{event['deliveries'][0]['id']}/resend")
    await world.act(ordered, "pause")
    await world.publish()
    await world.edit(ordered, filter={"n": [1]})
    await world.publish()

    for path in ("/v1/accounts", "/v1/endpoints", "/v1/attempts", "/endpoints", "/events"):
        await world.pages(path, limit=1)
    await world.pages("/v1/endpoints", state="paused", state_reason="manual")
    await world.pages("/v1/attempts", account="acme")
    await world.pages("/v1/outbox/rejects")
    for query in ({}, {"state": "failed"}, {"event_type": "a"}, {"since": stamp(START)}):
        await world.deliveries(plain, **query)
    await world.get(f"/events/{event['id']}")
    await world.get(f"/events/{event['id']}/story")
    for query in ({"q": "order:1"}, {"q": "text"}, {"type": "order.*"}):
        await world.pages("/events", **query)
    await world.pages("/v1/events", q="order:1")
    await world.delivery(event["deliveries"][0])
    await world.act(plain, "recover", since=stamp(START))
    await world.act(ordered, "recover", since=stamp(START), include_changed=True, dry_run=True)

    await world.call("DELETE", f"/events/{event['id']}")
    await world.call("DELETE", path_of(plain))
    await world.advance(31 * DAY)
    await world.purge()
    await world.publish()
    await world.call("DELETE", "")
    await world.purge()


async def test_no_statement_scans_a_table_or_sorts(tmp_path, monkeypatch):
    statements, connections = {}, []

    def trace(_cursor, sql, bindings):
        statements[sql] = bindings
        return True

    monkeypatch.setattr(apsw, "connection_hooks", [connections.append])
    async with World(tmp_path) as world:
        apsw.connection_hooks[:] = [lambda connection: connection.set_exec_trace(trace)]
        for connection in connections:
            connection.set_exec_trace(trace)
        await exercise(world)
        queries = {
            sql: bindings
            for sql, bindings in statements.items()
            if re.match(r"\s*(SELECT|UPDATE|DELETE)", sql)
        }
        plans = {
            sql: [row[3] for row in connections[0].execute(f"EXPLAIN QUERY PLAN {sql}", bindings)]
            for sql, bindings in queries.items()
        }
    assert len(plans) > 40
    slow = [
        (step, sql)
        for sql, steps in plans.items()
        for step in steps
        if re.search("SCAN|TEMP B-TREE|AUTOMATIC", step) and not BOUNDED.match(step)
    ]
    assert not slow, "\n".join(map(str, slow))

    # Those being sent are few. In any other state, a rare type could be behind a million rows.
    of_one_type = [
        " ".join(steps)
        for sql, steps in plans.items()
        if re.search("event_type = |event_type, state, created_at", sql)
    ]
    assert len(of_one_type) == 4
    narrowed = re.compile(r"event_type=|\(event_type,state,created_at\)<")
    assert [step for step in of_one_type if not narrowed.search(step)] == []
