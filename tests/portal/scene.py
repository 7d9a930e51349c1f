"""A world with something to show on every page. Its sender is a stub, so nothing is dialled."""

from random import Random
from typing import get_args

import trustme

from pombo import models
from pombo.domain.outcome import Outcome
from pombo.domain.times import MINUTE, SECOND
from pombo.telemetry.chart_totals import ChartTotals

TYPES = {
    "invoice.paid": "A customer paid an invoice.",
    "invoice.overdue": "An invoice passed its due date.",
    "order.created": "An order was placed.",
    "order.shipped": "An order left the warehouse.",
}
DATA = {"id": "in_1042", "status": "paid", "amount": 12990, "currency": "BRL", "test": False}
BROKER_LOGIN = {"username": "shop", "password": "secret", "exchange": "events"}
BUSY = Outcome(status_code=503, duration_us=412_000, excerpt=b'{"error": "upstream is restarting"}')


async def stage(world, rounds=2):
    """Plays `rounds` half hours of traffic. Gives the paths of the portal's and console's pages."""
    totals, random = ChartTotals(world.engine.store, world.engine.counters), Random(0)
    for name, description in TYPES.items():
        fields = {"description": description, "example": DATA}
        await world.call("PUT", f"/v1/event-types/{name}", fields)
    await world.account(name="Acme Ltda")
    await world.account("empty", name="New customer")
    shop = await world.endpoint(
        "https://api.acme.test/webhooks", description="Storefront", headers={"X-Team": "shop"}
    )
    books = await world.endpoint(
        "https://erp.acme.test/hooks/billing",
        description="Accounting",
        event_types=["invoice.*"],
        filter={"status": ["paid", "overdue"]},
    )
    new = await world.endpoint(
        "https://staging.acme.test/webhooks", environment="sandbox", verified=False
    )
    world.sender.always(Outcome(status_code=200, duration_us=87_000))
    for number in range(rounds):
        if number % 23 in (8, 9, 10):
            world.sender.script(*[BUSY] * 3, 404, url=shop["url"])
        for _ in range(3 + min(number % 48, 48 - number % 48) // 3 + random.randrange(3)):
            await world.publish(random.choice(list(TYPES)), DATA)
        await totals.flush()
        await world.advance(30 * MINUTE - 7 * SECOND)

    world.sender.script("challenge_mismatch", url=new["url"])
    test = await world.act(new, "test")
    world.sender.script(401, url=books["url"])
    await world.publish("invoice.overdue", DATA)
    world.sender.script(BUSY, Outcome(error="timeout", duration_us=10 * SECOND), url=shop["url"])
    event = await world.publish("invoice.paid", DATA, tags=["invoice:1042", "customer:77"])
    await world.advance(2 * MINUTE)
    await world.publish("order.shipped", DATA)
    await totals.flush()
    async with world.engine.store.write() as tx:
        await tx.fetch(
            """INSERT INTO outbox_rejects (id, account, type, data, code, detail, rejected_at)
            VALUES (99, 'gone', 'a.b', '{}', 'not_found', $1, $2)""",
            "No such account. Check its id.",
            tx.now,
        )

    paused = f"endpoints/{books['id']}"
    portal = {
        "list": "",
        "endpoint": f"endpoints/{shop['id']}",
        "paused": f"{paused}?event_type=invoice.paid",
        "challenge": f"endpoints/{new['id']}?test={test['id']}",
        "delivery": f"deliveries/{event['deliveries'][0]['id']}",
        "new": "endpoints/new",
        **{name: f"{paused}/{name}" for name in ("edit", "remove", "recover", "rotate", "secret")},
        "events": "events",
        "events-by-tag": "events?q=invoice:1042&type=invoice.*",
        "story": f"events/{event['id']}",
        "export": "events/export",
        "event-types": "event-types",
        "help": "help",
        "activity": "activity",
        "missing": "endpoints/ep_0",
    }
    console = {
        "overview": "?period=day",
        "accounts": "accounts",
        "new-account": "accounts/new",
        "account": "account?id=acme",
        "event": f"events?id={event['id']}",
        "find-event": "events?q=invoice:1042",
        "account-events": "events?account=acme&q=paid",
        "trouble": "trouble?period=day",
        "deliveries": f"deliveries?account=acme&endpoint={shop['id']}",
        "outbox": "outbox",
        "audit": "audit?account=acme",
        "hold": "hold",
        "account-hold": "hold?account=acme",
        "export": "events/export?account=acme",
        "sign-in": "sign-in",
    }
    return portal, console


async def stage_every_option(world):
    """Adds a held account whose endpoints use other kinds and options. Gives its pages' paths.

    The last is that of a pull endpoint.
    """
    await world.account("options", policy="standard")
    authority = trustme.CA()
    client = authority.issue_cert("client.test")
    aws_key = {"access_key_id": "AKIAEXAMPLE", "secret_access_key": "secret"}
    webhook = {
        "url": "https://user:password@h.test/hook",
        "description": "Two\nlines",
        "event_types": ["order.*"],
        "filter": {"status": ["paid", "1", 2]},
        "channels": ["project-1", "project-2"],
        "headers": {"X-Team": "shop"},
        "rate_per_second": 5,
        "key_type": "ed25519",
        "metadata": {"plan": "pro"},
    }
    authenticated = {
        "oauth2": {"token_url": "https://h.test/token", "client_id": "id", "client_secret": "s"},
        "tls": {
            "certificate": client.cert_chain_pems[0].bytes().decode(),
            "key": client.private_key_pem.bytes().decode(),
            "ca": authority.cert_pem.bytes().decode(),
        },
    }
    paths = [f"endpoints/new?kind={kind}" for kind in get_args(models.EndpointKind)[1:]]
    for fields in (
        webhook,
        authenticated,
        {"kind": "sqs", "url": "https://sqs.us-east-1.h.test/1/events", "sqs": aws_key},
        {"kind": "rabbitmq", "url": "amqps://h.test/", "rabbitmq": BROKER_LOGIN},
    ):
        page = f"endpoints/{(await world.endpoint(account='options', **fields))['id']}"
        paths += [page, f"{page}/edit"]
    pulled = await world.endpoint("", "options", kind="pull")
    page, token = f"endpoints/{pulled['id']}", await world.act(pulled, "tokens", name="Laptop")
    paths += [f"{page}/edit", f"{page}/tokens/{token['id']}", page]
    await world.call("PUT", "/v1/accounts/options/hold", {"reason": "Unpaid"})
    return ["", *paths]
