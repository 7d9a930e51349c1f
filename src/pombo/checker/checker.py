"""Decides where each check runs, and shares the checking processes among accounts.

A check that is sure to be short runs on the event loop, which costs far less than a message to
another process. Any other runs in a checking process, where it can be killed.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from weakref import WeakValueDictionary

import structlog

from pombo.checker.process import CheckingProcess
from pombo.checker.protocol import MAX_CPU_S, MAX_MEMORY_MIB, Job, Reply
from pombo.checker.schemas import Schema, unexplained
from pombo.domain import envelopes
from pombo.domain.refusal import Refusal, invalid

# A check that is under way. Its result is None if the data fits. A refusal with the code
# `unavailable` says nothing about the data: the check could not be run.
Check = asyncio.Task[Refusal | None]

_MAX_STEPS_ON_LOOP = 1_000_000  # For one check: the schema's weight times the data's bytes.
_MAX_CPU_ON_LOOP_S = 0.02  # For all checks together, in one iteration of the event loop.
_PROCESSES = 4
_MAX_WAIT_S = 5
_CATALOGUE = ""  # Checks of new schemas queue under this account id, which no account has.
_LIMITS = f"over {MAX_CPU_S} s of CPU time or {MAX_MEMORY_MIB} MiB"

log = structlog.get_logger()


class Checker:
    def __init__(self) -> None:
        self._idle = [CheckingProcess() for _ in range(_PROCESSES)]
        self._free_slots = asyncio.Semaphore(_PROCESSES)
        self._account_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._checks: set[Check] = set()
        self._spent_on_loop_s: float | None = None

    def passes_at_once(self, schema: Schema, data: bytes) -> bool:
        """Check an event's data here and now, and raise a Refusal if it does not fit.

        False means that this could not be done quickly, and the caller must use `start`.
        """
        if self._spent_on_loop_s is None:
            self._spent_on_loop_s = 0
            asyncio.get_running_loop().call_soon(self._renew_allowance)
        if self._spent_on_loop_s >= _MAX_CPU_ON_LOOP_S:
            return False
        began_s = time.thread_time()
        try:
            if schema.cost.weight * len(data) > _MAX_STEPS_ON_LOOP:
                return False
            if schema.fits(value := envelopes.parse(data)):
                return True
            if schema.cost.has_alternatives:  # Explaining a failed anyOf or oneOf can be slow.
                return False
            raise schema.explain("data", value)
        finally:
            self._spent_on_loop_s += time.thread_time() - began_s

    def start(self, account_id: str, schema: Schema, data: bytes) -> Check:
        """Check an event's data in another process."""
        check = asyncio.create_task(self._run(account_id, Job("check", schema.text, "data", data)))
        self._checks.add(check)
        check.add_done_callback(self._checks.discard)
        return check

    async def check_new_schema(self, text: str, example: str | None) -> None:
        """Refuse a schema that is invalid or too costly to compile, or that its example fails."""
        refusal = await self._run(_CATALOGUE, Job("compile", text))
        if example and not refusal:
            refusal = await self._run(_CATALOGUE, Job("check", text, "example", example.encode()))
        if refusal:
            raise refusal

    async def close(self) -> None:
        for check in self._checks:
            check.cancel()
        await asyncio.gather(*self._checks, return_exceptions=True)
        for process in self._idle:
            await process.close()

    def _renew_allowance(self) -> None:
        self._spent_on_loop_s = None

    async def _run(self, account_id: str, job: Job) -> Refusal | None:
        try:
            async with self._borrow(account_id) as process:
                reply = await process.run(job)
                if reply.outcome == "crashed":  # Earlier jobs may have taken most of its memory.
                    reply = await process.run(job)
                if reply.outcome == "mismatch":
                    reply = await process.run(job._replace(step="explain"))
                    return _refusal_in(reply) or unexplained(job.field)
        except Refusal as refusal:
            return refusal.copy()  # Without the traceback, which would keep the data in memory.
        except OSError as error:
            log.error("a schema check could not be run", error=repr(error))
            return _not_now("The schema could not be checked.")
        return None if reply.outcome == "passed" else _refusal_in(reply) or _too_costly(job)

    @asynccontextmanager
    async def _borrow(self, account_id: str) -> AsyncIterator[CheckingProcess]:
        """An account holds one process at a time, so its costly checks delay only its own."""
        async with AsyncExitStack() as held:
            lock = self._account_locks.setdefault(account_id, asyncio.Lock())
            try:
                async with asyncio.timeout(_MAX_WAIT_S):
                    await held.enter_async_context(lock)
                    await held.enter_async_context(self._free_slots)
            except TimeoutError:
                raise _not_now("Too many slow schema checks are ahead of this one.") from None
            process = self._idle.pop()  # The last one used, so that no more start than are needed.
            held.callback(self._idle.append, process)
            yield process


def _refusal_in(reply: Reply) -> Refusal | None:
    return Refusal(reply.code, reply.detail) if reply.outcome == "refused" else None


def _too_costly(job: Job) -> Refusal:
    if job.step == "compile":
        return invalid("schema", f"compiling it takes {_LIMITS}. Simplify it.")
    detail = f"`{job.field}`: checking it takes {_LIMITS}. Simplify this event type's schema."
    return Refusal("schema_mismatch", detail)


def _not_now(why: str) -> Refusal:
    return Refusal("unavailable", f"{why} Try again shortly.", retry_after_s=1)
