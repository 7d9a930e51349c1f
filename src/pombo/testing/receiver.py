"""A customer's server that verifies the webhooks it gets, and keeps them for a test to look at."""

import base64
import secrets
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from pombo.client import Pombo
from pombo.models import CreatedEndpoint
from pombo.receiver import InvalidWebhook, Webhook, verify


class RecordingReceiver:
    """It listens on loopback for the length of a `with` block."""

    def __init__(self, client: Pombo) -> None:
        self.status = 204  # Its answer. Change it to see what a failure does.
        self.webhooks: list[Webhook] = []  # One for each attempt, without the endpoints' tests.
        self.secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
        self._client = client
        self._arrival = threading.Condition()

    def __enter__(self) -> Self:
        receive = self._receive

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                receive(self)

            def log_message(self, *_: Any) -> None:
                pass

        self._server = _Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def subscribe(self, account: str, **fields: Any) -> CreatedEndpoint:
        """Add an active endpoint that leads here. The account is created if it does not exist."""
        self._client.put_account(account)
        return self._client.create_endpoint(
            account, self.url, secret=self.secret, verified=True, **fields
        )

    def wait_for(self, count: int = 1, timeout_s: float = 10) -> list[Webhook]:
        """Return all the webhooks so far, once there are `count` of them."""
        with self._arrival:
            if not self._arrival.wait_for(lambda: len(self.webhooks) >= count, timeout_s):
                raise AssertionError(
                    f"{len(self.webhooks)} of {count} webhooks arrived in {timeout_s} s."
                )
            return list(self.webhooks)

    def _receive(self, request: BaseHTTPRequestHandler) -> None:
        body = request.rfile.read(int(request.headers.get("content-length", 0)))
        status, headers = self.status, {}
        try:
            webhook = verify(body, dict(request.headers), self.secret)
        except InvalidWebhook:
            status = 400
        else:
            headers = webhook.response_headers
            if not webhook.is_test:
                with self._arrival:
                    self.webhooks.append(webhook)
                    self._arrival.notify_all()
        request.send_response(status)
        for name, value in headers.items():
            request.send_header(name, value)
        request.end_headers()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # The default of 5 is fewer than the attempts that come at once.
