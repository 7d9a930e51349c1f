"""What `pombo listen --pull` does: fetch a pull endpoint's events, and answer or forward them."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import httpx

from pombo.cli.banner import print_banner
from pombo.cli.listen.listener import DESCRIPTION, activate, publish_command, require_secret
from pombo.cli.listen.printing import Printer
from pombo.client import AsyncPombo, Pombo, PomboError
from pombo.domain.outcome import read_retry_after
from pombo.domain.times import SECOND
from pombo.domain.urls import mask_url
from pombo.models import MAX_RETRY_AFTER_S, Failure, Fetched, FetchedEvent
from pombo.receiver import InvalidWebhook, verify
from pombo.server.process import stop_on_signals

_AT_ONCE = 16  # As many requests as the default policy sends to a webhook at once.
_PAUSE_S = 2


class Puller:
    def __init__(
        self, new_client: Callable[[str], AsyncPombo], forward_to: str | None, status: int
    ) -> None:
        """`new_client` takes a token. Unless events are forwarded, each is answered `status`."""
        self._new_client, self._forward_to, self._status = new_client, forward_to, status
        self._secret: str | None = None
        self._enrolling = False
        self._printer = Printer()

    async def run_with_token(self, token: str, secret: str | None) -> None:
        self._secret = secret
        self._greet({}, [])
        await self._run(token, lambda: asyncio.sleep(0))

    async def run_registered(self, pombo: Pombo, account: str, secret: str | None) -> None:
        """The endpoint is kept, so that the next run gets what was published meanwhile."""
        endpoint_id, self._secret = _register(pombo, account, secret)

        async def enrol() -> None:
            await asyncio.to_thread(activate, pombo, account, endpoint_id)
            self._enrolling = False
            facts = {"Account": account, "Endpoint": f"{endpoint_id}, active"}
            if self._forward_to and self._secret:
                facts["Secret"] = self._secret
            self._greet(facts, [publish_command(account)])

        for left_behind in list(pombo.list_tokens(account, endpoint_id)):
            if left_behind.name == DESCRIPTION:
                pombo.revoke_token(account, endpoint_id, left_behind.id)
        token = pombo.create_token(account, endpoint_id, name=DESCRIPTION)
        self._enrolling = True
        try:
            await self._run(token.token, enrol)
        finally:
            with suppress(PomboError):  # The server may have been stopped first.
                pombo.revoke_token(account, endpoint_id, token.id)

    def _greet(self, facts: dict[str, str], steps: list[str]) -> None:
        if self._forward_to:
            facts["Forwarding to"] = mask_url(self._forward_to)
        else:
            facts["Answering"] = str(self._status)
        print_banner("Fetching events", facts, steps)

    async def _run(self, token: str, begin: Callable[[], Awaitable[None]]) -> None:
        stopped = asyncio.ensure_future(stop_on_signals().wait())
        # The local application is reached directly, whatever proxy the environment names.
        async with self._new_client(token) as client, httpx.AsyncClient(trust_env=False) as local:
            await asyncio.gather(self._consume(client, local, stopped), begin())

    async def _consume(
        self, client: AsyncPombo, local: httpx.AsyncClient, stopped: asyncio.Future[Any]
    ) -> None:
        """A stop ends a wait at once, but lets a batch that was fetched finish."""
        while not stopped.done():
            fetching = asyncio.ensure_future(client.fetch(limit=_AT_ONCE))
            await asyncio.wait([fetching, stopped], return_when=asyncio.FIRST_COMPLETED)
            if fetching.cancel():
                await asyncio.wait([fetching])
                return
            try:
                await self._handle(client, local, fetching.result())
            except PomboError as error:
                if error.status is not None and error.status < 500:
                    raise
                self._printer.trouble(f"{error} Trying again.")
                await asyncio.wait([stopped], timeout=_PAUSE_S)

    async def _handle(self, client: AsyncPombo, local: httpx.AsyncClient, batch: Fetched) -> None:
        async def answer(event: FetchedEvent) -> None:
            failure = await self._answer(local, event, batch.acknowledge_within_s)
            if failure:
                await client.acknowledge(failed=[failure])
            else:
                await client.acknowledge([event.receipt])

        # Every answer is waited for, even if another could not be acknowledged.
        for error in await asyncio.gather(*map(answer, batch.events), return_exceptions=True):
            if error:
                raise error

    async def _answer(
        self, local: httpx.AsyncClient, event: FetchedEvent, within_s: float
    ) -> Failure | None:
        body, status, wait_s = event.body.encode(), self._status, None
        try:
            if self._secret:
                verify(body, event.headers, self._secret)
        except InvalidWebhook as error:
            self._printer.rejected(400, str(error))
            return Failure(event.receipt, 400)
        if self._enrolling and "pombo-test" in event.headers:
            return None
        if self._forward_to:
            headers = event.headers | {"content-type": "application/json"}
            try:
                async with asyncio.timeout(within_s):
                    answer = await local.post(
                        self._forward_to, content=body, headers=headers, timeout=None
                    )
            except (httpx.HTTPError, TimeoutError) as error:
                self._printer.trouble(f"{event.id} was not forwarded: {str(error) or 'timed out'}")
                return Failure(event.receipt)
            status, wait_s = answer.status_code, _seconds_asked(answer)
        verdict = "forwarded" if self._forward_to else "verified" if self._secret else "fetched"
        self._printer.event(verdict, status, event.type, event.id, body)
        if 200 <= status < 300:
            return None
        return Failure(event.receipt, status if 300 <= status < 600 else None, wait_s)


def _seconds_asked(answer: httpx.Response) -> int | None:
    now = int(time.time() * SECOND)
    retry_at = read_retry_after(answer.headers.get("retry-after"), now)
    return retry_at and min((retry_at - now) // SECOND, MAX_RETRY_AFTER_S)


def _register(pombo: Pombo, account: str, secret: str | None) -> tuple[str, str]:
    pombo.put_account(account)
    for endpoint in pombo.list_endpoints(account):
        if (endpoint.kind, endpoint.description) == ("pull", DESCRIPTION):
            return endpoint.id, require_secret(pombo, endpoint, secret)
    created = pombo.create_endpoint(account, kind="pull", description=DESCRIPTION, secret=secret)
    return created.id, created.secret
