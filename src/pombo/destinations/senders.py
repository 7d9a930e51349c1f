"""Hands each attempt to the sender for its endpoint's kind."""

from collections.abc import Awaitable

import structlog

from pombo.destinations import kinds
from pombo.destinations.webhook import Request, Sender
from pombo.domain.outcome import Outcome

log = structlog.get_logger()


class Senders:
    def __init__(self, webhooks: Sender) -> None:
        self._webhooks = webhooks
        self._by_kind: dict[str, kinds.Sends] = {"webhook": webhooks}

    def send(self, request: Request) -> Awaitable[Outcome]:
        # Not a coroutine, which would add a frame to every attempt.
        sender = self._by_kind.get(request.kind)
        return sender.send(request) if sender else self._send_first(request)

    async def close(self) -> None:
        for sender in reversed(self._by_kind.values()):
            await sender.close()

    async def _send_first(self, request: Request) -> Outcome:
        if request.kind not in self._by_kind:
            try:
                self._by_kind[request.kind] = kinds.load(request.kind).sender(self._webhooks)
            except kinds.NotInstalled as error:
                # Another node, or an earlier installation, saved this endpoint.
                log.error("kind_not_installed", endpoint_id=request.endpoint_id, fix=str(error))
                return Outcome(error="connection_error", cause="kind_not_installed", sent=False)
        return await self.send(request)
