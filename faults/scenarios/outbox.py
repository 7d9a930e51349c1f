"""One account commits a flood of outbox rows, with other accounts' rows behind it."""

import asyncpg

from faults import workload
from faults.scenarios.processes import forbid_duplicates
from faults.scenarios.stores import on_postgres, url_of
from tests.support.postgres import Postgres

_ROWS_A_TURN = 256


async def flood(trial):
    server, ledger = trial.enter_context(Postgres()), trial.ledger
    flooding, *others = workload.ACCOUNTS
    size = 1000 if trial.short else 10_000
    async with on_postgres(trial, server):
        numbers = ledger.take_numbers(size + len(others))
        async with trial.recovery():
            await _commit(
                url_of(server), ledger, zip(numbers, [flooding] * size + others, strict=True)
            )
    forbid_duplicates(trial)

    accepted_at = dict(await trial.records.fetch("SELECT id, created_at FROM events"))
    # An event that never arrived has no id here, and the audit has counted it as lost.
    times = [accepted_at.get(ledger.event_ids.get(number), 0) for number in numbers]
    of_flood, last_other = times[:size], max(times[size:])
    ahead = sum(time < last_other for time in of_flood)
    trial.report.wrongs["the flood was published out of order"] += of_flood != sorted(of_flood)
    trial.report.wrongs["other accounts waited behind the flood"] += ahead > 2 * _ROWS_A_TURN
    trial.report.notes.append(f"{ahead:,} of {size:,} rows went ahead of another account's")


async def _commit(url, ledger, numbered_accounts):
    accounts = dict(numbered_accounts)
    rows = [(account, workload.PLAIN_TYPE, workload.data(n)) for n, account in accounts.items()]
    connection = await asyncpg.connect(url)
    try:
        await connection.copy_records_to_table(
            "outbox", schema_name="pombo", columns=["account", "type", "data"], records=rows
        )
    finally:
        await connection.close()
    for number, account in accounts.items():
        ledger.acknowledge(number, account, workload.PLAIN_TYPE)
    ledger.outbox_commits += 1
