"""Endpoints as Svix's API has them: found by id or uid, enabled or disabled, and with stats."""

from collections.abc import Iterable

from msgspec import Struct

from pombo import models
from pombo.domain.records import Account, Endpoint, Hour
from pombo.domain.refusal import not_found
from pombo.domain.times import DAY, HOUR, NEVER
from pombo.engine import Engine
from pombo.operations import history
from pombo.operations.svix import applications
from pombo.rules import states
from pombo.store import endpoints
from pombo.store.access import audit
from pombo.store.svix import history as stored

# Svix never shows the values of these, so programs written for it count on not seeing them.
_SECRET_HEADERS = {
    "authorization",
    "proxy-authenticate",
    "proxy-authorization",
    "www-authenticate",
    "x-api-key",
    "x-auth-token",
}
_COUNTED_BY_DEFAULT = 28 * DAY
_ACTIONS: dict[str, models.AuditAction] = {
    "active": "endpoint.activated",
    "paused": "endpoint.paused",
    "disabled": "endpoint.disabled",
}


class Counts(Struct):
    succeeded: int  # These two are attempts, and the others are deliveries.
    failed: int
    pending: int
    sending: int
    cancelled: int


async def of_account(engine: Engine, account_id: str) -> dict[str, Endpoint]:
    async with engine.reading(account_id) as (tx, account):
        [owned] = await engine.endpoints.load(tx, [account])
    return owned


def named(owned: Iterable[Endpoint], name: str) -> Endpoint | None:
    """By Pombo's id, by the id that it had in Svix, or else by its uid."""
    matches = [each for each in owned if name in (each.id, each.svix_id, each.external_id)]
    return min(matches, key=lambda each: each.external_id == name, default=None)


async def get(engine: Engine, application: str, name: str) -> tuple[Account, Endpoint]:
    account = await applications.get(engine, application)
    if endpoint := named((await of_account(engine, account.id)).values(), name):
        return account, endpoint
    raise not_found("endpoint")


async def switch(
    engine: Engine,
    account_id: str,
    endpoint_id: str,
    state: models.EndpointState,
    verified: bool = False,
) -> None:
    """Put an endpoint in a state. Only a policy that has the challenge asks for a test first."""
    async with engine.locked(account_id) as (tx, locked):
        endpoint = locked.endpoint(endpoint_id)
        if state == "active" and locked.policy.challenge and not verified:
            states.activate(locked, endpoint)
        else:
            states.enter(locked, endpoint, state, None if state == "active" else "manual")
        await audit.record(tx, _ACTIONS[state], locked.account, endpoint)


async def reveal_headers(engine: Engine, account_id: str, endpoint_id: str) -> dict[str, str]:
    """The headers, other than those that usually hold a credential."""
    async with engine.locked(account_id) as (tx, locked):
        endpoint = locked.endpoint(endpoint_id)
        headers = endpoint.credentials.headers.items()
        shown = {name: value for name, value in headers if name.lower() not in _SECRET_HEADERS}
        if shown:
            await audit.record(tx, "endpoint.headers_read", locked.account, endpoint)
    return shown


async def count(
    engine: Engine, account_id: str, endpoint_id: str, since: int | None, until: int | None
) -> Counts:
    """Whole hours come from the hourly counts, so only the two ends of the range are read."""
    async with engine.reading(account_id) as (tx, account):
        if (lane := account.ledger.lanes.get(endpoint_id)) is None:
            raise not_found("endpoint")
        until = NEVER if until is None else until
        since = min(until, tx.now) - _COUNTED_BY_DEFAULT if since is None else since
        since = max(since, engine.settings.retention.history_since(tx.now))
        first = min(since + -since % HOUR, until)
        last = until if until > tx.now else max(first, until - until % HOUR)
        hours = await endpoints.hours(tx, [endpoint_id], first)
        hours.append(Hour(endpoint_id, lane.hour, lane.succeeded, lane.failed))
        parts = [(each.succeeded, each.failed) for each in hours if first <= each.starts_at < last]
        for start, end in ((since, first), (last, until)):
            parts.append(await stored.count_attempts(tx, endpoint_id, start, end))
        spans = history.spans_in("cancelled", lane, since, until)
        cancelled = await stored.count_deliveries(tx, endpoint_id, spans)
    succeeded, failed = map(sum, zip(*parts, strict=True))
    return Counts(succeeded, failed, lane.pending, lane.backlog - lane.pending, cancelled)
