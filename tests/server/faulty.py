"""`pombo`, with a background task that dies once the file named by FAULT_FILE appears."""

import asyncio
import os
import pkgutil
from contextlib import suppress
from pathlib import Path

from pombo.cli import main

owner_name, _, name = os.environ["FAULT_IN"].rpartition(".")
owner = pkgutil.resolve_name(owner_name)
original = getattr(owner, name)


async def work_and_then_die(*arguments):
    work = asyncio.create_task(original(*arguments))
    while True:
        await asyncio.sleep(0.02)
        with suppress(FileNotFoundError):
            Path(os.environ["FAULT_FILE"]).unlink()  # So that only one process dies.
            work.cancel()
            raise RuntimeError("a planted fault")


setattr(owner, name, work_and_then_die)  # Workers import this module too.
if __name__ == "__main__":
    main()
