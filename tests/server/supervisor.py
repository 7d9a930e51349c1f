"""Supervises workers on SQLite, which `pombo serve` would refuse. Only one of them can start."""

import sys

import structlog
import uvloop

from pombo.config import Settings, with_keys
from pombo.server.http import listen_on, local_url
from pombo.server.logs import configure_logs
from pombo.server.process import stop_on_signals
from pombo.server.workers import running_workers


async def supervise(data_dir, workers):
    settings = with_keys(Settings(data_dir=data_dir, workers=int(workers)))
    stop, listener = stop_on_signals(), listen_on("127.0.0.1", 0)
    async with running_workers(settings, listener, stop):
        # Not `print`, whose several writes let a worker's line in between.
        structlog.get_logger().info("serving", url=local_url(listener))
        await stop.wait()


if __name__ == "__main__":
    configure_logs()
    uvloop.run(supervise(*sys.argv[1:]))
