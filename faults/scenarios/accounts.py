"""One account that is very large, or damaged. The others must not notice."""

import asyncio
import json

from faults import workload
from faults.scenarios.processes import forbid_duplicates
from faults.scenarios.stores import on_postgres

_WIDE, _FILTERED = "wide", "filtered"
_FILTER_AT_THE_LIMIT = {f"key{number}": list(range(100)) for number in range(20)}
_NOWHERE = "http://127.0.0.1:9/"  # Nothing is sent there: no event matches, or it is disabled.
_DELIVERIES_A_TURN = 1024
_BATCH_S = 300


async def large(trial):
    """Publish to accounts with many endpoints. Nothing is sent, so only accepting is tested."""
    endpoints, events = (600, 16) if trial.short else (1000, 256)
    async with on_postgres(trial, nodes=1):
        [node], records = trial.nodes, trial.records
        http = node.service.http
        await asyncio.to_thread(_create, http, _WIDE, endpoints, state="disabled")
        await asyncio.to_thread(_create, http, _FILTERED, 20, filter=_FILTER_AT_THE_LIMIT)
        async with trial.recovery():
            results = await asyncio.to_thread(_publish, http, [_WIDE, _FILTERED] * events)

        # A delivery is first due at the time of the turn that made it.
        turns = await records.fetch(
            "SELECT count(*) FROM deliveries WHERE reason = 'endpoint_disabled' GROUP BY due_at"
        )
        made = [count for (count,) in turns]
        for account in (_WIDE, _FILTERED):
            (await asyncio.to_thread(http.delete, f"/v1/accounts/{account}")).raise_for_status()
        await trial.until("retention", lambda: _none(records, "accounts WHERE id IS NULL"))
    forbid_duplicates(trial)
    wrongs = trial.ledger.wrongs
    wrongs["a large account's event was refused"] += sum("error" in each for each in results)
    wrongs["a large account's deliveries were not all made"] += sum(made) != endpoints * events
    wrongs["a turn made too many deliveries"] += max(made) > _DELIVERIES_A_TURN
    wrongs["other accounts got 503"] += trial.ledger.refusals
    wrongs["the log blamed the database"] += _times_logged(trial, "database is unavailable")
    trial.report.notes.append(f"{sum(made):,} deliveries in {len(made)} turns")


def _create(http, account, endpoints, **fields):
    http.put(f"/v1/accounts/{account}", json={"policy": "large"}).raise_for_status()
    for _ in range(endpoints):
        new = {"url": _NOWHERE, **fields}
        http.post(f"/v1/accounts/{account}/endpoints", json=new).raise_for_status()


def _publish(http, accounts):
    # The data passes each of a filter's paths but the last.
    data = dict.fromkeys(list(_FILTER_AT_THE_LIMIT)[:-1], 99)
    batch = {"events": [{"account": each, "type": "a", "data": data} for each in accounts]}
    answer = http.post("/v1/events/batch", json=batch, timeout=_BATCH_S)
    return answer.raise_for_status().json()["results"]


async def costly_schema(trial):
    """Explaining why this data fails this schema would take time and memory without end."""
    arguments = {"items": {"$ref": "#"}}
    shapes = [{"properties": {"op": {"const": op}, "args": arguments}} for op in "abc"]
    schema = {"oneOf": [*({"type": "object", **shape} for shape in shapes), {"type": "integer"}]}
    data = "wrong"
    for _ in range(10):
        data = {"op": "a", "args": [data]}
    rounds, wrongs = 3 if trial.short else 20, trial.ledger.wrongs
    row = f"'{workload.ACCOUNTS[0]}', 'tree', '{json.dumps(data)}'"

    async def all_set_aside():
        return len(await trial.records.fetch("SELECT 1 FROM outbox_rejects")) == rounds

    async with on_postgres(trial, nodes=1):
        [node] = trial.nodes
        http, resting_mib = node.service.http, node.peak_rss_mib
        change, event = {"schema": schema, "enforce": True}, {"type": "tree", "data": data}
        (await asyncio.to_thread(http.put, "/v1/event-types/tree", json=change)).raise_for_status()
        async with trial.recovery():
            for _ in range(rounds):
                await trial.records.change(
                    f"INSERT INTO outbox (account, type, data) VALUES ({row})"
                )
                path = f"/v1/accounts/{workload.ACCOUNTS[1]}/events"
                answer = await asyncio.to_thread(http.post, path, json=event)
                wrongs["data that fails its schema did not get 422"] += answer.status_code != 422
            await trial.until("the rows to be set aside", all_set_aside)
        wrongs["memory grew by over 80 MiB"] += node.peak_rss_mib > resting_mib + 80
    forbid_duplicates(trial)
    wrongs["other publishes got 503"] += trial.ledger.refusals


async def _none(records, rows):
    return not await records.fetch(f"SELECT 1 FROM {rows} LIMIT 1")


async def damaged(trial, on):
    """One account loses its ledger, and another gets a policy that no node knows."""
    no_ledger, no_policy, *others = workload.ACCOUNTS
    ledger, wrongs = trial.ledger, trial.ledger.wrongs
    async with on(trial):
        first = trial.nodes[0]
        await trial.records.change(f"UPDATE accounts SET ledger = '{{' WHERE id = '{no_ledger}'")
        await trial.records.change(f"UPDATE accounts SET policy = 'newer' WHERE id = '{no_policy}'")
        await trial.until("both in the metrics", lambda: _names(first, no_ledger, no_policy))

        # An ordered endpoint gets a new event only after the retries of all that came before.
        paths = [path for each in others for path in workload.paths(each, workload.ORDERED_TYPE)]
        since = ledger.next_number
        await trial.until("the others", lambda: all(ledger.newest[p] >= since for p in paths))
        await asyncio.sleep(0 if trial.short else workload.LEASE_S + 1)

        async with trial.recovery():
            path, change = f"/v1/accounts/{no_policy}", {"policy": "quick"}
            (await asyncio.to_thread(first.service.http.put, path, json=change)).raise_for_status()
            wrongs["db repair failed"] += bool(await asyncio.to_thread(first.run_db, "repair"))
    logged = _times_logged(trial, "account set aside")
    wrongs["the log did not name each account once"] += not 2 <= logged <= 2 * len(trial.nodes)
    trial.report.notes.append(f"{ledger.refusals:,} answers of 503")


async def _names(node, *accounts):
    metrics = (await asyncio.to_thread(node.service.http.get, "/metrics")).text
    return all(f'account="{account}"' in metrics for account in accounts)


def _times_logged(trial, text):
    return sum(text in line for node in trial.nodes for line in node.service.process.lines)
