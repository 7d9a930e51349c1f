"""Running a request once, however often it is sent with the same idempotency key."""

import asyncio
from collections.abc import Awaitable, Callable

from pombo.domain.refusal import Refusal
from pombo.domain.times import MINUTE
from pombo.engine import Engine
from pombo.engine.turn.inbox import unavailable
from pombo.rules.publishing import SVIX_KEY_LIFE
from pombo.store.svix import answers

# If a node dies while running a request, another may run it again after this long.
_CLAIM = MINUTE
_PAUSE_S = 0.1
_MAX_PAUSES = 100


async def once(
    engine: Engine, digest: str, run: Callable[[], Awaitable[tuple[bytes, str | None]]]
) -> bytes:
    """Return the saved answer, or else run the request and save its answer.

    `run` gives the answer and the application that it is about. A refusal is not saved.
    """
    for _ in range(_MAX_PAUSES):
        async with engine.store.write() as tx:
            if await answers.claim(tx, digest, tx.now + _CLAIM):
                break
            if sealed := await answers.get(tx, digest):
                return engine.vault.open(sealed, digest)
        await asyncio.sleep(_PAUSE_S)
    else:
        raise unavailable("A request with this idempotency key is still running.")
    try:
        answer, application = await run()
    except Refusal:
        # Any other failure may have come after a commit, so it keeps its claim for the minute.
        async with engine.store.write() as tx:
            await answers.release(tx, digest)
        raise
    async with engine.store.write() as tx:
        sealed = (await engine.vault.sealer(tx))(answer, digest)
        await answers.save(tx, digest, application, sealed, tx.now + SVIX_KEY_LIFE)
    return answer
