"""Makes a release's fixtures. It must be run with that release's code: see docs/contributing.md."""

import asyncio
import json
import sys
import tempfile
from pathlib import Path

import shown

from pombo.domain.times import HOUR, SECOND
from pombo.server.front import create_front
from pombo.store.sqlite import whole_file
from pombo.telemetry.chart_totals import ChartTotals
from tests.portal.visitor import customer, link, operator
from tests.support.postgres import Postgres
from tests.support.world import HOLD, World, path_of

SETTINGS = {"signatures": {"legacy": {"header": "X-Signature", "value": "sha256={signature}"}}}
OUTBOX = "INSERT INTO outbox (account, type, data) VALUES ($1, 'order.paid', $2)"


async def insert_in_outbox(world, account, data):
    async with world.engine.store.write() as tx:
        await tx.fetch(OUTBOX, account, data)


async def add_endpoint(world, account, name, answer, **fields):
    url = f"https://{name}.test/hook"
    world.sender.always(answer, url)
    return await world.endpoint(url, account, **fields)


async def fill_history(world):
    await world.account("pombo:notices", policy="simple")
    await add_endpoint(world, "pombo:notices", "notices", 200)
    schema = {"type": "object", "required": ["n"]}
    event_type = {"description": "Paid", "example": {"n": 1}, "schema": schema, "enforce": True}
    await world.call("PUT", "/v1/event-types/order.paid", event_type)
    await world.account(name="Açme", policy="simple")
    signed = await add_endpoint(
        world,
        "acme",
        "signed",
        200,
        signature={"scheme": "legacy", "key": "the-old-key"},
        headers={"X-Token": "a-token-of-theirs"},
        event_types=["order.*"],
        filter={"n": [1]},
        external_id="17",
    )
    removed = await add_endpoint(world, "acme", "removed", 500)
    await add_endpoint(world, "acme", "gone", 410)
    await world.publish(idempotency_key="first")
    await world.call("DELETE", path_of(removed))
    await world.account("strictly", policy="strict", envelope="none")
    await add_endpoint(world, "strictly", "refusing", 400)
    await world.publish(account="strictly")
    await insert_in_outbox(world, "acme", "not JSON")
    await world.advance(HOUR)
    await world.publish()
    await world.act(signed, "secret/rotate", grace="24h")
    return signed


async def fill_pending_work(world):
    """Gives the deliveries that are still to be made."""
    for account in ("retrying", "sending", "cut", "deleted"):
        await world.account(account, policy="simple")
    await add_endpoint(world, "retrying", "retrying", 503)
    await add_endpoint(world, "retrying", "ordered", 503, ordered=True)
    await add_endpoint(world, "sending", "sending", HOLD)
    cut = await add_endpoint(world, "cut", "cut", 503)
    paused = await add_endpoint(world, "cut", "paused", 200, event_types=["other"])
    await add_endpoint(world, "deleted", "deleted", 503)
    pending = []
    for account in ("retrying", "retrying", "sending"):
        pending += (await world.publish(account=account))["deliveries"]
    for account in ("cut", "deleted"):
        await world.publish(account=account)
    await world.call("DELETE", "/v1/accounts/deleted")
    await world.advance(SECOND)
    return cut, paused, [delivery["id"] for delivery in pending]


async def fill(world):
    totals = ChartTotals(world.engine.store, world.engine.counters)
    signed = await fill_history(world)
    cut, paused, pending = await fill_pending_work(world)
    key = await world.call("POST", "/v1/keys", {"name": "reader", "scope": "read"})
    visitors = await customer(world, read_only=True), await operator(world)
    facts = {
        "pending": pending,
        "key": key["key"],
        "secrets": [(await world.get(f"{path_of(signed)}/secret"))["secret"], signed["secret"]],
        "link": await link(world),
        "sessions": {each.home: dict(each.http.cookies) for each in visitors},
    }
    await totals.flush()

    # No turn runs after these, so the cut, the notice and the outbox row are left waiting.
    world.api._transport.app = world.app
    await world.edit(cut, url="https://moved.test/hook")
    await world.act(paused, "pause")
    await insert_in_outbox(world, "acme", '{"n": 1, "from": "outbox"}')
    return facts


async def read_api(world):
    answers = {}

    async def read(path):
        answers[path] = await shown.answer(world, path)
        return answers[path].get("data")

    for path in ("endpoints", "attempts", "keys", "event-types", "outbox/rejects"):
        await read(f"/v1/{path}")
    for account in await read("/v1/accounts"):
        root = f"/v1/accounts/{account['id']}"
        for event in await read(f"{root}/events"):
            await read(f"{root}/events/{event['id']}")
        for endpoint in await read(f"{root}/endpoints"):
            for delivery in await read(f"{path_of(endpoint)}/deliveries"):
                await read(f"{root}/deliveries/{delivery['id']}")
    return answers


async def record(directory, database, target):
    async with World(directory, database, app=create_front, **SETTINGS) as world:
        facts = await fill(world) | {"settings": SETTINGS, "now": world.now}
        facts["api"] = await read_api(world)
        facts["tables"] = {}
        for table, names in (await shown.columns(world)).items():
            rows = await shown.rows(world, table, names)
            assert rows, f"{table} has no row"
            facts["tables"][table] = {"columns": names, "rows": rows}
    target.write_text(json.dumps(facts, separators=(",", ":")) + "\n")


def main(target):
    target.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(record(directory, None, target / "sqlite.json"))
        whole_file.back_up(Path(directory, "pombo.db"), target / "pombo.db")
        with Postgres() as server:
            asyncio.run(record(directory, server.url(), target / "postgres.json"))
            dump = server.run("pg_dump", "--schema=pombo", "--no-owner", "--inserts", server.url())
    statements = [line for line in dump.splitlines() if line and not line.startswith(("--", "\\"))]
    (target / "postgres.sql").write_text("\n".join(statements) + "\n")


main(Path(sys.argv[1]).absolute())
