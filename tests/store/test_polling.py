import asyncio

import pytest
from structlog.testing import capture_logs

from pombo.store import Unavailable
from pombo.store.polling import poll


async def test_polling_outlives_errors_and_logs_those_that_are_not_outages():
    errors = [Unavailable("away"), RuntimeError("a fault"), asyncio.CancelledError()]

    async def work():
        raise errors.pop(0)

    with capture_logs() as logs, pytest.raises(asyncio.CancelledError):
        await poll(work, 0, "it failed")
    assert [line["event"] for line in logs] == ["it failed"]
