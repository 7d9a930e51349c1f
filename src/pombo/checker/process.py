"""Starts one checking process, sends it jobs and reads its replies."""

import asyncio
import os
import pickle
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

import msgspec

from pombo.checker.protocol import Job, Reply

# The process limits its own CPU time, so this timeout only catches one that has been suspended.
_REPLY_TIMEOUT_S = 30


class CheckingProcess:
    """Runs one job at a time. The process starts with the first job, and again after a failure."""

    def __init__(self) -> None:
        self._process: Process | None = None

    async def run(self, job: Job) -> Reply:
        """Raises OSError if the process cannot be started, or does not answer."""
        try:
            async with asyncio.timeout(_REPLY_TIMEOUT_S):
                return await self._exchange(job)
        except BaseException:
            await self.close()  # Its reply could still come, and be taken for the next job's.
            raise

    async def _exchange(self, job: Job) -> Reply:
        self._process = process = self._process or await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "pombo.checker"),
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,  # What a crash prints could quote the data.
            start_new_session=True,  # So Ctrl-C misses it, and `close` can kill its whole group.
        )
        assert process.stdin and process.stdout
        if not process.stdin.is_closing():
            process.stdin.write(pickle.dumps(job))
        if line := await process.stdout.readline():
            return msgspec.json.decode(line, type=Reply)
        raise ChildProcessError("the process has ended")

    async def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.communicate()
