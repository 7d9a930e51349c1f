"""What the portal shows of an account's endpoints, beyond what the API does."""

from datetime import datetime
from hashlib import sha256

from msgspec import Struct

from pombo import models
from pombo.domain.ids import checked_id
from pombo.domain.records import Hour, LogEntry
from pombo.domain.refusal import not_found
from pombo.domain.times import HOUR, MILLISECOND, from_datetime, to_datetime
from pombo.engine import Engine
from pombo.operations import history, views
from pombo.operations.endpoints import read_endpoint
from pombo.store import endpoints
from pombo.store.history import deliveries

_HOURS = 24
_LOG_ENTRIES = 10


class Activity(Struct):
    """An endpoint, and its attempts in each of the last 24 hours."""

    endpoint: models.Endpoint
    starts: list[datetime]
    succeeded: list[int]
    failed: list[int]
    read_at: datetime


async def list_activity(
    engine: Engine, account_id: str, environment: str | None, whole_url: bool
) -> list[Activity]:
    """The endpoints of one environment, or of all if it is None, oldest first."""
    async with engine.reading(account_id) as (tx, account):
        [owned] = await engine.endpoints.load(tx, [account])
        shown = [each for each in owned.values() if environment in (None, each.environment)]
        this_hour = tx.now - tx.now % HOUR
        starts = range(this_hour - (_HOURS - 1) * HOUR, this_hour + 1, HOUR)
        hours = await endpoints.hours(tx, [each.id for each in shown], starts[0])
    for endpoint_id, lane in account.ledger.lanes.items():
        hours.append(Hour(endpoint_id, lane.hour, lane.succeeded, lane.failed))
    succeeded = {(hour.endpoint_id, hour.starts_at): hour.succeeded for hour in hours}
    failed = {(hour.endpoint_id, hour.starts_at): hour.failed for hour in hours}
    return [
        Activity(
            views.endpoint(account, each, whole_url),
            list(map(to_datetime, starts)),
            [succeeded.get((each.id, start), 0) for start in starts],
            [failed.get((each.id, start), 0) for start in starts],
            to_datetime(tx.now),
        )
        for each in shown
    ]


async def endpoint_environments(engine: Engine, account_id: str) -> list[str]:
    """The environment of each of the account's endpoints."""
    async with engine.reading(account_id) as (tx, account):
        [owned] = await engine.endpoints.load(tx, [account])
    return [each.environment for each in owned.values()]


async def list_changes(engine: Engine, account_id: str, endpoint_id: str) -> list[LogEntry]:
    """The latest changes to an endpoint, newest first."""
    async with engine.reading(account_id) as (tx, account):
        if not await endpoints.environment_and_origin(tx, account.key, endpoint_id):
            raise not_found("endpoint")
        since = engine.settings.retention.history_since(tx.now)
        return await endpoints.log(tx, endpoint_id, since, _LOG_ENTRIES)


class SecretStatus(Struct):
    version: str  # It changes when the secret does, so that a page can hide one that is outdated.
    old_ones_end: list[datetime]  # When each earlier secret stops signing.


async def secret_status(engine: Engine, account_id: str, endpoint_id: str) -> SecretStatus:
    async with engine.reading(account_id) as (tx, account):
        credentials = (await read_endpoint(engine, tx, account, endpoint_id)).credentials
    ends = sorted(until for _, until in credentials.earlier_secrets if until > tx.now)
    version = sha256(f"{credentials.secret} {ends}".encode()).hexdigest()[:8]
    return SecretStatus(version, list(map(to_datetime, ends)))


async def find_stopping_attempt(
    engine: Engine, endpoint: models.Endpoint
) -> tuple[str, models.Attempt] | None:
    """The attempt that paused or disabled the endpoint, with the id of its delivery.

    The two were recorded in one transaction, so it is the account's last before `state_since`.
    """
    if endpoint.state_reason in (None, "manual"):
        return None
    stopped_at, retention = from_datetime(endpoint.state_since), engine.settings.retention
    async with engine.reading(endpoint.account) as (tx, account):
        since, before = stopped_at - MILLISECOND, (stopped_at, 0)
        rows = await deliveries.recent_attempts(tx, account.key, since, before, 1)
    for attempt, delivery, has_body in rows:
        is_kept = delivery.published_at >= retention.history_since(tx.now)
        if is_kept and delivery.endpoint_id == endpoint.id:
            body_kept = has_body and delivery.published_at >= retention.bodies_since(tx.now)
            return delivery.id, views.attempt(attempt, body_kept)
    return None


async def locate(
    engine: Engine, account_id: str, environment: str | None, kind: str, its_id: str
) -> tuple[str, str]:
    """The environment and origin of an endpoint, even if it has been removed.

    `kind` says whether `its_id` names the `endpoint` itself or a `delivery` to it. An endpoint
    outside the given environment is refused as not found, like one of another account.
    """
    async with engine.reading(account_id) as (tx, account):
        if kind == "delivery":
            its_id = (await history.read_delivery(engine, tx, account, its_id))[0].endpoint_id
        found = await endpoints.environment_and_origin(
            tx, account.key, checked_id("endpoint", its_id)
        )
    if found is None or environment not in (None, found[0]):
        raise not_found(kind)
    return found


async def history_begins(engine: Engine) -> datetime:
    """The time of the oldest history that is still kept."""
    async with engine.store.read() as tx:
        return to_datetime(engine.settings.retention.history_since(tx.now))
