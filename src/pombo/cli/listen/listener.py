"""What `pombo listen` does: enrol as an endpoint, then print and answer what arrives."""

import asyncio
import logging
import shlex
import socket
from contextlib import AbstractAsyncContextManager, suppress

import click

from pombo.cli.banner import print_banner
from pombo.cli.listen.printing import Printer
from pombo.cli.receiving import Inbox
from pombo.client import Pombo, PomboError
from pombo.domain.urls import mask_url, origin
from pombo.models import Endpoint
from pombo.receiver import Webhook
from pombo.server.http import local_url, serving
from pombo.server.logs import configure_logs
from pombo.server.process import stop_on_signals

DESCRIPTION = "pombo listen"


class Listener:
    def __init__(
        self, listener: socket.socket, public_url: str | None, status: int, delay_s: float
    ) -> None:
        self._socket, self._status, self._delay_s = listener, status, delay_s
        self._url = public_url or f"{local_url(listener)}/"
        self._enrolling = False
        self._printer = Printer()

    async def run_alone(self, secret: str, show_secret: bool) -> None:
        async with self._serving(secret):
            self._greet({"URL": self._url} | ({"Secret": secret} if show_secret else {}), [])
            await self._stop.wait()

    async def run_registered(
        self, pombo: Pombo, account: str, secret: str | None, keep: bool
    ) -> None:
        endpoint_id, secret = _register(pombo, account, self._url, secret)
        self._enrolling = True
        try:
            async with self._serving(secret):
                await asyncio.to_thread(activate, pombo, account, endpoint_id)
                self._enrolling = False
                facts = {"Account": account, "Endpoint": f"{endpoint_id}, active"}
                self._greet(facts, [publish_command(account)])
                await self._stop.wait()
        finally:
            if not keep:
                with suppress(PomboError):  # The server may have been stopped first.
                    pombo.delete_endpoint(account, endpoint_id)

    def _serving(self, secret: str) -> AbstractAsyncContextManager[object]:
        configure_logs(logging.WARNING)
        self._stop = stop_on_signals()
        inbox = Inbox(secret, self._handle, self._printer.rejected)
        return serving(inbox, self._socket, drain_s=1)

    def _greet(self, facts: dict[str, str], steps: list[str]) -> None:
        answer = str(self._status) + (f", after {self._delay_s:g} s" if self._delay_s else "")
        title = f"Waiting for webhooks on {local_url(self._socket)}"
        print_banner(title, facts | {"Answering": answer}, steps)

    async def _handle(self, webhook: Webhook, body: bytes) -> int:
        status = 200 if self._enrolling else self._status
        if not (self._enrolling and webhook.is_test):
            notes = ["challenge answered"] if webhook.response_headers else []
            self._printer.event("verified", status, webhook.type, webhook.id, body, *notes)
        if not self._enrolling:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), self._delay_s)
        return status


def publish_command(account: str) -> str:
    return f"""pombo publish {shlex.quote(account)} invoice.paid '{{"total": 42}}'"""


def require_secret(pombo: Pombo, endpoint: Endpoint, given: str | None) -> str:
    """The secret of an endpoint that an earlier run left."""
    current = pombo.get_secret(endpoint.account, endpoint.id).secret
    if given not in (None, current):
        raise click.ClickException(f"{endpoint.id} has this URL and another secret.")
    return current


def _register(pombo: Pombo, account: str, url: str, secret: str | None) -> tuple[str, str]:
    """Register the URL, and return the endpoint's id and secret.

    An endpoint left by an earlier run is reused, so that its pending retries arrive.
    """
    pombo.put_account(account)
    for endpoint in pombo.list_endpoints(account):
        if endpoint.url == mask_url(url):
            return endpoint.id, require_secret(pombo, endpoint, secret)
    try:
        created = pombo.create_endpoint(account, url, description=DESCRIPTION, secret=secret)
    except PomboError as error:
        if error.code not in ("insecure_url", "unsafe_address"):
            raise
        raise click.ClickException(
            f"The server does not send to {origin(url)}. Start it with `pombo serve --dev`, "
            "or give the HTTPS address of a tunnel as --public-url."
        ) from None
    return created.id, created.secret


def activate(pombo: Pombo, account: str, endpoint_id: str) -> None:
    test = pombo.test_endpoint(account, endpoint_id)
    if test.state != "delivered":
        results = [attempt.error or f"status {attempt.status_code}" for attempt in test.attempts]
        sentences = "".join(f"{attempt.cause} " for attempt in test.attempts if attempt.cause)
        raise click.ClickException(
            f"The server's test of {endpoint_id} failed: {', '.join(results) or test.reason}. "
            f"{sentences}Check that the server can reach this listener."
        )
    pombo.activate_endpoint(account, endpoint_id)
