"""What `pombo listen` does: enrol as an endpoint, then print and answer what arrives."""

import asyncio
import logging
import shlex
import socket
import time
from contextlib import AbstractAsyncContextManager, suppress

import click
import msgspec
from rich.console import Console
from rich.highlighter import JSONHighlighter
from rich.text import Text

from pombo.cli.banner import print_banner
from pombo.cli.receiving import Inbox
from pombo.cli.text import printable
from pombo.client import Pombo, PomboError
from pombo.domain.urls import mask_url, origin
from pombo.receiver import Webhook
from pombo.server.http import local_url, serving
from pombo.server.logs import configure_logs
from pombo.server.process import stop_on_signals

_MAX_LINES = 200
_REMEMBERED_IDS = 10_000


class Listener:
    def __init__(
        self, listener: socket.socket, public_url: str | None, status: int, delay_s: float
    ) -> None:
        self._socket, self._status, self._delay_s = listener, status, delay_s
        self._url = public_url or f"{local_url(listener)}/"
        self._enrolling = False
        self._arrivals: dict[str, int] = {}
        self._console = Console(soft_wrap=True)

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
                await asyncio.to_thread(_activate, pombo, account, endpoint_id)
                self._enrolling = False
                publish = f"""pombo publish {shlex.quote(account)} invoice.paid '{{"total": 42}}'"""
                self._greet({"Account": account, "Endpoint": f"{endpoint_id}, active"}, [publish])
                await self._stop.wait()
        finally:
            if not keep:
                with suppress(PomboError):  # The server may have been stopped first.
                    pombo.delete_endpoint(account, endpoint_id)

    def _serving(self, secret: str) -> AbstractAsyncContextManager[object]:
        configure_logs(logging.WARNING)
        self._stop = stop_on_signals()
        return serving(Inbox(secret, self._handle, self._rejected), self._socket, drain_s=1)

    def _greet(self, facts: dict[str, str], steps: list[str]) -> None:
        answer = str(self._status) + (f", after {self._delay_s:g} s" if self._delay_s else "")
        title = f"Waiting for webhooks on {local_url(self._socket)}"
        print_banner(title, facts | {"Answering": answer}, steps)

    async def _handle(self, webhook: Webhook, body: bytes) -> int:
        status = 200 if self._enrolling else self._status
        if not (self._enrolling and webhook.is_test):
            self._show(webhook, body, status)
        if not self._enrolling:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stop.wait(), self._delay_s)
        return status

    def _show(self, webhook: Webhook, body: bytes, status: int) -> None:
        count = self._arrivals[webhook.id] = self._arrivals.get(webhook.id, 0) + 1
        if len(self._arrivals) > _REMEMBERED_IDS:
            del self._arrivals[next(iter(self._arrivals))]
        notes = [printable(webhook.id)]
        if webhook.response_headers:
            notes.append("challenge answered")
        if count > 1:
            notes.append(f"seen {count} times")
        name = Text(printable(str(webhook.type or "(no envelope)")), "bold")
        self._headline(Text("verified", "green"), status, name, Text("  ".join(notes), "dim"))
        self._console.print(_pretty(body), end="\n\n")

    def _rejected(self, status: int, reason: str) -> None:
        self._headline(Text("rejected", "red"), status, Text(printable(reason)))

    def _headline(self, verdict: Text, status: int, *rest: Text) -> None:
        answer = Text(str(status), "green" if status < 300 else "yellow")
        self._console.print(Text(time.strftime("%X"), "dim"), verdict, answer, *rest, sep="  ")


def _pretty(body: bytes) -> Text:
    """Indented without being parsed, so that numbers are shown as they were written."""
    # Python's parser accepted the body, but msgspec refuses NaN. Such a body is shown as it is.
    with suppress(msgspec.DecodeError):
        body = msgspec.json.format(body)
    lines = body.decode(errors="replace").split("\n")
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES:] = [f"... and {len(lines) - _MAX_LINES:,} more lines"]
    return JSONHighlighter()("\n".join(f"  {printable(line)}" for line in lines))


def _register(pombo: Pombo, account: str, url: str, secret: str | None) -> tuple[str, str]:
    """Register the URL, and return the endpoint's id and secret.

    An endpoint left by an earlier run is reused, so that its pending retries arrive.
    """
    pombo.put_account(account)
    for endpoint in pombo.list_endpoints(account):
        if endpoint.url == mask_url(url):
            current = pombo.get_secret(account, endpoint.id).secret
            if secret not in (None, current):
                raise click.ClickException(f"{endpoint.id} has this URL and another secret.")
            return endpoint.id, current
    try:
        created = pombo.create_endpoint(account, url, description="pombo listen", secret=secret)
    except PomboError as error:
        if error.code not in ("insecure_url", "unsafe_address"):
            raise
        raise click.ClickException(
            f"The server does not send to {origin(url)}. Start it with `pombo serve --dev`, "
            "or give the HTTPS address of a tunnel as --public-url."
        ) from None
    return created.id, created.secret


def _activate(pombo: Pombo, account: str, endpoint_id: str) -> None:
    test = pombo.test_endpoint(account, endpoint_id)
    if test.state != "delivered":
        results = [attempt.error or f"status {attempt.status_code}" for attempt in test.attempts]
        sentences = "".join(f"{attempt.cause} " for attempt in test.attempts if attempt.cause)
        raise click.ClickException(
            f"The server's test of {endpoint_id} failed: {', '.join(results) or test.reason}. "
            f"{sentences}Check that the server can reach this listener."
        )
    pombo.activate_endpoint(account, endpoint_id)
