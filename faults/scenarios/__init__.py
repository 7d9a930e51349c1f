"""The faults, by name."""

from functools import partial

import uvloop

from faults.scenarios import accounts, clients, database, deploys, machine, outbox, processes
from faults.scenarios.kinds import with_kinds
from faults.scenarios.pulling import with_consumers
from faults.scenarios.stores import on_postgres, on_sqlite
from faults.trial import Trial

FAULTS = {
    "kill-sqlite": partial(processes.kill, on=on_sqlite),
    "kill-postgres": partial(processes.kill, on=on_postgres),
    "kill-kinds-sqlite": partial(processes.kill, on=partial(with_kinds, on=on_sqlite), kills=20),
    "kill-kinds-postgres": partial(
        processes.kill, on=partial(with_kinds, on=on_postgres), kills=20
    ),
    "kill-pull-sqlite": partial(processes.kill, on=partial(with_consumers, on=on_sqlite), kills=20),
    "kill-pull-postgres": partial(
        processes.kill, on=partial(with_consumers, on=on_postgres), kills=20
    ),
    "rolling-restart": processes.rolling_restart,
    "restart-behind-nginx": deploys.restart_behind_nginx,
    "key-change": deploys.key_change,
    "node-left-behind": deploys.node_left_behind,
    "freeze-between": partial(processes.freeze, mid_statement=False),
    "freeze-within": partial(processes.freeze, mid_statement=True),
    "database-crash": database.crash,
    "cut-at-commit": database.cut_at_commit,
    "failover": database.failover,
    "disk-full": machine.disk_full,
    "clock-off": machine.clock_off,
    "bad-clients": clients.bad_clients,
    "overload-sqlite": partial(machine.overload, on=on_sqlite),
    "overload-postgres": partial(machine.overload, on=partial(on_postgres, nodes=1)),
    "outbox-flood": outbox.flood,
    "large-account": accounts.large,
    "costly-schema": accounts.costly_schema,
    "damaged-sqlite": partial(accounts.damaged, on=on_sqlite),
    "damaged-postgres": partial(accounts.damaged, on=on_postgres),
}


def run(name, seed, short):
    async def run_trial():
        async with Trial(name, seed, short) as trial:
            await FAULTS[name](trial)
        return trial.report

    return uvloop.run(run_trial())
