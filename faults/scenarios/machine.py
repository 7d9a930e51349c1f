"""A machine that is short of disk, has the wrong time, or is offered too much."""

import asyncio
import json
import time
from datetime import datetime
from pathlib import Path

from faults import disks, workload
from faults.scenarios.processes import forbid_duplicates
from faults.scenarios.stores import on_postgres, on_sqlite

_HOUR_S = 3600
_MAX_RSS_MIB = 400


async def disk_full(trial):
    disk = trial.enter_context(disks.small_disk())
    async with on_sqlite(trial, disk.directory):
        [node] = trial.nodes
        for _ in range(1 if trial.short else 2):
            await asyncio.to_thread(disk.fill, node)
            await trial.refusals()
            await asyncio.sleep(1 if trial.short else workload.LEASE_S + 1)
            async with trial.recovery():
                disk.free(node)
    forbid_duplicates(trial)
    trial.report.notes += [disk.method, f"{trial.ledger.refusals:,} answers of 503"]


async def clock_off(trial):
    library = next(Path("/usr/lib").glob("**/faketime/libfaketime.so.1"), None)
    if library is None:
        raise FileNotFoundError("This fault needs libfaketime: apt-get install libfaketime")
    async with on_postgres(trial):
        node = trial.nodes[-1]
        for offset_s in (_HOUR_S, -_HOUR_S):
            await node.stop()
            node.service.env |= {
                "LD_PRELOAD": str(library),
                "FAKETIME": f"{offset_s:+}",
                "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            }
            async with trial.recovery():
                await node.start()
                logged = json.loads(node.service.process.lines[-1])["timestamp"]
                if abs(datetime.fromisoformat(logged).timestamp() - time.time() - offset_s) > 60:
                    trial.ledger.wrongs["the node's clock was not off"] += 1
            await trial.publishes(500 if trial.short else 4000)
    forbid_duplicates(trial)
    trial.report.notes.append("an hour ahead, then an hour behind")


async def overload(trial, on):
    async with on(trial):
        [node] = trial.nodes
        resting_mib = node.peak_rss_mib
        offered, taken = await trial.load.flood(node, 2000 if trial.short else 50_000)
        async with trial.recovery():
            pass
        peak_mib = node.peak_rss_mib
    trial.report.wrongs["the node was never overloaded"] += not trial.ledger.refusals
    if not trial.short:  # The short run can end before that many have been sent.
        trial.report.wrongs["offered less than ten times what was taken"] += offered < 10 * taken
    trial.report.wrongs[f"memory above {_MAX_RSS_MIB} MiB"] += peak_mib > _MAX_RSS_MIB
    trial.report.notes += [
        f"{offered:,} events offered and {taken:,} taken",
        f"{trial.ledger.refusals:,} answers of 503",
        f"peak RSS {peak_mib} MiB, from {resting_mib}",
    ]
