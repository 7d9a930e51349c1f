"""Calls on pull endpoints. `fetch` and `acknowledge` need a client made with a token as its key."""

from collections.abc import Iterable

from pombo.client.encoding import encode
from pombo.client.methods import call, listing
from pombo.client.request import Pages, Request, delete, endpoint_route, json_of, route
from pombo.client.wire.base import Access
from pombo.models import (
    Acknowledged,
    Acknowledgement,
    CreatedToken,
    Failure,
    Fetch,
    Fetched,
    NewToken,
    Page,
    Token,
)

_TIME_TO_ANSWER_S = 5


class PullCalls:
    _access: Access

    @call
    def create_token(
        self, account: str, endpoint_id: str, *, name: str | None = None
    ) -> Request[CreatedToken]:
        """The result's `token` is shown only this once."""
        path = endpoint_route(account, endpoint_id, "tokens")
        return Request("POST", path, json_of(CreatedToken), encode(NewToken(name)))

    @listing
    def list_tokens(self, account: str, endpoint_id: str) -> Pages[Token]:
        return Pages(endpoint_route(account, endpoint_id, "tokens"), Page[Token], None)

    @call
    def revoke_token(self, account: str, endpoint_id: str, token_id: str) -> Request[None]:
        return delete(endpoint_route(account, endpoint_id, "tokens", token_id))

    @call
    def fetch(self, *, limit: int = 100, wait_s: float = 25) -> Request[Fetched]:
        """Wait for a batch, which may be empty. The wait ends before the client's `timeout_s`."""
        timeout_s = self._access.timeout_s
        wait_s = min(wait_s, max(timeout_s / 2, timeout_s - _TIME_TO_ANSWER_S))
        body = encode(Fetch(limit, wait_s))
        # It can be repeated, because a batch that is lost on its way is offered again.
        return Request("POST", route("pull", "fetch"), json_of(Fetched), body, idempotent=True)

    @call
    def acknowledge(
        self, delivered: Iterable[str] = (), *, failed: Iterable[Failure] = ()
    ) -> Request[Acknowledged]:
        """`delivered` has the `receipt` of each event that has been taken care of."""
        body = encode(Acknowledgement(list(delivered), list(failed)))
        path = route("pull", "acknowledge")
        return Request("POST", path, json_of(Acknowledged), body, idempotent=True)
