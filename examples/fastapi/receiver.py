"""A webhook receiver. Run it with: WEBHOOK_SECRET=whsec_... uvicorn receiver:app --port 9000"""

import os
import sqlite3
from contextlib import closing

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool

from pombo.receiver import InvalidWebhook, Webhook, verify

SECRET = os.environ["WEBHOOK_SECRET"]
DATABASE = os.environ.get("RECEIVER_DATABASE", "receiver.db")

with closing(sqlite3.connect(DATABASE)) as setup:
    setup.execute("CREATE TABLE IF NOT EXISTS seen (id TEXT PRIMARY KEY)")
    setup.execute("CREATE TABLE IF NOT EXISTS invoices (id TEXT PRIMARY KEY, paid_cents INTEGER)")

app = FastAPI()


@app.post("/webhooks")
async def receive(request: Request) -> Response:
    try:
        # The signature covers the exact bytes, so read the body and not a parsed model.
        webhook = verify(await request.body(), request.headers, SECRET)
    except InvalidWebhook:
        return Response(status_code=400)
    if not webhook.is_test:
        await run_in_threadpool(handle_once, webhook)
    return Response(status_code=204, headers=webhook.response_headers)


def handle_once(webhook: Webhook) -> None:
    # One transaction: if handling raises, the id is not kept, and the 500 brings a retry.
    with closing(sqlite3.connect(DATABASE)) as db, db:
        if db.execute("INSERT OR IGNORE INTO seen VALUES (?)", [webhook.id]).rowcount:
            handle(db, webhook)


def handle(db: sqlite3.Connection, webhook: Webhook) -> None:
    if webhook.type == "invoice.created":
        db.execute("INSERT INTO invoices VALUES (:id, 0)", webhook.data)
    elif webhook.type == "invoice.paid":
        payment = "UPDATE invoices SET paid_cents = paid_cents + :cents WHERE id = :id"
        if not db.execute(payment, webhook.data).rowcount:
            raise LookupError("The payment came before its invoice.")


@app.get("/invoices")
def invoices() -> dict[str, int]:
    with closing(sqlite3.connect(DATABASE)) as db:
        return dict(db.execute("SELECT id, paid_cents FROM invoices"))
