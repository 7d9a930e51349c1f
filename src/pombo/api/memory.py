"""Limits the memory that request bodies take, from when they arrive until they are answered."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pombo.engine.turn.inbox import unavailable

_SMALL_BODY_BYTES = 64 * 1024


class MemoryLimit:
    """Wraps an app, whose `receive` then raises a Refusal when bodies take too much memory.

    Only bytes that have arrived are counted, so announcing a large body reserves nothing.
    """

    def __init__(self, app: ASGIApp, max_bytes: int) -> None:
        self._app = app
        self._max_bytes = max_bytes
        self._held = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def receive_and_count() -> Message:
            nonlocal size
            message = await receive()
            more = len(message.get("body", b""))
            size += more
            self._held += more
            # The last quarter is kept for small requests, so that large ones cannot shut them out.
            limit = self._max_bytes if size <= _SMALL_BODY_BYTES else self._max_bytes * 3 // 4
            if more and self._held > limit:
                raise unavailable("This node is holding as many requests as it can.")
            return message

        try:
            await self._app(scope, receive_and_count, send)
        finally:
            self._held -= size
