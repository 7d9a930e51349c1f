"""A PostgreSQL that crashes, hangs up or is replaced. No node is restarted."""

import asyncio

from faults.scenarios.stores import on_postgres, through_proxies
from tests.support.postgres import Postgres


async def crash(trial):
    server = trial.enter_context(Postgres())
    crashes = 1 if trial.short else 3
    async with on_postgres(trial, server):
        for _ in range(crashes):
            await asyncio.to_thread(server.stop, "immediate")
            await trial.refusals()
            await asyncio.sleep(trial.random.uniform(0, 1 if trial.short else 8))
            async with trial.recovery():
                await asyncio.to_thread(server.start)
    trial.report.notes += [f"crashes: {crashes}", f"{trial.ledger.refusals:,} answers of 503"]


async def cut_at_commit(trial):
    """Cut connections at COMMIT. Half of the commits arrive, and the node cannot tell which."""
    cuts = 6 if trial.short else 50
    async with through_proxies(trial) as proxies:
        for number in range(cuts):
            await trial.publishes(100)
            link = await trial.random.choice(proxies).catch()
            if number % 2:
                link.send(len(link.chunk))
            link.cut()
        async with trial.recovery():
            pass
    trial.report.notes.append(f"{cuts} cuts, half of them after the commit was sent")


async def failover(trial):
    primary = trial.enter_context(Postgres())
    standby = trial.enter_context(Postgres(standby_of=primary))
    primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
    primary.sql("SELECT pg_reload_conf()")
    state = "SELECT sync_state FROM pg_stat_replication"
    await trial.until("a synchronous standby", lambda: primary.sql(state) == "sync")
    async with on_postgres(trial, primary, standby):
        await trial.publishes(trial.random.randrange(500 if trial.short else 5000))
        async with trial.recovery():
            await asyncio.to_thread(primary.stop, "immediate")
            await asyncio.to_thread(standby.promote)
        await trial.publishes(500 if trial.short else 3000)
    trial.report.notes.append(f"{trial.ledger.refusals:,} answers of 503")
