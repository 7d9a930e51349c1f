"""One account commits a flood of outbox rows, with other accounts' rows behind it."""

import asyncio

import asyncpg

from faults import workload
from faults.scenarios.processes import forbid_duplicates
from faults.scenarios.stores import on_postgres, url_of
from tests.support.postgres import Postgres

_ROWS_A_TURN = 256
_FLOODING = "flooding"  # It has no endpoint, so that the run waits for the outbox alone.
_ITS_EVENTS = f"""SELECT body, events.created_at FROM accounts JOIN events ON account = key
    JOIN bodies ON event_id = events.id WHERE accounts.id = '{_FLOODING}' ORDER BY 2"""


async def flood(trial):
    server, ledger, report = trial.enter_context(Postgres()), trial.ledger, trial.report
    places = range(2000 if trial.short else 10_000)
    # With several nodes, a row would also wait whenever another node had its account locked.
    async with on_postgres(trial, server, nodes=1):
        http = trial.nodes[0].service.http
        (await asyncio.to_thread(http.put, f"/v1/accounts/{_FLOODING}", json={})).raise_for_status()
        behind = {ledger.take_numbers(1)[0]: account for account in workload.ACCOUNTS}
        rows = [(_FLOODING, str(place)) for place in places]
        rows += [(account, workload.data(number)) for number, account in behind.items()]
        async with trial.recovery():
            await _commit(url_of(server), rows)
            for number, account in behind.items():
                ledger.acknowledge(number, account, workload.PLAIN_TYPE)
    forbid_duplicates(trial)

    flooded = await trial.records.fetch(_ITS_EVENTS)
    accepted_at = dict(await trial.records.fetch("SELECT id, created_at FROM events"))
    # An event that never arrived has no id here, and the audit has counted it as lost.
    last_behind = max(accepted_at.get(ledger.event_ids.get(number), 0) for number in behind)
    ahead = sum(created_at < last_behind for _, created_at in flooded)
    in_order = [int(body) for body, _ in flooded] == list(places)
    report.wrongs["the flood was not published once and in order"] += not in_order
    report.wrongs["other accounts waited behind the flood"] += ahead > 2 * _ROWS_A_TURN
    report.notes.append(f"{ahead:,} of {len(places):,} rows went ahead of another account's")


async def _commit(url, rows):
    connection = await asyncpg.connect(url)
    try:
        await connection.copy_records_to_table(
            "outbox",
            schema_name="pombo",
            columns=["account", "data", "type"],
            records=[(*row, workload.PLAIN_TYPE) for row in rows],
        )
    finally:
        await connection.close()
