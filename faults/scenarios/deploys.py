"""What an operator does to a running service: restarting its nodes, and changing its key."""

import asyncio
import secrets

from faults.scenarios.processes import forbid_duplicates
from faults.scenarios.stores import on_postgres
from tests.support.nginx import nginx
from tests.support.service import SECRET_KEY


async def _restart_each(trial, nodes, **variables):
    for node in nodes:
        port = node.port if trial.load.balancer_port else 0
        node.service.env |= variables
        await node.stop()
        async with trial.recovery():
            await node.start(port)


async def restart_behind_nginx(trial):
    """nginx checks no node's health, and does not repeat a POST that it has begun to send."""
    rounds = 1 if trial.short else 3
    # The delay is the default one, which the nodes' --dev would otherwise turn off.
    async with on_postgres(trial, flags=["--shutdown-delay=5s"]):
        with nginx([node.port for node in trial.nodes]) as trial.load.balancer_port:
            for _ in range(rounds):
                await _restart_each(trial, trial.nodes)
            trial.load.balancer_port = None
            await trial.publishes(500)
    forbid_duplicates(trial)
    trial.report.notes.append(f"{len(trial.nodes) * rounds} restarts")


def _both_keys():
    return {"POMBO_SECRET_KEY": secrets.token_hex(32), "POMBO_OLD_SECRET_KEY": SECRET_KEY}


async def key_change(trial):
    async with on_postgres(trial):
        await _restart_each(trial, trial.nodes, **_both_keys())
        refusals = trial.ledger.refusals
        rekeying = asyncio.create_task(asyncio.to_thread(trial.nodes[0].run_db, "rekey"))
        edits = 0
        while not rekeying.done():
            await asyncio.to_thread(_edit_an_endpoint, trial)
            edits += 1
        trial.report.wrongs[f"rekey said {await rekeying}"] += bool(await rekeying)
        await trial.publishes(500)
        trial.report.wrongs["publishes that failed"] += trial.ledger.refusals - refusals
        await _restart_each(trial, trial.nodes, POMBO_OLD_SECRET_KEY="")
    forbid_duplicates(trial)
    trial.report.notes.append(f"{edits} edits during the change")


async def node_left_behind(trial):
    """One node is not given the new key before the change. It must stop working, and say why."""
    keys = _both_keys()
    async with on_postgres(trial):
        missed, *others = trial.nodes
        await _restart_each(trial, others, **keys)
        said = await asyncio.to_thread(others[0].run_db, "rekey")
        trial.report.wrongs[f"rekey said {said}"] += bool(said)
        answer = await asyncio.to_thread(missed.service.http.get, "/readyz")
        trial.report.wrongs["the node did not say why"] += "key was changed" not in answer.text
        async with trial.recovery():
            await missed.kill()  # It holds results that it cannot record.
            missed.service.env |= keys
            await missed.start()


def _edit_an_endpoint(trial):
    """An edit encrypts the endpoint again, so it races with the change of key."""
    http = trial.random.choice(trial.nodes).service.http
    endpoint = trial.random.choice(http.get("/v1/endpoints").raise_for_status().json()["data"])
    path = f"/v1/accounts/{endpoint['account']}/endpoints/{endpoint['id']}"
    http.patch(path, json={"description": str(trial.random.random())}).raise_for_status()
