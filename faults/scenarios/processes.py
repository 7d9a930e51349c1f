"""Nodes that die, leave or freeze."""

import asyncio
import signal

from faults import workload
from faults.scenarios.stores import on_postgres, through_proxies


async def kill(trial, on, kills=100):
    kills, events = (4, 2000) if trial.short else (kills, kills * 1000)
    acknowledged = trial.ledger.acknowledged
    async with on(trial):
        for number in range(1, kills + 1):
            await trial.publishes(max(1, events * number // kills - len(acknowledged)))
            await asyncio.sleep(trial.random.uniform(0, 0.3))
            node = trial.random.choice(trial.nodes)
            if number < kills:
                await _kill_and_start(node)
        async with trial.recovery():
            await _kill_and_start(node)
    trial.report.notes.append(f"{kills} kills")


async def _kill_and_start(node):
    await node.kill()
    await node.start()


async def rolling_restart(trial):
    rounds = 1 if trial.short else 3
    async with on_postgres(trial):
        for node in trial.nodes * rounds:
            await node.stop()
            async with trial.recovery():
                await node.start()
    forbid_duplicates(trial)
    trial.report.notes.append(f"{len(trial.nodes) * rounds} restarts")


def forbid_duplicates(trial):
    trial.report.wrongs["duplicates, though no attempt was cut off"] += trial.report.duplicated


async def freeze(trial, mid_statement):
    """The node stops while its turn holds locks, and the others must carry on without it."""
    freezes = 1 if trial.short else 2
    async with through_proxies(trial) as proxies:
        for node, own_proxy in list(zip(trial.nodes, proxies, strict=True))[:freezes]:
            link = await own_proxy.catch()
            node.signal(signal.SIGSTOP)
            if mid_statement:
                link.send_all_but_the_commit()
            async with trial.recovery():
                past_leases = asyncio.create_task(asyncio.sleep(workload.LEASE_S + 1))
                await _confirm(trial, link, "active" if mid_statement else "idle in transaction")
            await past_leases
            link.release()
            node.signal(signal.SIGCONT)
            await _serves_again(trial, node)
    trial.report.notes.append(f"freezes: {freezes}")


async def _confirm(trial, link, state):
    sql = f"""SELECT 1 FROM pg_stat_activity WHERE client_port = {link.client_port}
        AND state = '{state}' AND wait_event = 'ClientRead' AND backend_xid IS NOT NULL"""
    await trial.until(f"a session that is {state}, with locks", lambda: trial.records.fetch(sql))


async def _serves_again(trial, node):
    async def is_ready():
        return (await asyncio.to_thread(node.service.http.get, "/readyz")).is_success

    await trial.until("the resumed node", is_ready)
    node.shunned_until = 0
    await trial.publishes(500)
