"""Three more accounts under load, whose endpoints are real queues, buckets and brokers."""

import asyncio
import json
from collections import Counter
from contextlib import asynccontextmanager
from functools import partial

from faults import workload
from tests.support.destinations import SERVERS

_TIMED_OUT = """SELECT event_id FROM attempts JOIN deliveries USING (event_id, ordinal)
    WHERE error = 'timeout' AND deliveries.endpoint_id = '{}'"""


@asynccontextmanager
async def with_kinds(trial, on):
    """Each account is named for its kind, and has a plain and an ordered endpoint like the rest."""
    servers = {kind: trial.enter_context(server()) for kind, server in SERVERS.items()}
    async with on(trial):
        http = trial.nodes[0].service.http
        for kind, server in servers.items():
            made = await asyncio.to_thread(
                workload.create_account, http, kind, partial(_fields, server)
            )
            for path, endpoint in made.items():
                trial.endpoints[endpoint["id"]] = path
                trial.before_audit.append(partial(_collect, trial, server, path, endpoint))
            # moto slows down as its queue grows, so it is sent fewer events.
            trial.tasks.create_task(trial.load.publish(kind, in_batches=kind != "sqs"))
        yield


def _name(path):
    """The name of the endpoint's queue or folder. Only SQS gives `.fifo` a meaning."""
    return "ordered.fifo" if workload.is_ordered(path) else "plain"


def _fields(server, path):
    return server.create(_name(path))


async def _collect(trial, server, path, endpoint):
    """Enter in the ledger what the server holds, as the receiver does with each request."""
    ledger, kind = trial.ledger, endpoint["kind"]
    messages = await asyncio.to_thread(server.read, _name(path))
    rows = await trial.records.fetch(_TIMED_OUT.format(endpoint["id"]))
    timeouts, late = Counter(event_id for (event_id,) in rows), 0
    for message in messages:
        event_id, number = message.attributes["webhook-id"], json.loads(message.body)["number"]
        ledger.identify(number, event_id)
        ledger.wrongs["body changed"] += message.body != workload.data(number).encode()
        ledger.wrongs["signature that does not verify"] += not message.is_signed(endpoint["secret"])
        is_repeat = number in ledger.received[path]
        if workload.is_ordered(path):
            ledger.wrongs["repeat in a FIFO queue"] += is_repeat and kind == "sqs"
            # A bucket has no order. A repeat from a killed node's connection can come at any time.
            if kind != "s3" and not is_repeat:
                ledger.wrongs["out of order"] += number < ledger.newest[path]
        if is_repeat and timeouts[event_id]:
            # Unlike the receiver, these servers can take longer than the timeout to answer.
            timeouts[event_id] -= 1
            late += 1
        else:
            ledger.receive(path, number)
    repeats = ledger.received[path].total() - len(ledger.received[path])
    note = f"{path} holds {len(messages):,} with {repeats} repeated"
    trial.report.notes.append(f"{note}, and {late} more after a timeout" if late else note)
