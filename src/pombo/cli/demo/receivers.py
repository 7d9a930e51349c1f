"""The three receivers that stand for customers' servers in the demo."""

import os
import socket
from contextlib import AsyncExitStack
from itertools import cycle

from pombo.cli.receiving import Inbox
from pombo.domain.signatures import new_secret
from pombo.receiver import Webhook
from pombo.server.http import listen_on, local_url, serving

# Each receiver's answers, in a loop. The 401 shows an endpoint being paused.
_SCRIPTS = {
    "healthy": [200],
    "flaky": [503, 200, 200, 500, 503, 200, 200, 401, *[200] * 8, 429, *[200] * 6],
    "dead": [],
}


class Receiver:
    def __init__(self, name: str) -> None:
        self.name = name
        self.secret = new_secret(os.urandom(32))
        self.alive = bool(_SCRIPTS[name])
        self.verified = 0
        self._statuses = cycle(_SCRIPTS[name])

    async def start(self, stack: AsyncExitStack) -> None:
        if self.alive:
            port = stack.enter_context(listen_on("127.0.0.1", 0))
            await stack.enter_async_context(serving(Inbox(self.secret, self._answer), port))
        else:
            # The port is bound but not listened on, so connections are refused and no other program
            # can take it.
            port = stack.enter_context(socket.socket())
            port.bind(("127.0.0.1", 0))
        self.url = f"{local_url(port)}/{self.name}"

    async def _answer(self, webhook: Webhook, body: bytes) -> int:
        if webhook.is_test:
            return 200
        self.verified += 1
        return next(self._statuses)


async def start_receivers(stack: AsyncExitStack) -> list[Receiver]:
    receivers = [Receiver(name) for name in _SCRIPTS]
    for receiver in receivers:
        await receiver.start(stack)
    return receivers
