"""CPU and memory over all of a system's processes."""

import asyncio
from contextlib import asynccontextmanager, suppress

import psutil


def _family(pids):
    roots = [psutil.Process(pid) for pid in pids]
    return {*roots, *(child for root in roots for child in root.children(recursive=True))}


def _total(pids, measure):
    total = 0
    for process in _family(pids):
        with suppress(psutil.NoSuchProcess):
            total += measure(process)
    return total


def cpu_s(pids):
    """User and system time, with that of children that have ended."""
    return _total(pids, lambda process: sum(process.cpu_times()[:4]))


def memory_mb(pids):
    """The proportional set size, so that memory shared among processes counts once."""
    return _total(pids, lambda process: process.memory_full_info().pss) / 1e6


@asynccontextmanager
async def watching_memory(pids, every_s=3):
    """Gives a list that fills with samples. They are few, because each one costs CPU."""
    samples = []

    async def sample():
        while True:
            await asyncio.sleep(every_s)
            samples.append(await asyncio.to_thread(memory_mb, pids))

    task = asyncio.create_task(sample())
    try:
        yield samples
    finally:
        task.cancel()
        samples.append(memory_mb(pids))
