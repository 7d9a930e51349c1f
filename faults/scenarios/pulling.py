"""More accounts under load, whose consumers fetch and acknowledge through any node that is up."""

import asyncio
import json
from contextlib import asynccontextmanager
from functools import partial

from faults import workload
from pombo.receiver import InvalidWebhook, verify

_CONSUMERS = 2  # For each endpoint.
_REFUSE_EVERY = 50


@asynccontextmanager
async def with_consumers(trial, on):
    consumers = []
    try:
        async with on(trial):
            trial.before_audit.append(partial(_stop, consumers))
            http = trial.nodes[0].service.http
            for account in workload.PULLING:
                for path, endpoint, token in await asyncio.to_thread(_set_up, http, account):
                    trial.endpoints[endpoint["id"]] = path
                    consumer = _Consumer(trial, path, endpoint["secret"], token)
                    consumers += [asyncio.create_task(consumer.run()) for _ in range(_CONSUMERS)]
                trial.tasks.create_task(trial.load.publish(account, in_batches=True))
            yield
    finally:
        await _stop(consumers)
    received = {p: each for p, each in trial.ledger.received.items() if workload.is_pulled(p)}
    events = sum(map(len, received.values()))
    repeats = sum(each.total() for each in received.values()) - events
    trial.report.notes.append(f"consumers took {events:,} with {repeats} repeated")


def _set_up(http, account):
    made = []
    for path, endpoint in workload.create_account(
        http, account, lambda _: {"kind": "pull"}
    ).items():
        answer = http.post(f"/v1/accounts/{account}/endpoints/{endpoint['id']}/tokens")
        made.append((path, endpoint, answer.raise_for_status().json()["token"]))
    return made


async def _stop(tasks):
    for task in tasks:
        task.cancel()
    for result in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(result, Exception):
            raise result


class _Consumer:
    def __init__(self, trial, path, secret, token):
        self._trial, self._ledger = trial, trial.ledger
        self._path, self._secret, self._token = path, secret, token
        self._acknowledged = set()  # The ids of events for which Pombo accepted a success.

    async def run(self):
        while True:
            events = (await self._call("fetch", {"limit": 20}))["events"]
            taken = {event["receipt"]: event["id"] for event in events if self._take(event)}
            failed = [{"receipt": e["receipt"]} for e in events if e["receipt"] not in taken]
            if events:
                answer = await self._call("acknowledge", {"delivered": [*taken], "failed": failed})
                self._acknowledged.update(taken[each] for each in taken.keys() - answer["ignored"])

    def _take(self, event):
        """Record an event. False for the few that are refused once, so that they are retried."""
        ledger, path, number = self._ledger, self._path, json.loads(event["body"])["number"]
        ledger.identify(number, event["id"])
        ledger.wrongs["body changed"] += event["body"] != workload.data(number)
        ledger.wrongs["fetched after it was acknowledged"] += event["id"] in self._acknowledged
        ledger.wrongs["out of order"] += workload.is_ordered(path) and number < ledger.newest[path]
        try:
            verify(event["body"].encode(), event["headers"], self._secret)
        except InvalidWebhook:
            ledger.wrongs["signature that does not verify"] += 1
        if number % _REFUSE_EVERY == 0 and event["attempt"] == 1:
            return False
        ledger.receive(path, number)
        return True

    async def _call(self, action, body):
        """Repeats the request, on any node, until it is answered."""
        trial, content = self._trial, json.dumps(body).encode()
        while True:
            if port := trial.random.choice(trial.nodes).port:
                try:
                    status, answer = await trial.load.client.post(
                        port, f"/v1/pull/{action}", content, self._token
                    )
                except OSError:
                    status = 503
                if status == 200:
                    return json.loads(answer)
                self._ledger.wrongs[f"{action} answered {status}"] += status != 503
            await asyncio.sleep(0.05)
