"""The receiver behind `pombo listen` and `pombo demo`, as an ASGI app."""

from collections.abc import Awaitable, Callable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from pombo.models import MAX_DATA_BYTES
from pombo.receiver import InvalidWebhook, Webhook, verify

_MAX_BODY_BYTES = 2 * MAX_DATA_BYTES  # Ample room for the envelope.


class Inbox:
    """`handle` gets each verified webhook with its body, and returns the status to answer.

    `rejected` is told the status and the reason for any other request.
    """

    def __init__(
        self,
        secret: str,
        handle: Callable[[Webhook, bytes], Awaitable[int]],
        rejected: Callable[[int, str], None] = lambda status, reason: None,
    ) -> None:
        self._secret, self._handle, self._rejected = secret, handle, rejected

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            response = await self._answer(Request(scope, receive))
        except ClientDisconnect:
            return
        await response(scope, receive, send)

    async def _answer(self, request: Request) -> Response:
        if request.method != "POST":
            return self._reject(405, f"A webhook is a POST, not a {request.method}")
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_BODY_BYTES:
                return self._reject(413, "The body is over 2 MiB")
        try:
            webhook = verify(bytes(body), request.headers, self._secret)
        except InvalidWebhook as error:
            return self._reject(400, str(error))
        status = await self._handle(webhook, bytes(body))
        return Response(status_code=status, headers=webhook.response_headers)

    def _reject(self, status: int, reason: str) -> Response:
        self._rejected(status, reason)
        return PlainTextResponse(reason, status)
