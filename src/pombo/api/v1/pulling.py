"""Routes for pull endpoints: the platform's, for their tokens, and those of their consumers."""

import asyncio

from starlette.types import Send

from pombo.api import wire
from pombo.api.operation import ENDPOINT, Call, Grant, Routes
from pombo.api.router import Router
from pombo.domain.refusal import Refusal
from pombo.engine import Engine
from pombo.engine.turn.inbox import unavailable
from pombo.models import (
    Acknowledged,
    Acknowledgement,
    CreatedToken,
    Fetch,
    Fetched,
    NewToken,
    Page,
    Token,
)
from pombo.operations import pulling
from pombo.operations.access import pull_tokens
from pombo.operations.access.pull_tokens import Bearer

CONSUMERS_PATH = "/v1/pull/"
# No more than the HTTP server buffers for any connection, so these bodies need no other limit.
_MAX_BYTES = 64 * 1024

routes = Routes("Pull tokens")
consumer_routes = Routes("Pulling")


class ConsumerRouter(Router):
    """Serves `consumer_routes`, which take an endpoint's token in place of an API key."""

    @staticmethod
    async def _check_key(engine: Engine, key: bytes) -> Grant:
        Bearer.of(key)  # The operations check the rest, in the transactions that they need anyway.
        return "pull"

    async def _refuse(self, send: Send, refusal: Refusal, *more: tuple[bytes, bytes]) -> None:
        if refusal.code == "account_set_aside":  # Its detail is for the operator.
            refusal = unavailable("This endpoint cannot be served at the moment.")
        await super()._refuse(send, refusal, *more)


@routes.add(
    "POST", ENDPOINT + "/tokens", CreatedToken, body=NewToken, statuses=(201,), refusals=(409,)
)
async def create_token(call: Call[NewToken]) -> CreatedToken:
    """Make a token for a pull endpoint. This answer is the only time that it is shown."""
    return await pull_tokens.create_token(call.engine, call.account, call.id, call.input)


@routes.add("GET", ENDPOINT + "/tokens", Page[Token], scope="read")
async def list_tokens(call: Call[None]) -> Page[Token]:
    """List a pull endpoint's tokens. They always fit on one page."""
    return Page(await pull_tokens.list_tokens(call.engine, call.account, call.id), None)


@routes.add("DELETE", ENDPOINT + "/tokens/{token_id}", None)
async def revoke_token(call: Call[None]) -> None:
    """Revoke a token. It stops working at once, on every node."""
    await pull_tokens.revoke_token(call.engine, call.account, call.id, call.path["token_id"])


@consumer_routes.add(
    "POST", CONSUMERS_PATH + "fetch", Fetched, body=Fetch, scope="pull", max_bytes=_MAX_BYTES
)
async def fetch(call: Call[Fetch]) -> Fetched:
    """Wait for a batch of events. Each starts an attempt, and has to be acknowledged in time."""
    hurry = call.hurry() if call.hurry else asyncio.Future()
    return await pulling.fetch(call.engine, _bearer(call.headers), call.input, hurry)


@consumer_routes.add(
    "POST",
    CONSUMERS_PATH + "acknowledge",
    Acknowledged,
    body=Acknowledgement,
    scope="pull",
    max_bytes=_MAX_BYTES,
)
async def acknowledge(call: Call[Acknowledgement]) -> Acknowledged:
    """Report what became of fetched events. A batch can be acknowledged in several parts."""
    return await pulling.acknowledge(call.engine, _bearer(call.headers), call.input)


def _bearer(headers: dict[bytes, bytes]) -> Bearer:
    return Bearer.of(wire.bearer(headers))
