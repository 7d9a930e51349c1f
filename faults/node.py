"""One `pombo serve` process, through its deaths and restarts."""

import asyncio
import re
from pathlib import Path

from faults import workload
from tests.support.service import API_KEY, SECRET_KEY, Process, Service


class Node:
    def __init__(self, ledger, database=None, data_dir=None, **options):
        keys = {"POMBO_API_KEY": API_KEY, "POMBO_SECRET_KEY": SECRET_KEY}
        self.service = Service(
            "--dev",
            config=workload.CONFIG,
            database=database,
            data_dir=data_dir,
            env=keys,
            **options,
        )
        self.port = None  # None while the node is down.
        self.shunned_until = 0
        self._ledger = ledger

    @property
    def pid(self):
        return self.service.process.pid

    @property
    def peak_rss_mib(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) // 1024

    async def start(self, port=0):
        self.service.port = port  # By default a new one, since another socket may have its last.
        await asyncio.to_thread(self.service.start)
        self.port = self.service.port

    async def kill(self):
        await asyncio.to_thread(self.service.kill)
        self._note_end()

    async def stop(self):
        stopping = asyncio.create_task(asyncio.to_thread(self.service.stop))
        await asyncio.sleep(0.05)  # A load balancer takes a moment to notice.
        self.port = None
        if code := await stopping:
            self._ledger.wrongs[f"exit code {code} after SIGTERM"] += 1
        self._note_end()

    def signal(self, number):
        self.service.process.signal(number)

    def run_db(self, command):
        """Run `pombo db check` or `pombo db repair`, and return the problems that it reports."""
        service = self.service
        flags = "--data-dir", service.data_dir, "--config", service.directory / "pombo.toml"
        with Process("db", command, *flags, env=service.env) as process:
            return process.output if process.wait() else ""

    def _note_end(self):
        self.port = None
        for line in self.service.process.lines:
            if "Traceback" in line:
                self._ledger.wrongs[f"a node logged {line.strip()}"] += 1
